"""Running a network over a large image in overlapping tiles."""

import math
from collections.abc import Callable
from itertools import pairwise

import torch

# Tiles start on the coarsest feature grid, so that each sees what the whole image would show it.
_ALIGNMENT = 32
_CONTEXT = 96
_BLEND = 96
# A smaller tile would be all context.
SMALLEST_TILE = 256


def run_tiled(
    network: Callable[[torch.Tensor], torch.Tensor], images: torch.Tensor, tile: int, batch_size: int = 1
) -> torch.Tensor:
    """Map ``(N, 3, H, W)`` to ``(N, C, H, W)``, ``batch_size`` images at a time.

    Images of more than ``tile`` squared pixels run singly, in tiles of about that size.
    """
    count, _, height, width = images.shape
    if height * width <= tile**2:
        return torch.cat([network(batch) for batch in images.split(batch_size)])
    output = None
    for rows, row_weights in _spans(height, tile):
        for columns, column_weights in _spans(width, tile):
            weights = torch.outer(row_weights, column_weights).to(images.device)
            for index, image in enumerate(images.split(1)):
                maps = network(image[..., rows, columns])[0]
                if output is None:
                    output = maps.new_zeros((count, len(maps), height, width))
                output[index, :, rows, columns] += weights * maps
    assert output is not None
    return output


def _spans(length: int, tile: int) -> list[tuple[slice, torch.Tensor]]:
    """Each tile's slice along one axis, and its blending weights, which sum to 1 over the tiles."""
    core = max(tile - 2 * _CONTEXT, 4 * _ALIGNMENT)
    count = 1 if length <= tile else math.ceil(length / core)
    cuts = [length * index // count // _ALIGNMENT * _ALIGNMENT for index in range(count)]
    spans = []
    for start, stop in pairwise([*cuts, length]):
        span = slice(max(0, start - _CONTEXT), min(length, stop + _CONTEXT))
        centres = torch.arange(span.start, span.stop) + 0.5
        weights = torch.ones(len(centres))
        if start > 0:
            weights *= (0.5 + (centres - start) / _BLEND).clamp(0, 1)
        if stop < length:
            weights *= (0.5 - (centres - stop) / _BLEND).clamp(0, 1)
        spans.append((span, weights))
    return spans
