"""Training the object picker on simulated clicks and boxes."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
from scipy.special import softmax

from crispflow.edges.sources import open_detector
from crispflow.io.weights import Weights
from crispflow.pipelines.normalisation import SCALINGS
from crispflow.pipelines.perceptron import FEATURE_LIMIT, Perceptron
from crispflow.pipelines.proposals import ProposalPipeline
from crispflow.pipelines.proposals.descriptors import describe_superpixels, principal_axes
from crispflow.pipelines.segmentation import Hints, SegmentationPipeline
from crispflow.pipelines.segmentation.hints.candidate_features import CandidatePool, Prompt
from crispflow.pipelines.segmentation.hints.learned_picker import ARCHITECTURE, scored_candidates, voters
from crispflow.pipelines.segmentation.hints.superpixel_features import SuperpixelFeatures
from crispflow.training.engine.processes import World
from crispflow.training.engine.reporting import Report, map_with_progress
from crispflow.training.examples.pasted_objects import plain_scene
from crispflow.training.examples.simulated_hints import box_round, next_click
from crispflow.training.fitting.perceptron_fitting import fit_layers, fit_perceptron, standardisation
from crispflow.training.model_labels import ModelLabeller
from crispflow.training.object_data import ObjectsRecipe
from crispflow.training.rendering.surface_textures import Photograph
from crispflow.types import InputError, Proposals
from crispflow.types.errors import require_positive

# A candidate that overlaps the object by this much less is e times less likely to be the one meant.
_IOU_SCALE = 0.05
# Of one prompt's candidates, so many of the best by IoU are kept, and a random sample of the others.
_BEST, _KEPT = 24, 96
_SUPERPIXELS_KEPT = 100
# Principal components of the encoder's descriptors.
_COMPONENTS = 24
_LEAST_PIXELS, _MOST_OBJECTS = 60, 8
_LISTS_IN_BATCH, _NOISE = 16, 0.2


@dataclass(frozen=True, kw_only=True)
class PickerRecipe(ObjectsRecipe):
    """Everything that `crispflow train` needs to make the weights of `LearnedPicker`.

    Attributes:
        preset: the segmentation pipeline among whose candidates it picks: ``default`` or ``open``.
        plain: how many scenes of a few things on a blank ground are added.
        steps: of the optimiser, for each network.
    """

    preset: str = "default"
    plain: int = 150
    steps: int = 3000

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "steps")
        if self.plain < 0:
            raise InputError(f"expected plain from 0, got {self.plain}")


@dataclass
class _Examples:
    """For each prompt, ``(_KEPT, F + 2)`` candidates with their IoU and log weight, and rows for `fit_perceptron`."""

    candidates: list[np.ndarray] = field(default_factory=list)
    superpixels: list[np.ndarray] = field(default_factory=list)


def train_picker(recipe: PickerRecipe, folder: Path, world: World, report: Report) -> Weights:
    """Train. Edges and proposals are cached, so a killed run soon catches up."""
    rng, cache = np.random.default_rng(recipe.seed), recipe.cache or folder / "cache"
    pictures = recipe.pictures(ModelLabeller(cache, world.placement, report), rng)
    photographs = [Photograph(image, objects == objects.max()) for image, objects in pictures]
    pictures += [plain_scene(photographs, rng) for _ in range(recipe.plain)]
    device = str(world.placement.device)
    detectors = [open_detector(source, device=device) for source in recipe.detectors or ()]
    proposer = SegmentationPipeline.from_preset(recipe.preset, None).propose
    assert isinstance(proposer, ProposalPipeline)

    def described(number: int) -> tuple[np.ndarray, np.ndarray, Proposals, np.ndarray]:
        image = pictures[number][0]
        found = replace(proposer, detector=detectors[number % len(detectors)], edge_scale=None, cache=cache)(image)
        descriptors = describe_superpixels(recipe.encoder, image, found.candidates.superpixels, device)
        return image, SCALINGS[recipe.scaling](found.edges)(found.edges.strength), found.candidates, descriptors

    scenes = map_with_progress(described, range(len(pictures)), report, "proposals")
    basis = principal_axes([descriptors for *_, descriptors in scenes], _COMPONENTS)
    pools = [CandidatePool(*scene[:3], scene[3] @ basis) for scene in scenes]
    tensors = learn(pools, [objects for _, objects in pictures], recipe.steps, recipe.seed, report) | {"basis": basis}
    architecture = ARCHITECTURE | {"backbone": recipe.encoder, "scaling": recipe.scaling}
    return Weights(architecture, tensors, {**asdict(recipe.card), "recipe": recipe.settings})


def learn(
    pools: Sequence[CandidatePool], truths: Sequence[np.ndarray], steps: int, seed: int, report: Report
) -> dict[str, np.ndarray]:
    """The tensors of a weights file. A first network's mistakes decide where the later clicks fall."""
    rng = np.random.default_rng([seed, 1])

    def simulated(scorers: Sequence[Perceptron | None], remark: str) -> list[_Examples]:
        def of_picture(number: int) -> _Examples:
            return _simulate(pools[number], truths[number], scorers[number % len(scorers)], rng)

        return map_with_progress(of_picture, range(len(pools)), report, remark)

    def scorer(examples: Sequence[_Examples], own_steps: int) -> dict[str, np.ndarray]:
        lists = [each for example in examples for each in example.candidates]
        if not lists:
            raise InputError(f"expected several pictures with objects of {_LEAST_PIXELS} pixels or more")
        return _fit_candidates(np.stack(lists), own_steps, seed)

    first = simulated([None], "first hints")
    # Each half of the pictures is scored by the other's network, so that votes are as uncertain as on new pictures.
    halves = [Perceptron.of(scorer(first[1 - half :: 2], -(-steps // 3)), "candidates") for half in (0, 1)]
    second = simulated(halves, "corrections")
    rows = np.concatenate([each for example in second for each in example.superpixels])
    return scorer(first + second, steps) | fit_perceptron("superpixels", rows, (48, 32), steps, seed)


def _simulate(
    pool: CandidatePool, objects: np.ndarray, score: Perceptron | None, rng: np.random.Generator
) -> _Examples:
    examples, graph, describe = _Examples(), pool.graph, SuperpixelFeatures(pool)
    known = objects != -2
    known_areas = np.bincount(graph.superpixels[known], minlength=len(graph.areas))
    sizes = np.bincount(objects[objects >= 0])

    def answer(truth: np.ndarray, hints: Hints, start: np.ndarray | None) -> np.ndarray:
        prompt = Prompt.of(graph, hints, start)
        inside = np.bincount(graph.superpixels[truth], minlength=len(graph.areas))
        sets, features, logits = scored_candidates(pool, prompt, score or (lambda rows: rng.random(len(rows))))
        shared, area = (pool.members(sets).astype(np.float32) @ np.array([inside, known_areas], np.float32).T).T
        ious = shared / (area + inside.sum() - shared)
        examples.candidates.append(_sampled_list(features, ious, rng))
        if score is None:
            # With no network yet, the answer is some fair candidate.
            return pool.members(sets[[(ious + rng.gumbel(0, 0.12, len(ious))).argmax()]])[0][graph.superpixels]
        rows = describe(prompt, *voters(pool, sets, logits))
        examples.superpixels.append(_sampled_superpixels(rows, inside, known_areas, rng))
        return np.where(prompt.on | prompt.off, prompt.on, rows[:, 0] * prompt.boxed > 0.5)[graph.superpixels]

    for number in rng.permutation(np.flatnonzero(sizes >= _LEAST_PIXELS))[:_MOST_OBJECTS]:
        _interact(objects == number, known, answer, score is not None, rng)
    return examples


def _interact(
    truth: np.ndarray,
    known: np.ndarray,
    answer: Callable[[np.ndarray, Hints, np.ndarray | None], np.ndarray],
    is_thorough: bool,
    rng: np.random.Generator,
) -> None:
    """Ask for one object by clicks and then by a box, each time with some corrections."""
    for box, turns in (
        (None, rng.integers(2, 5 if is_thorough else 4)),
        (box_round(truth, rng), 1 + (rng.random() < 0.3)),
    ):
        clicks, found, goes_on = [], np.zeros_like(truth), rng.random() < 0.35
        for turn in range(turns):
            if box is None or turn:
                click = next_click(truth, found, known, rng)
                if click is None:
                    break
                clicks.append(click)
            found = answer(truth, Hints.of(truth.shape, clicks, None, box), found if turn and goes_on else None)


def _sampled_list(features: np.ndarray, ious: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    order = np.argsort(-ious)
    best, others = order[:_BEST], order[_BEST:] if len(order) > _BEST else order
    rows = np.concatenate([best, rng.choice(others, _KEPT - len(best))])
    # A sampled candidate stands for several, in the sum of a softmax.
    log_weights = np.where(np.arange(_KEPT) < len(best), 0, np.log(len(others) / (_KEPT - len(best))))
    return np.column_stack([features[rows], ious[rows], log_weights]).astype(np.float16)


def _sampled_superpixels(
    features: np.ndarray, inside: np.ndarray, areas: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Rows whose weight is about what a wrong decision would cost of the IoU; the doubtful ones are drawn more."""
    vote, shares = features[:, 0], inside / areas.clip(1)
    weights = areas / (inside.sum() + 0.5 * vote @ (areas - inside))
    chances = weights * (0.004 + 0.1 * vote + vote * (1 - vote) + np.abs(vote - shares)) + 1e-12
    rows = rng.choice(len(vote), _SUPERPIXELS_KEPT, p=chances / chances.sum())
    importance = (weights[rows] / chances[rows] * chances.sum()).clip(0, 1e3)
    return np.column_stack([features[rows], shares[rows], importance]).astype(np.float16)


def _fit_candidates(lists: np.ndarray, steps: int, seed: int) -> dict[str, np.ndarray]:
    """Listwise: the softmax over a prompt's candidates is to match the one of their IoUs."""
    torch.manual_seed(seed)
    mean, spread = standardisation(lists[:, :, :-2].reshape(-1, lists.shape[2] - 2))
    rng = np.random.default_rng(seed)

    def loss(network: torch.nn.Module) -> torch.Tensor:
        batch = lists[rng.integers(len(lists), size=_LISTS_IN_BATCH)].astype(np.float32)
        inputs = torch.from_numpy(((batch[..., :-2] - mean) / spread).clip(-FEATURE_LIMIT, FEATURE_LIMIT))
        log_weights = batch[..., -1]
        targets = torch.from_numpy(softmax(batch[..., -2] / _IOU_SCALE + log_weights, axis=1))
        # A few hundred objects are soon learned by heart. Noise that a list shares hides them, and keeps its order.
        noise = _NOISE * (torch.randn(len(batch), 1, len(mean)) + 0.5 * torch.randn(_KEPT, len(mean)))
        logits = network(inputs + noise)[..., 0] + torch.from_numpy(log_weights)
        return torch.nn.functional.cross_entropy(logits, targets)

    layers = fit_layers((len(mean), 64, 32), loss, steps, learning_rate=4e-3, weight_decay=0.3)
    return {f"candidates.{name}": tensor for name, tensor in {"mean": mean, "spread": spread, **layers}.items()}
