"""The training loop that all networks share."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from crispflow.edges.nets.base import EdgeNetwork
from crispflow.training.checkpoints import CHECKPOINT_NAME, Checkpoint
from crispflow.training.optimisation import Optimiser
from crispflow.training.processes import Team
from crispflow.training.reporting import Report
from crispflow.types import InputError
from crispflow.viz.plots import plot_training, save_plot

# Fewer than the benchmarks have, and enough to rank checkpoints.
VALIDATION_THRESHOLDS = 19


@dataclass
class Validations:
    """Each validation's step and score, and the weights of the best one."""

    scores: dict[int, float] = field(default_factory=dict)
    best: dict[str, torch.Tensor] = field(default_factory=dict)

    def add(self, step: int, score: float, network: nn.Module) -> None:
        if score > max(self.scores.values(), default=-math.inf):
            self.best = copy.deepcopy(network.state_dict())
        self.scores[step] = score

    def state_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


@dataclass(frozen=True)
class Lesson:
    """What a network is to learn.

    Attributes:
        start: gives the network its first weights; not called when a run resumes.
        loss: the loss on the crops at some positions of the run's endless, seeded sequence.
        validate: a network's score, higher for better, or None for no validation.
        settings: all that shapes the result.
    """

    network: EdgeNetwork
    start: Callable[[], None]
    loss: Callable[[range], torch.Tensor]
    validate: Callable[[EdgeNetwork], float] | None
    settings: dict[str, Any]


def fit(
    lesson: Lesson, plan: Optimiser, every: tuple[int, int], folder: Path, team: Team, report: Report
) -> dict[int, float]:
    """Train the lesson's network in place, going on from ``folder/checkpoint.pt`` if it is there.

    ``every`` is the steps between checkpoints and between validations. Returns the validation scores by
    step; the network ends with the weights of the best.
    """
    if plan.batch % (team.size * plan.accumulate):
        raise InputError(f"a batch of {plan.batch} cannot be split into {team.size * plan.accumulate} equal parts")
    network, device = lesson.network, team.placement.device
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    frozen = [part for part in network.backbone.modules() if plan.freeze_norms and isinstance(part, nn.BatchNorm2d)]
    for norm in frozen:
        norm.requires_grad_(False)
    optimiser, validations = plan.build(network), Validations()
    scaler = torch.GradScaler(device.type, enabled=team.placement.precision == "fp16")
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(plan.average), use_buffers=True)
    parts = {"network": network, "optimiser": optimiser, "validations": validations}
    checkpoint = Checkpoint(folder / CHECKPOINT_NAME, lesson.settings, parts | {"average": average})
    result: Any = average.module if plan.average else network
    losses = checkpoint.restore()
    if not losses:
        lesson.start()

    for step in range(len(losses), plan.steps):
        network.train()
        for norm in frozen:
            norm.eval()
        # Dropout then depends on the step alone, so a resumed run draws the same.
        torch.manual_seed(hash((lesson.settings["seed"], step, team.rank)) % 2**63)
        losses.append(_step(lesson, plan, step, optimiser, scaler, team))
        if plan.average:
            average.update_parameters(network)
        done = step + 1
        if team.rank:
            continue
        if lesson.validate and (done % every[1] == 0 or done == plan.steps):
            with torch.no_grad(), team.placement.autocast():
                validations.add(done, lesson.validate(result.eval()), result)
        if done % every[0] == 0 or done == plan.steps:
            checkpoint.save(losses)
            save_plot(folder / "curves.png", plot_training(losses, validations.scores))
        latest = "".join(f", validation {score:.4f}" for score in list(validations.scores.values())[-1:])
        report(done, plan.steps, f"loss {np.mean(losses[-50:]):.4f}{latest}")

    network.load_state_dict(validations.best or result.state_dict())
    return validations.scores


def _step(
    lesson: Lesson, plan: Optimiser, step: int, optimiser: torch.optim.Optimizer, scaler: torch.GradScaler, team: Team
) -> float:
    optimiser.zero_grad()
    mine = range(step * plan.batch, (step + 1) * plan.batch)[team.rank :: team.size]
    total = torch.zeros((), device=team.placement.device)
    for part in range(plan.accumulate):
        with team.placement.autocast():
            loss = lesson.loss(mine[part :: plan.accumulate]) / plan.accumulate
        scaler.scale(loss).backward()
        total += loss.detach()
    team.average([total, *(weights.grad for weights in lesson.network.parameters() if weights.grad is not None)])
    scaler.unscale_(optimiser)
    norm = nn.utils.clip_grad_norm_(lesson.network.parameters(), plan.clip)
    # In fp16 an overflowing gradient is routine: the scaler skips that step.
    if not (total.isfinite() and (norm.isfinite() or scaler.is_enabled())):
        raise InputError(
            f"the loss became NaN or infinite at step {step + 1}, and the last checkpoint is kept; "
            "try a lower learning_rate"
        )
    for group in optimiser.param_groups:
        group["lr"] = plan.rate(step) * group["factor"]
    scaler.step(optimiser)
    scaler.update()
    return total.item()
