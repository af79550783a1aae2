"""Frozen networks' features, averaged over each superpixel."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import csr_array

from crispflow.io.weights import Weights

if TYPE_CHECKING:
    from crispflow.backbones.devices import Placement

_TOKEN_STRIDE = 14
# Attention takes time with the square of this, so large images get coarser tokens.
_MAX_TOKENS = 2500


def _encoder_descriptors(name: str, image: np.ndarray, superpixels: np.ndarray, placement: "Placement") -> np.ndarray:
    """``(S, 384)`` float32 of length up to 1: two stages of a bundled detector's ResNet-18. Nothing is downloaded."""
    from crispflow.backbones.bundled_encoder import STRIDES, encoder_features

    parts = []
    for grid, stride in zip(encoder_features(name, image, placement), STRIDES, strict=True):
        unit = grid / np.linalg.norm(grid, axis=2, keepdims=True).clip(1e-6)
        rows, columns = (
            ((np.arange(side) + stride // 2) // stride).clip(max=cells - 1)
            for side, cells in zip(superpixels.shape, grid.shape, strict=False)
        )
        parts.append(_superpixel_means(unit, rows, columns, superpixels))
    return np.hstack(parts) / np.float32(len(parts) ** 0.5)


def _dinov2_descriptors(image: np.ndarray, superpixels: np.ndarray, placement: "Placement") -> np.ndarray:
    """``(S, 384)`` float32 of length about 1: the last layer of ``facebook/dinov2-small``. It needs the hub extra."""
    grid = _dinov2_tokens(image.tobytes(), image.shape, placement)
    rows, columns = (np.arange(side) * cells // side for side, cells in zip(image.shape[:2], grid.shape, strict=False))
    return _superpixel_means(grid, rows, columns, superpixels)


def backbone_of(weights: Weights) -> str | None:
    """The frozen network that a stage's weights read: ``dinov2``, or a detector's name for its encoder."""
    name = weights.architecture.get("backbone")
    # Files from before there were two say only "encoder".
    return "ced" if name == "encoder" else name


def describe_superpixels(
    backbone: str, image: np.ndarray, superpixels: np.ndarray, device: str = "auto", precision: str = "auto"
) -> np.ndarray:
    """``(S, 384)`` float32, by a network that `backbone_of` names."""
    from crispflow.backbones.devices import place

    describe = _dinov2_descriptors if backbone == "dinov2" else partial(_encoder_descriptors, backbone)
    return describe(image, superpixels, place(device, precision))


def backbone_identity(backbone: str, device: str, precision: str) -> dict[str, Any]:
    """What decides the descriptors."""
    from crispflow.backbones.bundled_encoder import encoder_card
    from crispflow.backbones.devices import place
    from crispflow.backbones.dinov2 import Dinov2Tokens

    placement = place(device, precision)
    checksum = (
        Dinov2Tokens(placement, _TOKEN_STRIDE).checksum if backbone == "dinov2" else encoder_card(backbone)["checksum"]
    )
    return {"checksum": checksum, "device": placement.device.type, "precision": placement.precision}


def backbone_cards(backbone: str | None) -> list[dict[str, Any]]:
    """Its model card, if there is a backbone."""
    from crispflow.backbones.bundled_encoder import encoder_card
    from crispflow.backbones.dinov2 import DINOV2

    return [] if backbone is None else [DINOV2.card if backbone == "dinov2" else encoder_card(backbone)]


def principal_axes(descriptors: Sequence[np.ndarray], count: int) -> np.ndarray:
    """``(D, count)`` float16: the directions in which many images' ``(S, D)`` descriptors vary most."""
    sample = np.vstack([own[::8] for own in descriptors]).astype(np.float32)
    sample -= sample.mean(axis=0)
    return np.linalg.eigh(sample.T @ sample)[1][:, -count:].astype(np.float16)


# Two stages ask for the same image's tokens, one after the other.
@lru_cache(maxsize=4)
def _dinov2_tokens(pixels: bytes, shape: tuple[int, ...], placement: "Placement") -> np.ndarray:
    from crispflow.backbones.dinov2 import LAYER_CHANNELS, Dinov2Tokens

    image = np.frombuffer(pixels, np.uint8).reshape(shape).copy()
    stride = max(_TOKEN_STRIDE, (shape[0] * shape[1] / _MAX_TOKENS) ** 0.5)
    grid = Dinov2Tokens(placement, stride).of_image(image)[..., -LAYER_CHANNELS:]
    return grid.astype(np.float32) / LAYER_CHANNELS**0.5


def _superpixel_means(grid: np.ndarray, rows: np.ndarray, columns: np.ndarray, superpixels: np.ndarray) -> np.ndarray:
    """Of an ``(h, w, D)`` grid, given the cell of each row and each column of pixels."""
    cells, vectors = (rows[:, None] * grid.shape[1] + columns).ravel(), grid.reshape(-1, grid.shape[2])
    shape = (superpixels.max() + 1, len(vectors))
    overlaps = csr_array((np.ones(superpixels.size, np.float32), (superpixels.ravel(), cells)), shape)
    return overlaps @ vectors / overlaps.sum(axis=1)[:, None]
