"""The files of another network's results, whose meaning is decided once for the run."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from crispflow.io.files import PathLike
from crispflow.io.label_files import LabelFiles
from crispflow.io.labels import VOC_PALETTE, mask_suffixes
from crispflow.io.pairing import partners
from crispflow.pipelines.segmentation.coarse_values import (
    are_logits,
    are_soft,
    as_coarse_array,
    as_instance_array,
    holds_scores,
)
from crispflow.runs.jobs import Job
from crispflow.types import InputError, naming
from crispflow.types.label_coding import LabelCoding, Void


class CoarseFiles:
    """Each job's ``coarse`` result, or its ``instances``. The other arguments are those of `segment`.

    Attributes:
        files: by the job's name.
        coding: that of the refined labels, which keep the input's numbers.
    """

    def __init__(
        self,
        path: PathLike,
        jobs: Sequence[Job],
        keyword: str,
        soft: bool | None,
        logits: bool | None,
        void: Void,
        colours: PathLike | None,
    ) -> None:
        are_classes = keyword == "coarse"
        suffixes = mask_suffixes(Path(path)) if are_classes else (".npy",)
        self.files, self._keyword = partners(path, [job.name for job in jobs], suffixes), keyword
        files = LabelFiles.of(self.files.values(), "regions", colours, [job.image for job in jobs])
        self._read, self._as_array = files.read, as_coarse_array if are_classes else as_instance_array
        if not soft:
            files.require_jpeg_masks()
        with naming(path):
            self._logits = are_logits(self._arrays(), are_classes) if logits is None else logits
            soft = files.stated_soft if soft is None else soft
            self._soft = are_soft(self._arrays()) if soft is None else soft
        are_labels = not (self._soft or logits) and any(map(_is_label_image, self._arrays()))
        self.coding = files.coding(void, soft=False) if are_labels else LabelCoding(None)

    def read(self, job: Job) -> tuple[dict[str, Any], np.ndarray | None]:
        """The keywords of the pipeline's call, and the colours for its labels."""
        values, palette = self._read.load(self.files[job.name], job.image)
        with naming(self.files[job.name]):
            values = self._as_array(values)
        # Logits beside a picture of labels say nothing of the picture.
        logits = self._logits if values.dtype.kind in "fi" else None
        keeps_numbers = _is_label_image(values) and not self._soft and logits is None
        return {self._keyword: values, "soft": self._soft, "logits": logits}, palette if keeps_numbers else VOC_PALETTE

    def _arrays(self) -> Iterator[np.ndarray]:
        for path in self.files.values():
            # One that cannot be read is reported when its turn comes.
            with suppress(InputError):
                yield self._as_array(self._read.load(path)[0])


def _is_label_image(values: np.ndarray) -> bool:
    return values.ndim == 2 and not holds_scores(values)
