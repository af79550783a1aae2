"""Regression from a candidate's features to its overlap."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

_WIDTHS = (96, 48)
_BATCH = 512
_NOISE = 0.25


def fit_ranker(features: np.ndarray, merits: np.ndarray, steps: int, seed: int) -> dict[str, np.ndarray]:
    """The fp16 tensors that `predict` takes, from ``(N, F)`` features and ``(N,)`` targets in [0, 1]."""
    torch.manual_seed(seed)
    mean, spread = features.mean(axis=0).astype(np.float16), (features.std(axis=0) + 1e-3).astype(np.float16)
    inputs, targets = (
        torch.from_numpy(((features - mean) / spread).clip(-5, 5)),
        torch.tensor(merits, dtype=torch.float32),
    )
    layers = list(map(nn.Linear, (inputs.shape[1], *_WIDTHS), (*_WIDTHS, 1)))
    network = nn.Sequential(layers[0], nn.ReLU(), layers[1], nn.ReLU(), layers[2])
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.3, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, total_steps=steps, pct_start=0.1)
    for rows in np.random.default_rng(seed).integers(len(merits), size=(steps, _BATCH)):
        # A few hundred objects are soon learned by heart from their exact features.
        noisy = inputs[rows] + _NOISE * torch.randn(_BATCH, inputs.shape[1])
        optimiser.zero_grad()
        functional.binary_cross_entropy_with_logits(network(noisy)[:, 0], targets[rows]).backward()
        optimiser.step()
        schedule.step()
    learned = {
        f"{name}{index}": tensor.half().numpy()
        for index, layer in enumerate(layers)
        for name, tensor in layer.state_dict().items()
    }
    return {"mean": mean, "spread": spread, **learned}
