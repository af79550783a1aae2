"""Fitting the stages' small networks to their examples."""
