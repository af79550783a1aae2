"""Pictures of the items on which the detectors differ most."""

import base64
import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image

from crispflow.comparison.detectors import CONTROLS, NO_EDGES, EdgeSource
from crispflow.comparison.items import Item
from crispflow.comparison.plugins import calling
from crispflow.comparison.pooling import Section
from crispflow.comparison.running import ItemEdges, task_key
from crispflow.comparison.task import Task
from crispflow.io.cache import Cache
from crispflow.types import InputError
from crispflow.types.images import as_picture

_ITEMS_PER_TASK, _LONGER_SIDE = 2, 420


@dataclass(frozen=True)
class Example:
    """An item, and the best and the worst detector on it, each with its edge scale and its figure."""

    task: Task
    item: Item
    shown: list[tuple[EdgeSource, float | None, float]]

    def draw(self) -> dict[str, Any]:
        """Its titles, and its pictures as data URIs; or else the ``error`` that the task raised."""
        task, item = self.task, replace(self.item)
        titles = {"task": task.name, "item": f"{item.dataset}: {item.name}"}
        try:
            key = task_key(task, item)
            given = Cache(item.cache).json(key and ["inputs", key], lambda: _input_pictures(task, item))
            rows = []
            for source, scale, figure in self.shown:
                edges = ItemEdges(source, item)
                pictures = edges.apply(_result_pictures, task, scale, edges.summary(task)["digest"])
                rows.append({"name": source.name, "figure": figure, "pictures": pictures})
        except InputError as error:
            return {**titles, "error": str(error)}
        metric = next(iter(task.metrics.values()))
        # One item's geometric mean is its plain figure.
        return {**titles, "metric": metric.title.removesuffix(", geometric mean"), "given": given, "rows": rows}


def examples(task: Task, section: Section, sources: Mapping[Item, Sequence[EdgeSource]]) -> Iterator[Example]:
    """The items on which detectors differ most in the headline metric. A single one is compared with no edges."""
    rows = [row for row in section["rows"] if row["detector"] not in CONTROLS]
    if len(rows) < 2:
        rows += [row for row in section["rows"] if row["detector"] == NO_EDGES]
    key, metric = next(iter(task.metrics.items()))
    values = np.array([row["per_item"][key] for row in rows], float)
    signed_values = (np.log(values) if metric.is_geometric else values) * (1 if metric.higher_is_better else -1)
    spreads = np.ptp(signed_values, axis=0)
    measured = [index for index in np.argsort(-spreads, kind="stable") if not np.isnan(spreads[index])]
    differing = [index for index in measured if spreads[index] > 0]

    items = {(item.dataset, item.name): item for item in sources}
    for index in differing[:_ITEMS_PER_TASK] or measured[:1]:
        item = items[section["items"][index]["dataset"], section["items"][index]["name"]]
        by_name = {source.name: source for source in sources[item]}
        ranking = np.argsort(-signed_values[:, index], kind="stable")
        shown = [
            (by_name[rows[row]["detector"]], rows[row]["per_item"]["edge_scale"][index], float(values[row, index]))
            for row in dict.fromkeys((ranking[0], ranking[-1]))
        ]
        yield Example(task, item, shown)


def _input_pictures(task: Task, item: Item) -> dict[str, str]:
    with calling(task):
        pictures = {"image": item.image, "ground truth": task.ground_truth_picture(item)}
        return {title: _data_uri(picture) for title, picture in pictures.items() if picture is not None}


def _result_pictures(task: Task, item: Item, edges: Any) -> dict[str, str]:
    first = edges[0] if task.every_frame else edges
    pictures = {"edges": 1 - first.strength, **task.pictures(item, edges)}
    return {str(title): _data_uri(picture) for title, picture in pictures.items()}


def _data_uri(pixels: Any) -> str:
    picture, encoded = Image.fromarray(as_picture(pixels)), io.BytesIO()
    picture.thumbnail((_LONGER_SIDE, _LONGER_SIDE))
    picture.save(encoded, "JPEG", quality=85)
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"
