"""Regression from a candidate's features to its overlap."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from crispflow.training.fitting.perceptron_fitting import fit_layers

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
    batches = iter(np.random.default_rng(seed).integers(len(merits), size=(steps, _BATCH)))

    def loss(network: nn.Module) -> torch.Tensor:
        rows = next(batches)
        # A few hundred objects are soon learned by heart from their exact features.
        noisy = inputs[rows] + _NOISE * torch.randn(_BATCH, inputs.shape[1])
        return functional.binary_cross_entropy_with_logits(network(noisy)[:, 0], targets[rows])

    layers = fit_layers((inputs.shape[1], *_WIDTHS), loss, steps, learning_rate=3e-3, weight_decay=0.3)
    return {"mean": mean, "spread": spread, **layers}
