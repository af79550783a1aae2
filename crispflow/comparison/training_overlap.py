"""Whether a detector has seen the items that it is scored on."""

from collections.abc import Iterator, Sequence
from typing import Any

from crispflow.comparison.detectors import CONTROLS, EdgeSource
from crispflow.comparison.items import Dataset
from crispflow.edges.registry import DETECTORS, weights_file
from crispflow.edges.size_limit import SizeLimited
from crispflow.io.weights import read_weights

_OWN = "your own folders"


def training_cautions(sources: Sequence[EdgeSource], datasets: Sequence[Dataset]) -> Iterator[str]:
    """A sentence for each detector that was, or may have been, trained on a data set of the comparison."""
    untrained = [entry.source for entry in DETECTORS.values()]
    for source in (each for each in sources if each.name not in CONTROLS):
        detector = source.detector.detector if isinstance(source.detector, SizeLimited) else source.detector
        parts = getattr(detector, "parts", [detector])
        learned = [part for part in parts if part is None or part not in untrained]
        if not all(hasattr(part, "card") for part in learned):
            yield f"What {source.name} was trained on is not known. If it saw these items, its scores are too good."
            continue
        seen = {name for part in learned for name in _training_sets(part.card)}
        for dataset in datasets:
            shares_photographs = dataset.name.startswith("sbd-") and "voc-train" in seen
            if dataset.name in seen:
                yield f"{source.name} was trained on the items of {dataset.name}, so its scores there are too good."
            elif shares_photographs or (not dataset.split and _OWN in seen):
                yield f"{source.name} may have been trained on some of the photographs of {dataset.name}."


def _training_sets(card: dict[str, Any], is_nested: bool = False) -> set[str]:
    """The data sets in a model's recipe, and in those of the bundled models that were its teacher or its start."""
    recipe = card.get("recipe", {})
    data, network = recipe.get("data", {}), recipe.get("network", {})
    seen = {f"bsds-{split}" for split in data.get("splits", ()) if data.get("bsds")}
    for layout in (layout for layout in ("voc", "sbd") if data.get(layout)):
        split = data.get("split", "train")
        seen |= {f"{layout}-{part}" for part in ("train", "val", "trainval") if part in split or split in part}
    line_detector = network.get("lines") if network.get("kind") == "guided-casenet" else None
    for name in (recipe.get("teacher", {}).get("weights"), network.get("start"), line_detector):
        if name in DETECTORS and name != "none" and not (is_nested and name == card.get("name")):
            seen |= _training_sets(read_weights(weights_file(name)).card, True)
    return seen | ({_OWN} if data.get("images") or data.get("coco") else set())
