"""Test-time augmentation: a network averaged over scales and the mirrored image."""

from collections.abc import Sequence

import torch
from torch.nn import functional

from crispflow.edges.nets.base import EdgeNetwork


def multiscale_average(
    network: EdgeNetwork, images: torch.Tensor, tokens: torch.Tensor | None, scales: Sequence[float], mirror: bool
) -> tuple[torch.Tensor, torch.Tensor]:
    """Multi-scale and flip averaging. Returns the mean `presence`, and the mean logits at scale 1.

    Other scales blur a line's position, so they only contribute to whether it is there. Tokens are not computed
    again, only mirrored: they span the image at any scale.
    """
    size = images.shape[2:]
    presences, own_scale_logits = [], []
    for flip in (False, True) if mirror else (False,):
        flipped = images.flip(3) if flip else images
        flipped_tokens = tokens.flip(3) if flip and tokens is not None else tokens
        for scale in dict.fromkeys((1, *scales)):
            shape = [max(1, round(side * scale)) for side in size]
            scaled = flipped if scale == 1 else functional.interpolate(flipped, shape, mode="bicubic", antialias=True)
            logits = network.padded_logits(scaled.clamp(0, 1), flipped_tokens)
            if scale == 1:
                own_scale_logits.append(_restore(logits, size, flip))
            if scale in scales:
                presences.append(_restore(network.presence(logits), size, flip))
    return _mean(presences), _mean(own_scale_logits)


def _mean(maps: Sequence[torch.Tensor]) -> torch.Tensor:
    return sum(maps[1:], maps[0]) / len(maps)


def _restore(maps: torch.Tensor, size: Sequence[int], flip: bool) -> torch.Tensor:
    """Undo the resize and the flip. Edge values lie on pixel corners, so a first row and column are padded on."""
    corners = functional.pad(maps, [1, 0, 1, 0], mode="replicate")
    if maps.shape[2:] != size:
        corners = functional.interpolate(corners, [side + 1 for side in size], mode="bilinear", align_corners=True)
    return (corners.flip(3) if flip else corners)[..., 1:, 1:]
