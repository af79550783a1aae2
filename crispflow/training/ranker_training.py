"""Training a proposal preset: its list lengths, then its ranker."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from crispflow.edges.sources import open_detector
from crispflow.io.weights import Weights
from crispflow.pipelines.proposals import Diversifier, LearnedRanker, ProposalPipeline, Scene
from crispflow.pipelines.proposals.bitsets import as_proposals
from crispflow.pipelines.proposals.descriptors import describe_superpixels, principal_axes
from crispflow.pipelines.proposals.features import Features
from crispflow.pipelines.proposals.models import ARCHITECTURE
from crispflow.pipelines.proposals.ranking import BOX_PREFIX, FEATURE_LIMIT, predict
from crispflow.pipelines.proposals.tuples import distinct_tuples, tuple_lists
from crispflow.pipelines.runner import StageRunner, ready
from crispflow.pipelines.scales import edges_at_scales
from crispflow.training.engine.processes import World
from crispflow.training.engine.reporting import Report, map_with_progress
from crispflow.training.fitting.list_lengths import MAX_LENGTHS, overlaps_by_length, pareto_lengths
from crispflow.training.fitting.perceptron_fitting import Fitting, fit_logistic
from crispflow.training.model_labels import ModelLabeller
from crispflow.training.object_data import ObjectsRecipe
from crispflow.types.errors import require_positive
from crispflow.types.proposals import box_ious, label_boxes

# The ranker learns this power of the IoU, since a close fit is worth more than many loose ones.
_POWER = 7
# Examples from a photograph in a round. They are chosen blind to the truth, which keeps scores calibrated.
_SINGLES, _RANDOM, _FAVOURED = 600, 400, 700
# Principal components of the backbone's descriptors.
_COMPONENTS = 32
_WIDTHS = (96, 48)
# A few hundred objects are soon learned by heart, hence the strong noise and decay.
_FITTING = Fitting(batch=512, noise=0.25, learning_rate=3e-3, weight_decay=0.3, limit=FEATURE_LIMIT, least_spread=1e-3)


@dataclass(frozen=True, kw_only=True)
class RankerRecipe(ObjectsRecipe):
    """Everything that `crispflow train` needs to make the weights of a proposal preset.

    Attributes:
        preset: the pipeline whose hierarchies the ranker is for.
        budget: the lists' total length.
        rounds: each further round also learns from what the last round's ranker found and favoured.
        steps: of the optimiser, in each round.
    """

    grids: tuple[int, ...] = (1, 1, 2, 3)
    preset: str = "mcg"
    budget: int = 12000
    rounds: int = 2
    steps: int = 4000

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "budget", "rounds", "steps")

    @property
    def backbone(self) -> str | None:
        """The frozen network that the preset's ranker reads."""
        return {"scg": None, "accurate": "dinov2"}.get(self.preset, self.encoder)


@dataclass(frozen=True)
class Labelled:
    """A scene and its ground truth.

    Attributes:
        pixels: ``(S, 1 + O)``, each superpixel's pixels on the background and on each object.
        boxes: ``(O, 4)``, the objects' bounding boxes.
        descriptors: None, or the backbone's ``(S, D)``.
    """

    scene: Scene
    pixels: np.ndarray
    boxes: np.ndarray
    descriptors: np.ndarray | None

    def ious(self, sets: np.ndarray) -> np.ndarray:
        """``(O, N)`` for N bit sets."""
        inside = as_proposals(self.scene.superpixels, sets).sums(self.pixels)
        return (inside[:, 1:] / (inside.sum(axis=1, keepdims=True) + self.pixels[:, 1:].sum(axis=0) - inside[:, 1:])).T


def train_ranker(recipe: RankerRecipe, folder: Path, world: World, report: Report) -> Weights:
    """Train. Edges and hierarchies are cached, so a killed run soon catches up."""
    examples = labelled_scenes(recipe, recipe.cache or folder / "cache", world, report)
    has_embedding = examples[0].scene.embedding is not None
    architecture = {**ARCHITECTURE, "embedding": has_embedding, "backbone": recipe.backbone, "scaling": recipe.scaling}
    return Weights(architecture, learn(recipe, examples, report), {**asdict(recipe.card), "recipe": recipe.settings})


