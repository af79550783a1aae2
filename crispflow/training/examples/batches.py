"""Deterministic sampling and batching of training crops."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

Crop = tuple[np.ndarray, np.ndarray, np.ndarray | None]


def batch(
    crop: Callable[[int, np.random.Generator], Crop], count: int, seed: int, positions: range, device: torch.device
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor | None]:
    """Sample a batch of images, targets and tokens, channels first, by ``crop(index, rng)`` over ``count`` examples.

    A crop depends on the seed and its position alone, so resuming or adding processes changes no crop.
    """
    crops = []
    for position in positions:
        epoch, index = divmod(position, count)
        order = np.random.default_rng([seed, 0, epoch]).permutation(count)
        crops.append(crop(int(order[index]), np.random.default_rng([seed, 1, position])))
    images, targets, tokens = zip(*crops, strict=True)
    token_batch = None if tokens[0] is None else channels_first(tokens, device)
    return channels_first(images, device), torch.from_numpy(np.stack(targets)).to(device), token_batch


def channels_first(arrays: Sequence[np.ndarray], device: torch.device) -> torch.Tensor:
    """``(H, W, C)`` arrays as one float32 ``(N, C, H, W)`` tensor."""
    return torch.from_numpy(np.stack(arrays)).to(device).float().permute(0, 3, 1, 2)
