"""An ensemble of matchers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from crispflow.pipelines.flow.outputs import as_found_matches
from crispflow.types import InputError, Matches, as_image


@dataclass(frozen=True)
class MatcherEnsemble:
    """Several matchers. A pipeline takes the median of the flows from each one; a direct call gives all matches."""

    matchers: tuple[Callable[[np.ndarray, np.ndarray], Matches], ...]

    cacheable = thread_safe = True

    def __post_init__(self) -> None:
        if not (self.matchers and all(map(callable, self.matchers))):
            raise InputError(f"expected one or more matchers, got {self.matchers!r}")

    def __call__(self, first: Any, second: Any) -> Matches:
        first, second = as_image(first), as_image(second)
        return joined([as_found_matches(match(first, second), first.shape) for match in self.matchers])


def joined(parts: Sequence[Matches]) -> Matches:
    """Concatenate matches. The result has scores if every non-empty part has them."""
    if len(parts) == 1:
        return parts[0]
    scores = [part.scores for part in parts if part.scores is not None]
    source, target = np.vstack([part.source for part in parts]), np.vstack([part.target for part in parts])
    is_scored = bool(scores) and sum(map(len, scores)) == len(source)
    return Matches(source, target, np.concatenate(scores) if is_scored else None)
