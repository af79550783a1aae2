"""Training the flow pipeline's stage ``recover`` on rendered pairs, half of them with creatures that swing limbs."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from crispflow.edges.sources import open_detector
from crispflow.io.weights import Weights
from crispflow.pipelines.flow import FlowPipeline, MotionRecoverer
from crispflow.pipelines.flow.recover.pair_features import pair_features
from crispflow.pipelines.flow.recover.pairing import pair_nodes
from crispflow.pipelines.flow.recover.recovery import ARCHITECTURE
from crispflow.pipelines.flow.recover.unexplained import STEP, Unexplained
from crispflow.training.engine.processes import World
from crispflow.training.engine.reporting import Report, map_with_progress
from crispflow.training.fitting.perceptron_fitting import Fitting, fit_logistic
from crispflow.training.flow_training import FlowRecipe
from crispflow.training.rendering.rendered_pairs import render_pair
from crispflow.types import InputError, Matches

# Pairs take these in turn. The counts share no factor, so that every combination occurs.
_PRESETS, _CREATURES, _ZOOMS = ("default", "default", "fast"), (2, 0, 2, 1, 0), (0.5, 0.33, 0.5, 1.0)
_WIDTHS = (48, 24)
# A pair's nodes are much alike, so there are few independent examples.
_FITTING = Fitting(noise=0.25, weight_decay=0.2)


@dataclass(frozen=True, kw_only=True)
class RecoveryRecipe(FlowRecipe):
    """Everything that `crispflow train` needs to make the weights of `MotionRecoverer`. The keys are flow's."""

    pairs: int = 360
    steps: int = 4000


def train_recovery(recipe: RecoveryRecipe, folder: Path, world: World, report: Report) -> Weights:
    """Train on what the bundled stages before it leave unexplained."""
    textures = recipe.textures(recipe.cache or folder / "cache", world, report)
    detectors = [open_detector(source, device=str(world.placement.device)) for source in recipe.detectors]

    def examples_of(number: int) -> list[np.ndarray]:
        rng, rows = np.random.default_rng([recipe.seed, number]), []
        first, second, truth = render_pair(textures, rng, _CREATURES[number % len(_CREATURES)])
        stage = MotionRecoverer(_ZOOMS[number % len(_ZOOMS)], device=str(world.placement.device))

        def record(_: np.ndarray, __: np.ndarray, flow: np.ndarray, cost: np.ndarray, matches: Matches) -> np.ndarray:
            rows.extend(match_examples(stage, (first, second), flow, cost, matches, truth))
            return flow

        pipeline = FlowPipeline.from_preset(_PRESETS[number % len(_PRESETS)], detectors[number % len(detectors)])
        replace(pipeline, recover=record, refine=lambda *inputs: inputs[2])(first, second)
        return rows

    rows = [part for parts in map_with_progress(examples_of, range(recipe.pairs), report, "pairs") for part in parts]
    if not rows:
        raise InputError("the flow explains every pair, so there is nothing to learn; render more pairs")
    layers = fit_logistic(np.vstack(rows), _WIDTHS, recipe.steps, recipe.seed, _FITTING)
    tensors = {f"recovery.{name}": tensor for name, tensor in layers.items()}
    return Weights(ARCHITECTURE, tensors, {**asdict(recipe.card), "recipe": recipe.settings})


def match_examples(
    stage: MotionRecoverer,
    frames: tuple[np.ndarray, np.ndarray],
    flow: np.ndarray,
    cost: np.ndarray,
    matches: Matches,
    truth: np.ndarray,
) -> list[np.ndarray]:
    """Rows for `fit_logistic`, if there are any: whether a match lowers the end-point error, weighted by how much."""
    left = Unexplained.of(*frames, flow)
    if not (left.in_first.any() and left.in_second.any()):
        return []
    pairs = pair_nodes(left, stage.described(frames[0]), stage.described(frames[1]), left.flow)
    centres = tuple((pairs.sources * STEP + STEP // 2).T[::-1])
    before, after = (np.linalg.norm(motion - truth[centres], axis=1) for motion in (flow[centres], pairs.motion))
    # The goal is a geometric mean over pairs, so a pixel counts for more where the flow is good.
    weights = np.sqrt(np.abs(before - after) / (np.linalg.norm(flow - truth, axis=2).mean() + 1))
    return [np.column_stack([pair_features(left, pairs, cost, matches), after < before, weights]).astype(np.float16)]
