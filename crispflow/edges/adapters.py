"""Adapters that give a user's function or torch module the detector interface."""

import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from crispflow.edges.combined import Combined
from crispflow.edges.detector import Detector
from crispflow.edges.size_limit import SizeLimited
from crispflow.io.cache import digest, key_digest
from crispflow.types import EdgeMap, InputError, as_edges
from crispflow.types.stages import cards_of, declares

if TYPE_CHECKING:
    import torch

# Without it, one thread could put a module back into training mode while another still runs it.
_MODE_LOCK = threading.RLock()


def as_detector(detector: Any, *others: Any, max_size: int | None = None) -> Detector:
    """Give a function or a `torch.nn.Module` the detector interface, with its checks and ``batch``.

    A function maps ``(H, W, 3)`` uint8 RGB to an `EdgeMap` or an ``(H, W)`` array. A module maps
    ``(N, 3, H, W)`` RGB in [0, 1] to ``(N, 1, H, W)`` or ``(N, H, W)`` in [0, 1]; of a list of outputs the
    last counts. It runs where its parameters are, in eval mode.

    What it declares is kept: ``cacheable``, ``thread_safe``, ``batch_pixels`` and ``detect_all``. With ``others``, the
    result is the mean of them all, as ``+`` in a name gives. ``max_size`` is that of `load_detector`.
    """
    if max_size is not None:
        return SizeLimited(as_detector(detector, *others), max_size)
    if others:
        return Combined(tuple(map(as_detector, (detector, *others))))
    if isinstance(detector, Detector):
        return detector
    if not callable(detector):
        raise InputError(f"expected a function or a torch module as the detector, got {type(detector).__name__}")
    return ModuleDetector(detector) if hasattr(detector, "named_parameters") else FunctionDetector(detector)


class FunctionDetector(Detector):
    """A user's function or callable object, with what it declares of itself."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.cards = list(cards_of(function))
        self.thread_safe = declares(function, "thread_safe")
        # A class from a notebook has no key, whatever it declares.
        self.cacheable = declares(function, "cacheable") and key_digest(function) is not None

    @property
    def identity(self) -> dict[str, Any]:
        named = self.function if hasattr(self.function, "__qualname__") else type(self.function)
        checksum = {"checksum": digest(self.function)} if self.cacheable else {}
        return {"name": f"{named.__module__}:{named.__qualname__}", **checksum}

    @property
    def batch_pixels(self) -> int:
        return getattr(self.function, "batch_pixels", 0)

    def detect_all(self, images: Sequence[np.ndarray]) -> list[EdgeMap]:
        # A function that draws on its argument must not change what later stages see.
        copies = [image.copy() for image in images]
        detect_all = getattr(self.function, "detect_all", self._edges) if len(images) > 1 else self._edges
        maps = list(detect_all(copies))
        if len(maps) != len(images):
            raise InputError(f"expected detect_all to give {len(images)} edge maps, got {len(maps)}")
        return [as_edges(edges, images[0].shape) for edges in maps]

    def _edges(self, images: Sequence[np.ndarray]) -> Any:
        return map(self.function, images)


class ModuleDetector(FunctionDetector):
    """A user's `torch.nn.Module`."""

    @property
    def network(self) -> Any:
        """The module."""
        return self.function

    def _edges(self, images: Sequence[np.ndarray]) -> Any:
        import torch

        return self._strengths(torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2) / 255)[:, 0]

    def _strengths(self, images: "torch.Tensor") -> "torch.Tensor":
        import torch

        with torch.no_grad():
            return self._differentiable_strengths(images)

    def _differentiable_strengths(self, images: "torch.Tensor") -> "torch.Tensor":
        with _MODE_LOCK:
            modes = {part: part.training for part in self.network.modules()}
            try:
                output = self.network.eval()(images.to(next(self.network.parameters(), images)))
            finally:
                for part, mode in modes.items():
                    part.training = mode
        return one_channel(output[-1] if isinstance(output, list | tuple) else output, images.shape).float()


def one_channel(output: Any, shape: tuple[int, ...]) -> Any:
    """Check a network's output against the input's ``shape``, and return it as ``(N, 1, H, W)``."""
    expected = (shape[0], 1, *shape[2:])
    maps = output[:, None] if getattr(output, "ndim", 0) == 3 else output
    if tuple(getattr(maps, "shape", ())) != expected:
        raise InputError(f"expected the network to give {expected}, got {getattr(output, 'shape', type(output))}")
    return maps
