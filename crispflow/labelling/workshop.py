"""What each request of the page does, apart from HTTP."""

import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from crispflow.labelling.assistant import Assistant, read_for_display, thumbnail
from crispflow.labelling.mask_edits import split
from crispflow.labelling.row_masks import from_rows, to_rows
from crispflow.labelling.store import LabelStore
from crispflow.pipelines.segmentation import SegmentationPipeline
from crispflow.pipelines.tracking import TrackingPipeline
from crispflow.types import InputError, IntensityRange, naming
from crispflow.types.instances import Cutout

Json = dict[str, Any]
# The image on screen, the next, the last, and one that is being saved.
_IMAGES_KEPT = 4


class Workshop:
    """Images are known by their number, so that no request names a file. Each method's ``body`` is the request's."""

    def __init__(
        self,
        images: Sequence[Path],
        names: Sequence[str],
        store: LabelStore,
        pipeline: SegmentationPipeline,
        classes: Sequence[str],
        intensity_range: IntensityRange,
    ) -> None:
        self.images, self._names, self._store, self._pipeline = images, names, store, pipeline
        self._classes, self._range = classes, intensity_range
        self._assistants, self._lock = OrderedDict[int, Assistant](), threading.Lock()
        self._shapes: dict[int, tuple[int, int]] = {}
        self._ahead, self._shown = ThreadPoolExecutor(1), 0

    def close(self) -> None:
        """Drop the work that was waiting to be done ahead."""
        self._ahead.shutdown(wait=False, cancel_futures=True)

    def overview(self) -> Json:
        stored = self._store.overview(self.images)
        return stored | {"names": self._names, "classes": list(dict.fromkeys([*stored["classes"], *self._classes]))}

    def objects(self, number: int) -> Json:
        height, width = shape = self._shape(number)
        with naming(self._names[number]):
            return {"width": width, "height": height, "objects": self._store.objects(self.images[number], shape)}

    def picture(self, number: int) -> tuple[bytes, str]:
        return self._assistant(number).picture()

    def thumbnail(self, number: int) -> tuple[bytes, str]:
        return thumbnail(self.images[number], self._range), "image/jpeg"

    def edges(self, number: int) -> tuple[bytes, str]:
        return self._assistant(number).edges(), "image/png"

    def contours(self, number: int) -> tuple[bytes, str]:
        return self._assistant(number).contours(), "image/png"

    def prepare(self, number: int, body: Json) -> Json:
        """Answers once clicks are quick. The next image is then prepared ahead."""
        self._shown = number
        self._ahead.submit(self._prepare, number, number).result()
        if number + 1 < len(self.images):
            self._ahead.submit(self._prepare, number + 1, number)
        return {}

    def pick(self, number: int, body: Json) -> Json:
        found = self._assistant(number).picked(body["clicks"], body.get("box"), body.get("view"), body.get("choice", 0))
        return {"mask": to_rows(found)}

    def correct(self, number: int, body: Json) -> Json:
        found = self._assistant(number).corrected(self._mask(number, body), body["click"], body.get("view"))
        return {"mask": to_rows(found)}

    def snap(self, number: int, body: Json) -> Json:
        return {"mask": to_rows(self._assistant(number).snapped(self._mask(number, body)))}

    def region(self, number: int, body: Json) -> Json:
        return {"mask": to_rows(self._assistant(number).region(int(body["x"]), int(body["y"]), int(body["level"])))}

    def find(self, number: int, body: Json) -> Json:
        return {"objects": [{"mask": to_rows(mask), "class": name} for mask, name in self._assistant(number).found()]}

    def split(self, number: int, body: Json) -> Json:
        line = np.array(body["line"], float).reshape(-1, 2).clip(-(2**15), 2**20)
        return {"masks": list(map(to_rows, split(self._mask(number, body), line)))}

    def edit(self, number: int, body: Json) -> Json:
        return self._store.edit(self.images[number], self._shape(number), body["remove"], body["add"])

    def track(self, number: int, body: Json) -> Iterator[Json]:
        """The mask in each later frame of the same folder and size; with a ``step`` of -1, in each earlier one."""
        mask, shape = self._mask(number, body), self._shape(number)
        order = range(number, len(self.images)) if body["step"] > 0 else range(number, -1, -1)
        numbers = list(takewhile(lambda other: self.images[other].parent == self.images[number].parent, order))
        frames = takewhile(
            lambda frame: frame.shape[:2] == shape, (read_for_display(self.images[n], self._range) for n in numbers)
        )
        pipeline = self._pipeline
        tracker = TrackingPipeline(pipeline.detector, device=pipeline.device, precision=pipeline.precision)
        try:
            for other, labels in islice(zip(numbers, tracker.masks(frames, mask.drawn(shape)), strict=False), 1, None):
                self._shapes[other] = shape
                yield {"image": other, "mask": to_rows(Cutout.of(labels > 0))}
        except InputError as error:
            yield {"error": str(error)}

    def _prepare(self, number: int, shown: int) -> None:
        # Whoever leafs through the images leaves a queue of them behind.
        if shown == self._shown:
            assistant = self._assistant(number)
            _ = assistant.picture(), assistant.session

    def _mask(self, number: int, body: Json) -> Cutout:
        return from_rows(body["mask"], self._shape(number))

    def _shape(self, number: int) -> tuple[int, int]:
        if number not in self._shapes:
            self._shapes[number] = self._assistant(number).image.shape[:2]
        return self._shapes[number]

    def _assistant(self, number: int) -> Assistant:
        with self._lock:
            own = self._assistants.pop(number, None) or Assistant(self.images[number], self._pipeline, self._range)
            self._assistants[number] = own
            if len(self._assistants) > _IMAGES_KEPT:
                self._assistants.popitem(last=False)
            return own
