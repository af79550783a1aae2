"""The training loop that all networks share."""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from crispflow.training.engine.checkpoints import CHECKPOINT_NAME, Checkpoint
from crispflow.training.engine.processes import World
from crispflow.training.engine.reporting import Report
from crispflow.training.optimisation import Optimiser
from crispflow.training.recipes import NetworkRecipe
from crispflow.types import InputError
from crispflow.viz.plots import plot_training, save_plot

# Fewer than the benchmarks have, and enough to rank checkpoints.
VALIDATION_THRESHOLDS = 19
# Splitting the batch unasked would change the statistics of batch norm, and so the result.
_MEMORY_REMEDY = "raise optimiser.accumulate, or lower optimiser.batch or augmentation.crop"
Network = TypeVar("Network", bound=nn.Module)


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
class TrainingTask(Generic[Network]):
    """A network with its initialisation, loss and validation.

    Attributes:
        initialise: gives the network its first weights; not called when a run resumes.
        loss: the loss of the batch at these positions of the run's endless, seeded sequence of samples.
        validate: a network's score, higher for better, or None for no validation.
    """

    network: Network
    initialise: Callable[[], None]
    loss: Callable[[range], torch.Tensor]
    validate: Callable[[Network], float] | None


def fit(
    task: TrainingTask, plan: Optimiser, recipe: NetworkRecipe, folder: Path, world: World, report: Report
) -> dict[int, float]:
    """Train the task's network in place, resuming from ``folder/checkpoint.pt`` if it is there.

    Returns the validation scores by step. The network ends with the weights of the best.
    """
    if plan.batch % (world.size * plan.accumulate):
        raise InputError(f"a batch of {plan.batch} cannot be split into {world.size * plan.accumulate} equal parts")
    network, placement, device = task.network, world.placement, world.placement.device
    network.to(device, memory_format=torch.channels_last)
    frozen = _batch_norms(network.backbone) if plan.freeze_norms else []
    for norm in frozen:
        norm.requires_grad_(False)
    optimiser, validations = plan.build(network), Validations()
    scaler = torch.GradScaler(device.type, enabled=placement.precision == "fp16")
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(plan.average), use_buffers=True)
    parts = {"network": network, "optimiser": optimiser, "validations": validations, "average": average}
    checkpoint = Checkpoint(folder / CHECKPOINT_NAME, recipe.settings, parts | {"scaler": scaler})
    result = average.module if plan.average else network
    losses = checkpoint.restore()
    if not losses:
        task.initialise()

    for step in range(len(losses), plan.steps):
        network.train()
        for norm in frozen:
            norm.eval()
        # Dropout then depends on the step alone, so a resumed run draws the same.
        torch.manual_seed(hash((recipe.seed, step, world.rank)) % 2**63)
        with placement.memory_checked(_MEMORY_REMEDY), placement.exact_fp32():
            losses.append(_step(task, plan, step, optimiser, scaler, world))
        if plan.average:
            average.update_parameters(network)
        if world.rank != 0:
            continue
        done = step + 1
        is_last = done == plan.steps
        if task.validate and (is_last or done % recipe.validate_every == 0):
            # Not `Placement.inference`, whose lock would shut out the threads that scoring starts.
            with placement.memory_checked("validate on smaller images"), torch.no_grad(), placement.autocast():
                validations.add(done, task.validate(result.eval()), result)
        if is_last or done % recipe.checkpoint_every == 0:
            checkpoint.save(losses)
            save_plot(folder / "curves.png", plot_training(losses, validations.scores))
        remark = f"loss {np.mean(losses[-50:]):.4f}"
        if validations.scores:
            remark += f", validation {validations.scores[max(validations.scores)]:.4f}"
        report(done, plan.steps, remark)

    network.load_state_dict(validations.best or result.state_dict())
    return validations.scores


def _batch_norms(module: nn.Module) -> list[nn.BatchNorm2d]:
    return [layer for layer in module.modules() if isinstance(layer, nn.BatchNorm2d)]


@contextmanager
def _batch_norm_checked() -> Iterator[None]:
    """Turn batch norm's error for a single value per channel into an `InputError` that names the settings."""
    try:
        yield
    except ValueError as error:
        if "more than 1 value per channel" not in str(error):
            raise
        raise InputError(
            "batch norm needs more than one value, and a single crop this small shrinks to one; "
            "raise augmentation.crop, or optimiser.batch for each process and part"
        ) from error


def _step(
    task: TrainingTask,
    plan: Optimiser,
    step: int,
    optimiser: torch.optim.Optimizer,
    scaler: torch.GradScaler,
    world: World,
) -> float:
    optimiser.zero_grad()
    positions = range(step * plan.batch, (step + 1) * plan.batch)
    shard = positions[world.rank :: world.size]
    total = torch.zeros((), device=world.placement.device)
    for part in range(plan.accumulate):
        with world.placement.autocast(), _batch_norm_checked():
            loss = task.loss(shard[part :: plan.accumulate]) / plan.accumulate
        scaler.scale(loss).backward()
        total += loss.detach()
    gradients = [weights.grad for weights in task.network.parameters() if weights.grad is not None]
    world.all_reduce_mean([total, *gradients])
    scaler.unscale_(optimiser)
    norm = nn.utils.clip_grad_norm_(task.network.parameters(), plan.clip)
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
