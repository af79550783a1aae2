"""The Muon optimiser (Jordan et al. 2024) for convolutions. torch's own takes only matrices, and is new in 2.9."""

from typing import Any

import torch

_MOMENTUM = 0.95
_ADAM_BETAS = (0.9, 0.999)
# The first and last layers have fewer channels than this, too few to be orthogonalised.
_MIN_CHANNELS = 12


class Muon(torch.optim.Optimizer):
    """AdamW, but a convolution's step is its orthogonalised momentum, scaled to the size of Adam's."""

    def __init__(self, groups: list[dict[str, Any]]) -> None:
        super().__init__(groups, {})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weights in group["params"]:
                if weights.grad is None:
                    continue
                is_hidden_convolution = weights.ndim == 4 and min(weights.shape[:2]) >= _MIN_CHANNELS
                direction = _muon_direction if is_hidden_convolution else _adam_direction
                change = direction(weights.grad, self.state[weights])
                weights.mul_(1 - group["lr"] * group["weight_decay"]).sub_(change, alpha=group["lr"])


def orthogonalised(matrix: torch.Tensor) -> torch.Tensor:
    """Orthogonalise by five Newton-Schulz steps, which keep the singular vectors and bring the values near to 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix


def _muon_direction(gradient: torch.Tensor, state: dict[str, Any]) -> torch.Tensor:
    mean = state.setdefault("mean", torch.zeros_like(gradient)).lerp_(gradient, 1 - _MOMENTUM)
    nesterov = gradient.lerp(mean, _MOMENTUM).flatten(1)
    return (0.2 * max(nesterov.shape) ** 0.5 * orthogonalised(nesterov)).reshape(gradient.shape)


def _adam_direction(gradient: torch.Tensor, state: dict[str, Any]) -> torch.Tensor:
    first, second = _ADAM_BETAS
    state["steps"] = state.get("steps", 0) + 1
    mean = state.setdefault("mean", torch.zeros_like(gradient)).lerp_(gradient, 1 - first)
    square = state.setdefault("square", torch.zeros_like(gradient)).lerp_(gradient**2, 1 - second)
    deviation = (square / (1 - second ** state["steps"])).sqrt()
    return mean / (1 - first ** state["steps"]) / (deviation + 1e-8)
