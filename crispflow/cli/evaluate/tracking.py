"""``crispflow eval tracking``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from crispflow.cli.evaluate.options import Json, Subset
from crispflow.cli.options import Scheduler

if TYPE_CHECKING:
    from crispflow.datasets import ClipItem


def tracking(
    predictions: Annotated[Path, typer.Argument(help="A folder with a mask a frame, or a folder of such folders.")],
    truth: Annotated[Path, typer.Argument(help="The same, or DAVIS in its official layout.")],
    split: Annotated[str | None, typer.Option(help="A split of DAVIS, such as val. Default: all its clips.")] = None,
    subset: Subset = False,
    per_object: Annotated[
        bool, typer.Option("--per-object", "--per-image", help="Also print a row for each object of each clip.")
    ] = False,
    as_json: Json = False,
    scheduler: Scheduler = None,
) -> None:
    """DAVIS's region similarity J and contour accuracy F, with their recall and decay."""
    from crispflow import eval as scores
    from crispflow.cli.evaluate.scoring import score_pairs, show
    from crispflow.io.labels import read_instance_values

    pairs = _paired_clips(predictions, _true_clips(truth, split), subset)
    files = {folder: _paired_frames(folder, clip) for folder, clip in pairs}
    score = score_pairs(
        scores.tracking,
        pairs,
        lambda folder, _: map(read_instance_values, files[folder]),
        lambda _, clip: clip.labels(),
        scheduler=scheduler,
    )
    show(score, as_json, per_object)


def _clip_folders(folder: Path) -> list[Path]:
    """The folder itself if it holds masks, and else those in it that do."""
    from crispflow.io.files import list_files
    from crispflow.io.labels import LABEL_SUFFIXES
    from crispflow.types import InputError

    if list_files(folder, LABEL_SUFFIXES):
        return [folder]
    clips = [inner for inner in sorted(folder.glob("[!.]*/")) if list_files(inner, LABEL_SUFFIXES)]
    if not clips:
        raise InputError(f"{folder}: expected a mask for each frame, or a folder of those for each clip")
    return clips


def _true_clips(truth: Path, split: str | None) -> "list[ClipItem]":
    from crispflow.datasets.davis_clips import clip_item, davis
    from crispflow.datasets.layout import LayoutError

    try:
        return davis(truth, split)
    except LayoutError:
        if split:
            raise
        return [clip_item(folder) for folder in _clip_folders(truth)]


def _paired_clips(predictions: Path, clips: "list[ClipItem]", subset: bool) -> "list[tuple[Path, ClipItem]]":
    from crispflow.cli.messages import say
    from crispflow.types import InputError

    folders, by_name = _clip_folders(predictions), {clip.name: clip for clip in clips}
    is_one_clip = folders == [predictions]
    if is_one_clip and len(clips) == 1:
        return [(predictions, clips[0])]
    names = {folder: predictions.resolve().name if is_one_clip else folder.name for folder in folders}
    for folder, name in names.items():
        if name not in by_name:
            raise InputError(f"{folder}: the ground truth has no clip of this name")
    if missing := sorted(by_name.keys() - names.values()):
        if not (subset or is_one_clip):
            raise InputError(f"{predictions}: no masks for the clip {missing[0]}; choose a --split, or pass --subset")
        say("note", f"scoring {len(names)} of the {len(clips)} clips that have ground truth")
    return [(folder, by_name[name]) for folder, name in names.items()]


def _paired_frames(folder: Path, clip: "ClipItem") -> list[Path]:
    """A mask for each frame with ground truth: by name, or in order if no names agree, as for the frames of a video."""
    from crispflow.io.files import list_files
    from crispflow.io.labels import LABEL_SUFFIXES
    from crispflow.types import InputError

    files = list_files(folder, LABEL_SUFFIXES)
    by_stem, stems = {file.stem: file for file in files}, [path.stem for path in clip.truth_paths]
    if by_stem.keys().isdisjoint(stems):
        if len(files) != len(stems):
            raise InputError(f"{folder}: got {len(files)} masks for the {len(stems)} frames of {clip.name}")
        return files
    # The first and the last frame are not scored, so other tools often write no mask for them.
    by_stem = {path.stem: path for path in (clip.truth_paths[0], clip.truth_paths[-1])} | by_stem
    if missing := [stem for stem in stems if stem not in by_stem]:
        raise InputError(f"{folder}: no mask for the frame {missing[0]}")
    return [by_stem[stem] for stem in stems]
