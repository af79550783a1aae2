"""Adapters that give a user's function or torch module the detector interface."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from crispflow.edges.detector import Detector
from crispflow.types import EdgeMap, InputError, IntensityRange, as_edges, as_image

if TYPE_CHECKING:
    import torch

# Without it, one thread could put a module back into training mode while another still runs it.
_MODE_LOCK = threading.RLock()


def as_detector(detector: Any) -> Detector:
    """Give a function or a `torch.nn.Module` the detector interface, with its checks and ``batch``.

    A function maps ``(H, W, 3)`` uint8 RGB to an `EdgeMap` or an ``(H, W)`` array. A module maps
    ``(N, 3, H, W)`` RGB in [0, 1] to ``(N, 1, H, W)`` or ``(N, H, W)`` in [0, 1]; of a list of outputs the
    last counts. It runs where its parameters are, in eval mode.
    """
    if isinstance(detector, Detector):
        return detector
    if not callable(detector):
        raise InputError(f"expected a function or a torch module as the detector, got {type(detector).__name__}")
    return ModuleDetector(detector) if hasattr(detector, "named_parameters") else FunctionDetector(detector)


@dataclass(frozen=True, eq=False)
class FunctionDetector(Detector):
    """A user's function. Nothing identifies what it does, so its results are never cached."""

    function: Callable[..., Any]

    @property
    def identity(self) -> dict[str, Any]:
        named = self.function if hasattr(self.function, "__qualname__") else type(self.function)
        return {"name": f"{named.__module__}:{named.__qualname__}"}

    def __call__(self, image: Any, *, intensity_range: IntensityRange = None) -> EdgeMap:
        pixels = as_image(image, intensity_range=intensity_range)
        return as_edges(self._edges(pixels), pixels.shape)

    def _edges(self, image: np.ndarray) -> Any:
        # A function that draws on its argument must not change what later stages see.
        return self.function(image.copy())


class ModuleDetector(FunctionDetector):
    """A user's `torch.nn.Module`."""

    @property
    def network(self) -> Any:
        """The module."""
        return self.function

    def _edges(self, image: np.ndarray) -> Any:
        import torch

        return self._strengths(torch.from_numpy(image).permute(2, 0, 1)[None] / 255)[0, 0]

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