def labelled_scenes(recipe: RankerRecipe, cache: Path, world: World, report: Report) -> list[Labelled]:
    """The photographs and mosaics that have objects, each with one detector's edges."""
    device, precision = str(world.placement.device), world.placement.precision
    pipeline = ProposalPipeline.from_preset(recipe.preset, None, device=device, precision=precision)
    pipeline, run = ready(pipeline, optional=("embed",)), StageRunner(cache)
    detectors = [open_detector(source, device=device, precision=precision) for source in recipe.detectors or ()]
    pictures = recipe.pictures(ModelLabeller(cache, world.placement, report), np.random.default_rng(recipe.seed))
    backbone = recipe.backbone

    def labelled(number: int) -> Labelled:
        (image, objects), detector = pictures[number], detectors[number % len(detectors)]
        scene = pipeline.scene(run, image, edges_at_scales(run, detector, image, pipeline.scales), recipe.scaling)
        count = int(objects.max()) + 1
        pixels = np.zeros((scene.trees[0].leaves, count + 2))
        np.add.at(pixels, (scene.superpixels, objects + 2), 1)
        descriptors = describe_superpixels(backbone, image, scene.superpixels, device, precision) if backbone else None
        return Labelled(scene, pixels[:, 1:], label_boxes(objects.clip(-1), count), descriptors)

    return map_with_progress(labelled, range(len(pictures)), report, "hierarchies")


def learn(recipe: RankerRecipe, examples: Sequence[Labelled], report: Report) -> dict[str, np.ndarray]:
    """The tensors of a weights file."""

    def list_overlaps(example: Labelled) -> np.ndarray:
        lists = tuple_lists(example.scene, MAX_LENGTHS[None])
        return np.stack([overlaps_by_length(example.ious(sets)) for sets in lists])

    overlaps = np.concatenate(map_with_progress(list_overlaps, examples, report, "list lengths"), axis=1)
    lengths = pareto_lengths(overlaps, recipe.budget).reshape(-1, len(MAX_LENGTHS))
    rng = np.random.default_rng(recipe.seed)
    tensors: dict[str, np.ndarray] = {"lengths": lengths.astype(np.int32)}
    samples: list[tuple[np.ndarray, ...]] = []
    if described := [example.descriptors for example in examples if example.descriptors is not None]:
        tensors["basis"] = principal_axes(described, _COMPONENTS)

    def sample(example: Labelled) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Candidates' features, and their best IoU as masks and as boxes."""
        scene, descriptors = example.scene, example.descriptors
        features = Features(scene, None if descriptors is None else descriptors @ tensors["basis"])
        sets = distinct_tuples(scene, lengths)
        if samples:
            sets, scores = LearnedRanker().search(scene, sets, lambda block: predict(tensors, features(block)))
            chosen = sets[Diversifier(_FAVOURED).choose(sets, scores, scene.graph.areas)[0]]
        else:
            chosen = distinct_tuples(scene, np.array([[_SINGLES // len(scene.trees), 0, 0, 0]]))
        chosen = np.vstack([chosen, sets[rng.choice(len(sets), _RANDOM)]])
        rows, boxes = features.with_boxes(chosen)
        return rows, example.ious(chosen).max(axis=0), np.max([box_ious(boxes, box) for box in example.boxes], axis=0)

    for turn in range(recipe.rounds):
        samples += map_with_progress(sample, examples, report, f"candidates, round {turn + 1}")
        inputs, mask_overlaps, box_overlaps = map(np.concatenate, zip(*samples, strict=True))
        tensors |= _fit(inputs, mask_overlaps, recipe.steps, recipe.seed)
    for_boxes = _fit(inputs, box_overlaps, recipe.steps, recipe.seed + 1)
    return tensors | {BOX_PREFIX + name: tensor for name, tensor in for_boxes.items()}


def _fit(features: np.ndarray, ious: np.ndarray, steps: int, seed: int) -> dict[str, np.ndarray]:
    examples = np.concatenate([features, np.c_[ious**_POWER, np.ones(len(ious))]], axis=1, dtype=np.float32)
    return fit_logistic(examples, _WIDTHS, steps, seed, _FITTING)
