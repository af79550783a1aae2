"""Variational refinement of a dense flow."""
