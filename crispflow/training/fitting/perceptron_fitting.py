"""Fitting perceptrons with two hidden layers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from crispflow.pipelines.perceptron import FEATURE_LIMIT


@dataclass(frozen=True)
class Fitting:
    """The settings of a logistic regression.

    Attributes:
        noise: is added to the standardised features, so that no decision rests on an exact value.
        limit: they are clipped to this, as they will be in use.
        least_spread: is added to each feature's spread.
    """

    batch: int = 1024
    noise: float = 0.1
    learning_rate: float = 8e-3
    weight_decay: float = 0.03
    limit: float = FEATURE_LIMIT
    least_spread: float = 1e-2


def fit_layers(
    widths: tuple[int, int, int],
    loss: Callable[[nn.Module], torch.Tensor],
    steps: int,
    learning_rate: float,
    weight_decay: float,
) -> dict[str, np.ndarray]:
    """The fp16 ``weight0`` to ``bias2`` after AdamW in one cycle. ``loss`` draws a batch and runs the network on it.

    ``widths`` are those of the input and of the hidden layers; there is one output.
    """
    layers = list(map(nn.Linear, widths, (*widths[1:], 1)))
    network = nn.Sequential(layers[0], nn.ReLU(), layers[1], nn.ReLU(), layers[2])
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=weight_decay, fused=True)
    # The schedule divides by zero if its rise takes exactly one step.
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, learning_rate, total_steps=max(steps, 11), pct_start=0.1)
    for _ in range(steps):
        optimiser.zero_grad()
        loss(network).backward()
        optimiser.step()
        schedule.step()
    return {
        f"{kind}{index}": tensor.half().numpy()
        for index, layer in enumerate(layers)
        for kind, tensor in layer.state_dict().items()
    }


def standardisation(features: np.ndarray, least_spread: float = 1e-2) -> tuple[np.ndarray, np.ndarray]:
    """The fp16 mean and spread of each column of ``(N, F)`` features."""
    sample = features[:: len(features) // 100_000 + 1].astype(np.float32)
    return sample.mean(axis=0).astype(np.float16), (sample.std(axis=0) + least_spread).astype(np.float16)


def fit_perceptron(
    name: str, examples: np.ndarray, widths: tuple[int, int], steps: int, seed: int
) -> dict[str, np.ndarray]:
    """`fit_logistic` with the usual settings, as the tensors of `Perceptron.of`."""
    return {f"{name}.{part}": tensor for part, tensor in fit_logistic(examples, widths, steps, seed, Fitting()).items()}


def fit_logistic(
    examples: np.ndarray, widths: tuple[int, int], steps: int, seed: int, fitting: Fitting
) -> dict[str, np.ndarray]:
    """Weighted logistic regression: the fp16 ``mean`` and ``spread`` of the features, and the layers.

    A row of ``examples`` is the features, a target in [0, 1] and a weight.
    """
    torch.manual_seed(seed)
    (mean, spread), batch = standardisation(examples[:, :-2], fitting.least_spread), fitting.batch
    rng, table, centre, scale = np.random.default_rng(seed), *map(torch.from_numpy, (examples, mean, spread))

    # Drawn once, after the layers, since drawing it for every batch would take longer than the step.
    @cache
    def noise() -> torch.Tensor:
        return fitting.noise * torch.randn(16 * batch, len(mean))

    def loss(network: nn.Module) -> torch.Tensor:
        rows = table.index_select(0, torch.from_numpy(rng.integers(len(table), size=batch))).float()
        inputs = ((rows[:, :-2] - centre.float()) / scale.float()).clamp(-fitting.limit, fitting.limit)
        logits = network(inputs + noise()[rng.integers(15 * batch) :][:batch])[:, 0]
        return functional.binary_cross_entropy_with_logits(logits, rows[:, -2], rows[:, -1] / rows[:, -1].mean())

    layers = fit_layers((len(mean), *widths), loss, steps, fitting.learning_rate, fitting.weight_decay)
    return {"mean": mean, "spread": spread, **layers}
