"""The small networks that make the decisions of the flow pipeline and of the object picker."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from crispflow.ops.kernels import filled, vector_helper, vector_kernel
from crispflow.types import InputError

# Standardised features are clipped to this, so that an odd picture cannot drive a network far from what it saw.
FEATURE_LIMIT = 4.0
_BLOCK = 128


@dataclass(frozen=True, eq=False)
class Perceptron:
    """Standardises ``(N, F)`` float32 features, and gives ``(N,)`` logits after two hidden layers with ReLU.

    It has its own kernel, because a BLAS library's sums may depend on its number of threads.
    """

    parameters: tuple[np.ndarray, ...]

    @classmethod
    def of(cls, tensors: Mapping[str, np.ndarray], name: str) -> "Perceptron":
        """From the tensors whose names start with ``name`` and a dot."""
        parts = ["mean", "spread", *(f"{kind}{layer}" for layer in range(3) for kind in ("weight", "bias"))]
        mean, spread, *layers = (np.array(tensors[f"{name}.{part}"], np.float32) for part in parts)
        inputs = len(mean)
        for weight, bias in zip(layers[::2], layers[1::2], strict=True):
            if weight.shape != (len(bias), inputs) or spread.shape != mean.shape:
                raise InputError(f"the layers of {name!r} do not fit each other")
            inputs = len(bias)
        return cls((mean, spread, *layers))

    def __call__(self, features: np.ndarray) -> np.ndarray:
        if features.shape[1:] != self.parameters[0].shape:
            raise InputError(f"these weights take {len(self.parameters[0])} features, not {features.shape[1]}")
        return _forward(np.ascontiguousarray(features), *self.parameters)


@vector_helper
def _layer(inputs: np.ndarray, weight: np.ndarray, bias: np.ndarray, floor: np.float32, outputs: np.ndarray) -> None:
    """One linear layer, clipped below at ``floor``. Samples run along rows; adding four inputs at once saves stores."""
    count = weight.shape[1]
    for unit in range(len(weight)):
        total = outputs[unit]
        total[:] = bias[unit]
        for first in range(0, count - 3, 4):
            a, b, c, d = inputs[first], inputs[first + 1], inputs[first + 2], inputs[first + 3]
            p, q, r, s = weight[unit, first], weight[unit, first + 1], weight[unit, first + 2], weight[unit, first + 3]
            for sample in range(_BLOCK):
                total[sample] += p * a[sample] + q * b[sample] + r * c[sample] + s * d[sample]
        for last in range(count - count % 4, count):
            a, p = inputs[last], weight[unit, last]
            for sample in range(_BLOCK):
                total[sample] += p * a[sample]
        for sample in range(_BLOCK):
            total[sample] = max(total[sample], floor)


@vector_kernel
def _forward(
    features: np.ndarray,
    mean: np.ndarray,
    spread: np.ndarray,
    weight0: np.ndarray,
    bias0: np.ndarray,
    weight1: np.ndarray,
    bias1: np.ndarray,
    weight2: np.ndarray,
    bias2: np.ndarray,
) -> np.ndarray:
    logits, inputs = np.empty(len(features), np.float32), filled((len(mean), _BLOCK), 0, np.float32)
    first, second = np.empty((len(bias0), _BLOCK), np.float32), np.empty((len(bias1), _BLOCK), np.float32)
    third, limit = np.empty((len(bias2), _BLOCK), np.float32), np.float32(FEATURE_LIMIT)
    for start in range(0, len(features), _BLOCK):
        count = min(_BLOCK, len(features) - start)
        for index in range(len(mean)):
            row, centre, gain = inputs[index], mean[index], np.float32(1) / spread[index]
            for sample in range(count):
                row[sample] = features[start + sample, index]
            for sample in range(_BLOCK):
                row[sample] = min(max((row[sample] - centre) * gain, -limit), limit)
        _layer(inputs, weight0, bias0, np.float32(0), first)
        _layer(first, weight1, bias1, np.float32(0), second)
        _layer(second, weight2, bias2, np.float32(-1e30), third)
        for sample in range(count):
            logits[start + sample] = third[0, sample]
    return logits
