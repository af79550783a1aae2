"""Weighted logistic regression by a `Perceptron`."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from crispflow.pipelines.flow.perceptron import FEATURE_LIMIT

_BATCH = 1024
# Real pictures' features differ a little from rendered ones', so no decision may rest on an exact value.
_NOISE = 0.1


def fit_perceptron(
    name: str, examples: np.ndarray, widths: tuple[int, int], steps: int, seed: int
) -> dict[str, np.ndarray]:
    """The fp16 tensors of `Perceptron.of`. A row of ``examples`` is the features, a target in [0, 1] and a weight."""
    torch.manual_seed(seed)
    sample = examples[:: len(examples) // 100_000 + 1, :-2].astype(np.float32)
    mean, spread = sample.mean(axis=0).astype(np.float16), (sample.std(axis=0) + 1e-2).astype(np.float16)
    layers = list(map(nn.Linear, (len(mean), *widths), (*widths, 1)))
    network = nn.Sequential(layers[0], nn.ReLU(), layers[1], nn.ReLU(), layers[2])
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.03, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 8e-3, total_steps=steps, pct_start=0.1)
    rng, table, centre, scale = np.random.default_rng(seed), *map(torch.from_numpy, (examples, mean, spread))
    noise = _NOISE * torch.randn(16 * _BATCH, len(mean))
    for _ in range(steps):
        rows = table.index_select(0, torch.from_numpy(rng.integers(len(table), size=_BATCH))).float()
        inputs = ((rows[:, :-2] - centre.float()) / scale.float()).clamp(-FEATURE_LIMIT, FEATURE_LIMIT)
        logits = network(inputs + noise[rng.integers(15 * _BATCH) :][:_BATCH])[:, 0]
        optimiser.zero_grad()
        functional.binary_cross_entropy_with_logits(logits, rows[:, -2], rows[:, -1] / rows[:, -1].mean()).backward()
        optimiser.step()
        schedule.step()
    learned = {
        f"{name}.{kind}{index}": tensor.half().numpy()
        for index, layer in enumerate(layers)
        for kind, tensor in layer.state_dict().items()
    }
    return {f"{name}.mean": mean, f"{name}.spread": spread, **learned}
