"""Sparse matches between two frames."""
