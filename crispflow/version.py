"""The library's version, which saved results and cache keys record."""

__version__ = "0.3.0"
