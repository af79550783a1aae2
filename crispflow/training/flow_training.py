"""Training the flow pipeline's networks on rendered pairs: the matches' confidence, then the choice of motion."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import cv2
import numpy as np

from crispflow.datasets import bsds, voc
from crispflow.edges.sources import open_detector
from crispflow.io.images import list_images, read_image
from crispflow.io.weights import Weights
from crispflow.ops.resizing import shrink
from crispflow.pipelines.flow import FlowPipeline, PatchMatcher
from crispflow.pipelines.flow.estimation import Estimator
from crispflow.pipelines.flow.match.matching import with_scores
from crispflow.pipelines.flow.models import ARCHITECTURE
from crispflow.pipelines.flow.select.selection_features import Appearance
from crispflow.pipelines.perceptron import Perceptron
from crispflow.pipelines.runner import StageRunner
from crispflow.training.engine.processes import World
from crispflow.training.engine.reporting import Report, map_with_progress
from crispflow.training.examples.flow_examples import Found, candidate_examples, match_examples
from crispflow.training.fitting.perceptron_fitting import fit_perceptron
from crispflow.training.model_labels import ModelLabeller, require_labeller
from crispflow.training.recipes import Recipe, Source
from crispflow.training.rendering.rendered_pairs import render_pair
from crispflow.training.rendering.surface_textures import Photograph
from crispflow.types import InputError, IntensityRange
from crispflow.types.errors import require_positive
from crispflow.types.intensities import as_intensity_range
from crispflow.types.labels import VOID

# Pairs take these in turn, so that one set of weights serves both.
_PRESETS = ("default", "default", "default", "default", "fast")
_CONFIDENCE_WIDTHS, _SELECTION_WIDTHS = (48, 32), (48, 24)
_LEAST_TEXTURE_SIDE, _TEXTURE_SIDE, _LEAST_OBJECT_AREA = 440, 640, 1000


@dataclass(frozen=True, kw_only=True)
class FlowRecipe(Recipe):
    """Everything that `crispflow train` needs to make the flow pipeline's weights. No true flow is read.

    Attributes:
        bsds: its train split lends textures to the rendered scenes.
        voc: its train split lends textures and the shapes of objects.
        images: so does a folder of your own photographs.
        labeller: ``sam2`` finds the objects in those, which then lend their shapes.
        limit: take only the first so many of those.
        detectors: names or weights files, which the pairs take in turn.
        pairs: how many are rendered. Each takes about a CPU second and 4 MB.
        steps: of the optimiser, for each network.
    """

    bsds: Path | None = None
    voc: Path | None = None
    images: Path | None = None
    labeller: str | None = None
    limit: int | None = None
    detectors: tuple[Source, ...] = (Source("ced"),)
    pairs: int = 600
    steps: int = 20000

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "pairs", "steps", *(() if self.limit is None else ("limit",)))
        require_labeller(self.labeller, self.images)
        if not (self.detectors and (self.bsds or self.voc or self.images)):
            raise InputError("expected at least one detector, and one of the keys bsds, voc and images")

    def textures(self, cache: Path, world: World, report: Report) -> list[Photograph]:
        """The photographs that the scenes are made of."""
        labeller = ModelLabeller(cache, world.placement, report) if self.labeller else None
        files = list_images(self.images, recursive=True)[: self.limit] if self.images else []
        return photographs(self.bsds, self.voc, files, as_intensity_range(self.intensity_range), labeller)


@dataclass(frozen=True, eq=False)
class _Pair:
    number: int
    truth: np.ndarray
    found: Found
    estimator: Estimator


def train_flow(recipe: FlowRecipe, folder: Path, world: World, report: Report) -> Weights:
    """Train. The edges are cached; a killed run renders its pairs again."""
    pairs = _rendered_pairs(recipe, recipe.cache or folder / "cache", world, report)
    rng = np.random.default_rng(recipe.seed)
    examples = np.vstack([match_examples(pair.found, pair.truth, rng) for pair in pairs])
    tensors = fit_perceptron("confidence", examples, _CONFIDENCE_WIDTHS, recipe.steps, recipe.seed)
    confidence = Perceptron.of(tensors, "confidence")

    def fit_selection(chosen: Sequence[_Pair], steps: tuple[int, ...], selector: Perceptron | None) -> Perceptron:
        def examples_of(pair: _Pair) -> list[np.ndarray]:
            matches = with_scores(pair.found.matches, confidence(pair.found.features.astype(np.float32)))
            flow, _ = pair.estimator.interpolated(pair.estimator.pruned(matches))
            appearance = Appearance.of(*pair.estimator.frames, pair.estimator.cost, matches)
            own_rng = np.random.default_rng([recipe.seed, pair.number, len(steps)])
            return candidate_examples(appearance, flow, pair.truth, steps, selector, own_rng)

        rows = [part for parts in map_with_progress(examples_of, chosen, report, "candidates") for part in parts]
        length = recipe.steps if selector else max(1, recipe.steps // 4)
        tensors.update(fit_perceptron("selection", np.vstack(rows), _SELECTION_WIDTHS, length, recipe.seed))
        return Perceptron.of(tensors, "selection")

    # Later rounds meet the flow that earlier ones leave, so a first network plays them for the second.
    fit_selection(pairs, (4, 4, 2, 1), fit_selection(pairs[::4], (4, 1), None))
    return Weights(ARCHITECTURE | {"scaling": "height"}, tensors, {**asdict(recipe.card), "recipe": recipe.settings})


def _rendered_pairs(recipe: FlowRecipe, cache: Path, world: World, report: Report) -> list[_Pair]:
    run, textures = StageRunner(cache), recipe.textures(cache, world, report)
    detectors = [open_detector(source, device=str(world.placement.device)) for source in recipe.detectors]

    def render(number: int) -> _Pair | None:
        first, second, truth = render_pair(textures, np.random.default_rng([recipe.seed, number]))
        pipeline = FlowPipeline.from_preset(_PRESETS[number % len(_PRESETS)], None, select=None)
        detector = detectors[number % len(detectors)]
        assert isinstance(pipeline.match, PatchMatcher)
        found = Found.of(pipeline.match.for_clip().evidence(first, second))
        estimator = Estimator(pipeline, StageRunner(), (first, second), run.edges(detector, first))
        return None if found is None else _Pair(number, truth, found, estimator)

    return [pair for pair in map_with_progress(render, range(recipe.pairs), report, "pairs") if pair is not None]


def photographs(
    bsds_folder: Path | None,
    voc_folder: Path | None,
    files: Sequence[Path] = (),
    intensity_range: IntensityRange = None,
    labeller: ModelLabeller | None = None,
) -> list[Photograph]:
    """The training photographs of those that are given; each with its largest object, if any are known."""
    found = [Photograph(item.image()) for item in bsds(bsds_folder, "train")] if bsds_folder else []
    for item in voc(voc_folder, "train") if voc_folder else ():
        found.append(Photograph(item.image(), _largest_object(item.annotation().instances)))
    own = [shrink(read_image(file, intensity_range=intensity_range), _TEXTURE_SIDE) for file in files]
    shapes = [_largest_object(objects + 1) for objects in labeller.objects(own)] if labeller else [None] * len(own)
    return found + list(map(_large_enough, own, shapes))


def _large_enough(image: np.ndarray, mask: np.ndarray | None) -> Photograph:
    """A thumbnail would be mirrored again and again across a surface, and is sharper than any camera's frame."""
    zoom = _LEAST_TEXTURE_SIDE / max(image.shape[:2])
    if zoom <= 1:
        return Photograph(image, mask)
    image = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
    return Photograph(image, None if mask is None else cv2.resize(mask.astype(np.float32), image.shape[1::-1]) > 0.5)


def _largest_object(instances: np.ndarray | None) -> np.ndarray | None:
    if instances is None:
        return None
    areas = np.bincount(instances.ravel(), minlength=VOID)[1:VOID]
    return np.equal(instances, 1 + areas.argmax()) if areas.max() > _LEAST_OBJECT_AREA else None
