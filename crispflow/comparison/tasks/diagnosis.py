"""Why a detector wins or loses: the gaps, clutter, width and offset of its lines."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from crispflow.comparison.items import Item
from crispflow.comparison.task import Metric, Sums, Task
from crispflow.eval.diagnosis_scores import Record, correlation_peaks, diagnosis_record
from crispflow.types import EdgeMap

# Annotators' lines are themselves a fraction of a pixel off: BSDS500's by a third on each axis.
_NOTABLE_OFFSET, _CENTRED_SPREAD = 0.9, 0.3
_CENTRED = (
    "A filter that is centred on pixels does that, since a map's value belongs to its pixel's lower right corner. "
    "If yours is one, average each 2x2 block into its upper left pixel."
)


def _offset_length(totals: np.ndarray) -> np.ndarray:
    return np.linalg.norm(correlation_peaks(totals), axis=-1)


@dataclass(frozen=True)
class Diagnosis(Task):
    """The figures of `crispflow.eval.diagnose`."""

    name = "diagnosis"
    needs = ("boundaries",)
    method = "the share of true outline left open, the share of edge mass far from any, and the lines' width and offset"
    metrics: ClassVar = {
        "gaps": Metric("Gaps", higher_is_better=False),
        "clutter": Metric("Clutter", higher_is_better=False),
        "width": Metric("Width, px", higher_is_better=False),
        "offset": Metric("Offset, px", higher_is_better=False, pool=_offset_length),
    }

    cacheable = thread_safe = True

    def run(self, item: Item, edges: EdgeMap) -> Record:
        return diagnosis_record(edges, item["boundaries"])

    def true_boundaries(self, item: Item, frame: int) -> np.ndarray:
        return np.mean(item["boundaries"], axis=0)

    def curves(self, records: Sequence[Sums]) -> dict[str, Any]:
        return {"offset": correlation_peaks(np.sum([record["offset"][""] for record in records], axis=0)).tolist()}


def shift_cautions(sections: Sequence[dict[str, Any]]) -> Iterator[str]:
    """A sentence for each detector whose maps are shifted, by the first table of the diagnosis."""
    for row in next((each["rows"] for each in sections if each["task"] == Diagnosis.name), ()):
        if (row["figures"]["offset"]["value"] or 0) >= _NOTABLE_OFFSET:
            dx, dy = row["offset"]
            # A filter that is centred on pixels lies half a pixel from their corners.
            is_centred = max(abs(dx - 0.5), abs(dy - 0.5)) < _CENTRED_SPREAD
            yield (
                f"The maps of {row['detector']} are shifted: they lie {abs(dx):.1f} px {'right' if dx > 0 else 'left'} "
                f"of the true outlines and {abs(dy):.1f} px {'below' if dy > 0 else 'above'} them. "
            ) + (_CENTRED if is_centred else "A wrong resize or crop does that, and it costs accuracy in every task.")
