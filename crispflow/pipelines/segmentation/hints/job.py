"""The job of cutting out the objects that clicks, scribbles or boxes mean."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from crispflow.pipelines.runner import converted
from crispflow.pipelines.segmentation.hints.hints import Hints
from crispflow.pipelines.segmentation.hints.prediction import Picker, Prediction, Predictor, as_prediction
from crispflow.pipelines.segmentation.hints.session import Session
from crispflow.pipelines.segmentation.working_image import Source, WorkingImage
from crispflow.types import EdgeMap, InputError, Proposals, as_array, require_same_size
from crispflow.types.edge_map import checked_already

# Is called as ``propose(image, edges=)``.
Proposer = Callable[..., Any]


@dataclass(frozen=True)
class HintJob:
    """Lets the stage ``pick`` choose among the candidates of the stage ``propose``."""

    propose: Proposer
    pick: Picker

    def session(self, source: Source) -> Session:
        """With the edges found. The rest waits for its first use, since a small box needs none of it."""
        work = source.at_working_size()
        predictor = cache(partial(self._predictor, work))
        return Session(
            work.size, work.edges, predictor, lambda window: self.session(source.cropped(window)), work.run.timings
        )

    def _predictor(self, work: WorkingImage) -> Predictor:
        image, strength = work.size.image, work.normalised(self.pick)
        candidates = partial(self._candidates, work)
        if prepare := getattr(self.pick, "prepare", None):
            return work.run.timed_alone("prepare", lambda: prepare(image, strength, candidates))
        proposals = candidates()

        def predict(hints: Hints, start: np.ndarray | None) -> Prediction:
            answer = self.pick(proposals, strength, replace(hints, image=image, start=start))
            if start is not None and not isinstance(answer, Prediction):
                raise InputError("this stage 'pick' cannot start from a mask; the default and sam2 can")
            return converted("pick", partial(as_prediction, shape=strength.shape), answer)

        return predict

    def _candidates(self, work: WorkingImage) -> Proposals:
        strength = work.normalised(self.propose)
        to_candidates = partial(_as_candidates, shape=strength.shape)
        inputs = work.size.image, checked_already(strength)
        candidates = work.run.checked("propose", _WithEdges(self.propose), *inputs, convert=to_candidates)
        if work.size.is_shrunken:
            # The size keeps the enlargement, which each click would otherwise wait for.
            work.run("enlarge", work.size.full_labels, candidates.superpixels, work.edges)
        return candidates


@dataclass(frozen=True)
class _WithEdges:
    """The stage ``propose`` as the runner calls it. A cache's key looks into it, so it is kept if the stage may be."""

    propose: Proposer

    cacheable = True

    def __call__(self, image: np.ndarray, edges: EdgeMap) -> Any:
        return self.propose(image, edges=edges)


def _as_candidates(output: Any, shape: tuple[int, ...]) -> Proposals:
    """From a result with ``candidates``, from `Proposals`, or from ``(N, H, W)`` masks."""
    found = getattr(output, "candidates", output)
    if not isinstance(found, Proposals):
        found = Proposals.from_masks(as_array(found, "Proposals, or (N, H, W) masks,"))
    require_same_size("each proposal", found.superpixels.shape, "the image", shape)
    if len(found) == 0:
        raise InputError("expected candidates to pick from, got none")
    return found
