"""Choosing each pixel's motion among its neighbours'."""
