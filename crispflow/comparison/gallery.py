"""Pictures of the items on which the detectors differ most."""

import base64
import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from crispflow.comparison.cases import Case
from crispflow.comparison.contenders import NO_EDGES, TRUE_EDGES, Contender
from crispflow.comparison.measuring import Entry, task_settings
from crispflow.comparison.metrics import METRICS
from crispflow.eval.proposal_scores import mask_overlaps, true_objects
from crispflow.io.cache import Cache
from crispflow.types.images import as_picture
from crispflow.viz import flow_colours, flow_error_picture, label_picture

_TASKS, _ITEMS, _SIDE, _MOST_PROPOSALS = ("boundaries", "flow", "proposals"), 2, 420, 100


@dataclass(frozen=True)
class Exhibit:
    """An item, and the best and the worst detector on it, each with its edge scale and its figure."""

    task: str
    case: Case
    shown: list[tuple[Contender, float | None, float]]

    def draw(self, cache: Cache) -> dict[str, Any]:
        """Its titles, and its pictures as data URIs."""
        case, rows = replace(self.case), []
        for contender, scale, figure in self.shown:
            entry = Entry(contender, case, cache)
            key = ["pictures", self.task, task_settings(self.task), entry.digest, scale]
            rows.append(
                {"name": contender.name, "figure": figure, "pictures": cache.json(key, partial(self._of, entry, scale))}
            )
        given = cache.json(["given", self.task, case.digest], lambda: _given(self.task, case))
        title = next(iter(METRICS[self.task].values())).title.partition(",")[0]
        return {
            "task": self.task,
            "item": f"{case.dataset}: {case.name}",
            "metric": title,
            "given": given,
            "rows": rows,
        }

    def _of(self, entry: Entry, scale: float | None) -> dict[str, str]:
        case: Any = entry.case
        edges, pipeline = entry.edges[0], entry.pipeline(self.task, scale)
        pictures = {"edges": 1 - edges.strength}
        if self.task == "flow":
            flow = pipeline(*case.frames, edges=edges).flow
            pictures |= {"flow": flow_colours(flow, _longest(case.flow)), "error": flow_error_picture(flow, case.flow)}
        elif self.task == "proposals":
            found = pipeline(case.image, edges=edges.strength).proposals[:_MOST_PROPOSALS]
            objects, classes = true_objects(case.annotation)
            shared, areas, true_areas = mask_overlaps(found, objects, len(classes))
            best, labels = (shared / (areas + true_areas[:, None] - shared)).argmax(axis=1), np.zeros_like(objects)
            for index in np.argsort(-true_areas):
                labels[found.mask(best[index])] = index + 1
            pictures[f"each object's best of {_MOST_PROPOSALS}"] = label_picture(case.image, labels, tinted=True)
        return {title: _data_uri(picture) for title, picture in pictures.items()}


def exhibits(sections: Sequence[dict[str, Any]], line_ups: Mapping[Case, Sequence[Contender]]) -> Iterator[Exhibit]:
    """For each task with pictures, from its first section. A lone detector is set against no edges."""
    cases = {(case.dataset, case.name): case for case in line_ups}
    for task in _TASKS:
        for section in [section for section in sections if section["task"] == task][:1]:
            rows = [row for row in section["rows"] if row["detector"] != TRUE_EDGES]
            rows = [row for row in rows if row["detector"] != NO_EDGES] if len(rows) > 2 else rows
            key, metric = next(iter(METRICS[task].items()))
            values = np.array([row["per_item"][key] for row in rows], float)
            merits = values if metric.higher_is_better else -np.log(values)
            spreads = np.ptp(merits, axis=0)
            for index in [index for index in np.argsort(-spreads, kind="stable") if spreads[index] > 0][:_ITEMS]:
                case = cases[section["items"][index]["dataset"], section["items"][index]["name"]]
                named = {contender.name: contender for contender in line_ups[case]}
                ends = (merits[:, index].argmax(), merits[:, index].argmin())
                shown = [
                    (named[rows[i]["detector"]], rows[i]["per_item"]["edge_scale"][index], values[i, index])
                    for i in ends
                ]
                yield Exhibit(task, case, shown)


def _given(task: str, case: Any) -> dict[str, str]:
    truth = flow_colours(case.flow, _longest(case.flow)) if task == "flow" else 1 - case.true_edges()
    return {"image": _data_uri(case.image), "truth": _data_uri(truth)}


def _longest(flow: np.ndarray) -> float:
    return max(float(np.nanmax(np.linalg.norm(flow, axis=2))), 1.0)


def _data_uri(pixels: np.ndarray) -> str:
    picture, encoded = Image.fromarray(as_picture(pixels)), io.BytesIO()
    picture.thumbnail((_SIDE, _SIDE))
    picture.save(encoded, "JPEG", quality=85)
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"
