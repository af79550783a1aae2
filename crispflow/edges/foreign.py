"""The earlier name of `crispflow.edges.adapters`."""

from crispflow.edges.adapters import as_detector

__all__ = ["as_detector"]
