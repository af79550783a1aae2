"""Rendered scenes and pairs, whose truth is exact."""
