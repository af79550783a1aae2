"""Learned edges put to work: optical flow, object proposals, segmentation, tracking and their benchmarks.

The names in ``__init__.pyi`` load on first use, so that ``import crispflow`` needs neither torch, numba nor matplotlib.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
