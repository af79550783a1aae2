"""An ensemble of matchers."""

from dataclasses import dataclass
from operator import is_
from typing import Any

from crispflow.io.files import PathLike
from crispflow.pipelines.flow.outputs import Matcher, MatchSets, as_found_matches
from crispflow.pipelines.stage_weights import with_weights
from crispflow.types import InputError, as_image
from crispflow.types.stages import declares, load, placed


@dataclass(frozen=True)
class MatcherEnsemble:
    """Several matchers. It gives all their matches as `MatchSets`, so a pipeline takes the median of one flow each."""

    matchers: tuple[Matcher, ...]

    cacheable = True

    def __post_init__(self) -> None:
        if not (self.matchers and all(map(callable, self.matchers))):
            raise InputError(f"expected one or more matchers, got {self.matchers!r}")

    def __call__(self, first: Any, second: Any) -> MatchSets:
        first, second = as_image(first), as_image(second)
        return MatchSets([as_found_matches(match(first, second), first.shape) for match in self.matchers])

    @property
    def thread_safe(self) -> bool:
        return all(declares(match, "thread_safe") for match in self.matchers)

    def with_weights(self, weights: PathLike) -> "MatcherEnsemble":
        changed = tuple(with_weights(match, weights) for match in self.matchers)
        return self if all(map(is_, changed, self.matchers)) else MatcherEnsemble(changed)

    def placed(self, device: str, precision: str) -> "MatcherEnsemble":
        return MatcherEnsemble(tuple(placed(match, device, precision) for match in self.matchers))

    def load(self) -> None:
        for match in self.matchers:
            load(match)
