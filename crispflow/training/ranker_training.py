"""Training a proposal preset: its list lengths, then its ranker."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from crispflow.datasets import voc
from crispflow.edges.sources import open_detector
from crispflow.eval.proposal_scores import true_objects
from crispflow.io.weights import Weights
from crispflow.pipelines.proposals import Dinov2Embedder, Diversifier, LearnedRanker, ProposalPipeline, Scene
from crispflow.pipelines.proposals.bitsets import as_proposals
from crispflow.pipelines.proposals.features import Features
from crispflow.pipelines.proposals.models import ARCHITECTURE
from crispflow.pipelines.proposals.ranking import predict
from crispflow.pipelines.proposals.tuples import distinct_tuples, tuple_lists
from crispflow.pipelines.runner import StageRunner
from crispflow.pipelines.scales import edges_at_scales
from crispflow.training.list_lengths import MAX_LENGTHS, overlaps_by_length, pareto_lengths
from crispflow.training.processes import World
from crispflow.training.ranker_fitting import fit_ranker
from crispflow.training.recipes import Recipe, Source
from crispflow.training.reporting import Report, map_with_progress
from crispflow.types import InputError, naming, require_same_size
from crispflow.types.errors import require_positive

# The ranker learns this power of the IoU, since a close fit is worth more than many loose ones.
_POWER = 7
# Examples from a photograph in a round. They are chosen blind to the truth, which keeps scores calibrated.
_SINGLES, _RANDOM, _FAVOURED = 600, 300, 500


@dataclass(frozen=True, kw_only=True)
class RankerRecipe(Recipe):
    """Everything that `crispflow train` needs to make the weights of a proposal preset.

    Attributes:
        voc: a data set in the layout of PASCAL VOC, with instance masks; ``split`` is its part to learn from.
        detectors: names or weights files. Each sees every photograph, every second one mirrored. They should
            not have been trained on these photographs, or their edges are better than users' will be.
        preset: the pipeline whose hierarchies the ranker is for.
        budget: the lists' total length.
        rounds: each further round also learns from what the last round's ranker found and favoured.
        steps: of the optimiser, in each round.
    """

    voc: Path
    split: str = "train"
    detectors: tuple[Source, ...] = (Source("ced"),)
    preset: str = "mcg"
    budget: int = 12000
    rounds: int = 2
    steps: int = 4000

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "budget", "rounds", "steps")
        if not self.detectors:
            raise InputError("expected at least one detector")


@dataclass(frozen=True)
class Labelled:
    """A scene, and ``(S, 1 + O)``: each superpixel's pixels on the background and on each object."""

    scene: Scene
    pixels: np.ndarray

    def ious(self, sets: np.ndarray) -> np.ndarray:
        """``(O, N)`` for N bit sets."""
        inside = as_proposals(self.scene.superpixels, sets).sums(self.pixels)
        return (inside[:, 1:] / (inside.sum(axis=1, keepdims=True) + self.pixels[:, 1:].sum(axis=0) - inside[:, 1:])).T


def train_ranker(recipe: RankerRecipe, folder: Path, world: World, report: Report) -> Weights:
    """Train. Edges and hierarchies are cached, so a killed run soon catches up."""
    examples = list(labelled_scenes(recipe, recipe.cache or folder / "cache", world, report))
    if not examples:
        raise InputError(f"{recipe.voc}: no objects to learn from")
    architecture = {**ARCHITECTURE, "embedding": examples[0].scene.embedding is not None}
    return Weights(architecture, learn(recipe, examples, report), {**asdict(recipe.card), "recipe": recipe.settings})


def labelled_scenes(recipe: RankerRecipe, cache: Path, world: World, report: Report) -> Iterator[Labelled]:
    """Each detector's view of each photograph that has objects."""
    items, device, precision = voc(recipe.voc, recipe.split), str(world.placement.device), world.placement.precision
    pipeline, run = ProposalPipeline.from_preset(recipe.preset, None), StageRunner(cache)
    if pipeline.embed:
        pipeline = replace(pipeline, embed=Dinov2Embedder(device, precision))
    for number, source in enumerate(recipe.detectors):
        detector = open_detector(source, device=device, precision=precision)
        for done, item in enumerate(items, 1):
            with naming(item.class_path):
                image, (objects, classes) = recipe.image(item), true_objects(item.annotation())
                require_same_size("the truth", objects.shape, "its image", image.shape)
            if number % 2:
                image, objects = image[:, ::-1].copy(), objects[:, ::-1]
            if len(classes):
                scene = pipeline.scene(run, image, edges_at_scales(run, detector, image, pipeline.scales))
                pixels = np.zeros((scene.trees[0].leaves, len(classes) + 2))
                np.add.at(pixels, (scene.superpixels, objects + 2), 1)
                yield Labelled(scene, pixels[:, 1:])
            report(done, len(items), "hierarchies")


def learn(recipe: RankerRecipe, examples: Sequence[Labelled], report: Report) -> dict[str, np.ndarray]:
    """The tensors of a weights file."""

    def list_overlaps(example: Labelled) -> np.ndarray:
        lists = tuple_lists(example.scene, MAX_LENGTHS[None])
        return np.stack([overlaps_by_length(example.ious(sets)) for sets in lists])

    overlaps = np.concatenate(map_with_progress(list_overlaps, examples, report, "list lengths"), axis=1)
    lengths = pareto_lengths(overlaps, recipe.budget).reshape(-1, len(MAX_LENGTHS))
    rng, samples = np.random.default_rng(recipe.seed), []
    tensors: dict[str, np.ndarray] = {}

    def sample(example: Labelled) -> tuple[np.ndarray, np.ndarray]:
        scene, features = example.scene, Features(example.scene)
        sets = distinct_tuples(scene, lengths)
        if tensors:
            sets, scores = LearnedRanker().search(scene, sets, lambda block: predict(tensors, features(block)))
            chosen = sets[Diversifier(_FAVOURED).choose(sets, scores, scene.graph.areas)[0]]
        else:
            chosen = distinct_tuples(scene, np.array([[_SINGLES // len(scene.trees), 0, 0, 0]]))
        chosen = np.vstack([chosen, sets[rng.choice(len(sets), _RANDOM)]])
        return features(chosen), example.ious(chosen).max(axis=0) ** _POWER

    for turn in range(recipe.rounds):
        samples += map_with_progress(sample, examples, report, f"candidates, round {turn + 1}")
        inputs, targets = map(np.concatenate, zip(*samples, strict=True))
        tensors = fit_ranker(inputs, targets, recipe.steps, recipe.seed)
    return {"lengths": lengths.astype(np.int32), **tensors}
