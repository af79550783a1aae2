"""Refining every mask of an annotated data set, into a copy of it."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from crispflow.io.annotations.editors import Editor, open_editor
from crispflow.io.annotations.photographs import absolute, common_folder
from crispflow.io.annotations.reading import find_data_set
from crispflow.io.files import PathLike, atomic, list_files, require_suffix, write_text
from crispflow.io.labels import mask_suffixes
from crispflow.io.outputs import claiming_whole, require_folder
from crispflow.io.tables import csv_text
from crispflow.pipelines.segmentation import SegmentationPipeline
from crispflow.runs.edge_provider import EdgeProvider
from crispflow.runs.images import Outcome, run_jobs
from crispflow.runs.jobs import Inputs, Job, as_paths, named_images
from crispflow.runs.options import RunOptions
from crispflow.types import InputError
from crispflow.types.instances import Cutout, DrawnMasks

CHANGE_COLUMNS = ("image", "object", "class", "iou", "area_before", "area_after", "was_box", "x", "y")


def holds_objects(path: PathLike, images: Inputs) -> bool:
    """Whether ``path`` is a COCO, LabelMe or YOLO set, and not label images of these images."""
    path = Path(path)
    if not path.is_dir():
        return path.suffix.lower() in (".json", ".yaml", ".yml")
    with suppress(InputError):
        photographs = {image.resolve() for image in named_images(images)}
        stems = {image.stem for image in photographs}
        has_masks = any(
            file.stem in stems and file.resolve() not in photographs for file in list_files(path, mask_suffixes(path))
        )
        return not has_masks and bool(find_data_set(path))
    return False


def refine_annotations(
    images: Inputs,
    annotations: PathLike,
    output: PathLike,
    pipeline: SegmentationPipeline,
    *,
    table: PathLike | None = None,
    reach: float | None = None,
    tolerance: float | None = None,
    edges: PathLike | None = None,
    **options: Unpack[RunOptions],
) -> list[Outcome]:
    """Copy a data set with its masks snapped to their objects, and its boxes made masks. All else stays.

    Each outcome's result has a row for each object of its image, with the table's columns. The objects of other
    images, and of those that fail, are copied as they are; so are crowds.

    Args:
        images: files, or folders of them.
        annotations: a COCO or LabelMe ``.json`` file, YOLO's ``.yaml``, or a data set's folder.
        output: a ``.json`` file for a ``.json`` file, and else a folder.
        table: a CSV file of all objects, those that changed most first.
        reach: no pixel changes that is further than this from a mask's outline.
        tolerance: of the new polygons, in pixels.
        edges: an edge map's file, or a folder of them, in place of the detector.
    """
    source, format = find_data_set(Path(annotations))
    output, root = Path(output), common_folder([path if path.is_dir() else path.parent for path in as_paths(images)])
    if source.suffix.lower() != ".json" or source.is_dir():
        require_folder(output)
    elif output.suffix.lower() != ".json":
        require_folder(output)
        output = output / source.name
    if table is not None:
        require_suffix(table, [".csv"], "a table")
    editor = open_editor(source, format, root, tolerance)
    jobs = [Job(name, absolute(image), output) for image, name in named_images(images, output).items()]
    if not (jobs := [job for job in jobs if editor.has(job.image)]):
        raise InputError(f"{annotations}: it has objects for none of these images")
    provider = EdgeProvider(pipeline.detector, [job.name for job in jobs], edges)
    pipeline = replace(pipeline, detector=provider.detector)

    def work(job: Job, image: np.ndarray) -> Callable[[], Any]:
        objects, given = editor.objects(job.image, image.shape[:2]), provider.stored(job.name, image)
        masks = [number for number, each in enumerate(objects) if not (each.is_crowd or each.is_box)]
        drawn = DrawnMasks(image.shape[:2], [objects[number].draw for number in masks])
        found = dict(zip(masks, map(Cutout.of, pipeline.snap(image, drawn, edges=given, reach=reach)), strict=True))
        boxes = {
            n: box
            for n, each in enumerate(objects)
            if each.is_box and not each.is_crowd and (box := Cutout.of(each.draw()))
        }
        if boxes:
            session = pipeline.prepare(image, edges=given)
            found |= {number: Cutout.of(session(box=box.corners).labels > 0) for number, box in boxes.items()}
        copies = {number: own._replace(mask=own.mask.copy()) for number, own in sorted(found.items()) if own}
        return lambda: (image.shape[:2], copies)

    files = [*editor.copied(absolute(output)), Path(table) if table else None]
    read = [source, *(file for job in jobs for file in (job.image, *editor.files(job.image))), *provider.files.values()]
    covered, overwrite = [job.image for job in jobs], options.get("overwrite", False)
    with claiming_whole(files, read, covered, covers_all=len(jobs) >= len(editor), overwrite=overwrite):
        outcomes = run_jobs(jobs, work, lambda _: [], [], options, detector=provider.detector)
        outcomes = [each.then(lambda found, image=each.image: _revise(editor, image, *found)) for each in outcomes]  # type: ignore[misc]
        for path, content in editor.copied(absolute(output)).items():
            with atomic(path) as partial:
                partial.write_bytes(content() if callable(content) else content)
        if table:
            write_text(table, csv_text(CHANGE_COLUMNS, (list(row.values()) for row in most_changed(outcomes))))
    return outcomes


def most_changed(outcomes: list[Outcome]) -> list[dict[str, Any]]:
    """The rows of all images' objects, by rising IoU of the new mask with the old. Boxes come last."""
    return sorted((row for each in outcomes for row in each.result or ()), key=lambda row: (row["was_box"], row["iou"]))


def _revise(editor: Editor, image: Path, shape: tuple[int, int], found: dict[int, Cutout]) -> list[dict[str, Any]]:
    objects, rows = editor.objects(image, shape), []
    for number, cutout in found.items():
        old, before = objects[number], objects[number].draw()
        areas = int(np.count_nonzero(before)), int(np.count_nonzero(cutout.mask))
        shared = int(np.count_nonzero(before[cutout.window] & cutout.mask))
        if old.is_box or shared < max(areas):
            objects[number] = editor.revised(image, shape, old, old.name, cutout)
        name = old.record.get("id", number + 1) if isinstance(old.record, dict) else number + 1
        row = os.path.relpath(image), name, old.name, round(shared / (sum(areas) - shared), 4), *areas, old.is_box
        middle = cutout.x + cutout.mask.shape[1] // 2, cutout.y + cutout.mask.shape[0] // 2
        rows.append(dict(zip(CHANGE_COLUMNS, (*row, *map(int, middle)), strict=True)))
    editor.set_objects(image, shape, objects)
    return rows
