"""Whether a detector has seen the items that it is scored on."""

from collections.abc import Iterator, Sequence
from typing import Any

from crispflow.comparison.cases import Case
from crispflow.comparison.contenders import Contender
from crispflow.edges.registry import DETECTORS, weights_file
from crispflow.edges.size_limit import SizeLimited
from crispflow.io.weights import read_weights

_OWN = "your own folders"


def cautions(contenders: Sequence[Contender], cases: Sequence[Case]) -> Iterator[str]:
    """A sentence for each detector that was, or may have been, trained on a data set of the comparison."""
    splits = {case.dataset: case.split for case in cases}
    untrained = [entry.source for entry in DETECTORS.values()]
    for contender in (each for each in contenders if each.source is not None):
        source = contender.source.detector if isinstance(contender.source, SizeLimited) else contender.source
        parts = [part for part in getattr(source, "parts", [source]) if part not in untrained]
        if not all(hasattr(part, "card") for part in parts):
            yield f"What {contender.name} was trained on is not known. If it saw these items, its scores are too good."
            continue
        seen = {name for part in parts for name in _training_sets(part.card)}
        for dataset, split in splits.items():
            if dataset in seen:
                yield f"{contender.name} was trained on the items of {dataset}, so its scores there are too good."
            elif (dataset.startswith("sbd-") and "voc-train" in seen) or (not split and _OWN in seen):
                yield f"{contender.name} may have been trained on some of the photographs of {dataset}."
    if any("proposals" in case.tasks and case.dataset.startswith("voc-train") for case in cases):
        yield "The proposals' ranker was trained on VOC2007 train, so all proposal scores there are too good."


def _training_sets(card: dict[str, Any], is_nested: bool = False) -> set[str]:
    """By its recipe, and by those of the bundled models that taught it or lent it layers."""
    recipe = card.get("recipe", {})
    data, network = recipe.get("data", {}), recipe.get("network", {})
    seen = {f"bsds-{split}" for split in data.get("splits", ()) if data.get("bsds")}
    for layout in (layout for layout in ("voc", "sbd") if data.get(layout)):
        split = data.get("split", "train")
        seen |= {f"{layout}-{part}" for part in ("train", "val", "trainval") if part in split or split in part}
    lender = network.get("lines") if network.get("kind") == "guided-casenet" else None
    for name in (recipe.get("teacher", {}).get("weights"), network.get("start"), lender):
        if name in DETECTORS and name != "none" and not (is_nested and name == card.get("name")):
            seen |= _training_sets(read_weights(weights_file(name)).card, True)
    return seen | ({_OWN} if data.get("images") else set())
