"""Cutting a whole image into regions, with no hint."""
