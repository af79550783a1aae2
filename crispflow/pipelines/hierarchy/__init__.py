"""From any edge map to nested regions: watershed, globalisation, merging, and alignment over scales."""

from crispflow.pipelines.hierarchy.builder import HierarchyBuilder, build_hierarchy
from crispflow.pipelines.hierarchy.spectral import SpectralGlobaliser

__all__ = ["HierarchyBuilder", "SpectralGlobaliser", "build_hierarchy"]
