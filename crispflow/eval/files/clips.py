"""Tracked masks in folders: clips pair by name, and frames by name or by number."""

import re
from collections.abc import Sequence
from pathlib import Path

from crispflow.datasets.davis_clips import ClipItem, clip_item, davis
from crispflow.datasets.layout import LayoutError
from crispflow.eval.files.pairs import report_subset
from crispflow.io.files import PathLike, list_files
from crispflow.io.labels import LABEL_SUFFIXES
from crispflow.io.pairing import first_of
from crispflow.types import InputError

_IN_ORDER = "in_order=True or --in-order pairs them whatever their names"


def pair_clips(
    masks: PathLike, truth: PathLike, split: str | None, subset: bool, in_order: bool
) -> dict[Path, ClipItem]:
    """The true clip of each folder of masks."""
    masks, truth = Path(masks), Path(truth)
    folders, clips = _clip_folders(masks), {clip.name: clip for clip in _true_clips(truth, split)}
    is_one_clip = folders == [masks]
    if is_one_clip and len(clips) == 1 and (in_order or _are_one_clip(masks.resolve(), truth.resolve(), *clips)):
        return dict(zip(folders, clips.values(), strict=True))
    names = {folder: masks.resolve().name if is_one_clip else folder.name for folder in folders}
    if extra := [folder for folder, name in names.items() if name not in clips]:
        advice = f"; if this is {next(iter(clips))}, {_IN_ORDER}" if is_one_clip and len(clips) == 1 else ""
        raise InputError(f"{first_of(extra)}: the ground truth has no clip of this name{advice}")
    missing = [name for name in clips if name not in names.values()]
    if missing and not (subset or is_one_clip):
        advice = "choose a split (split= or --split), or pass subset=True or --subset"
        raise InputError(f"{masks}: no masks for the clip {first_of(missing)}; {advice}")
    report_subset(list(clips), names.values(), "clips")
    return {folder: clips[name] for folder, name in names.items()}


def pair_frames(folder: Path, clip: ClipItem, sparse: bool, in_order: bool) -> Sequence[Path | None]:
    """The mask of each true frame. Other tools often write none for the first and the last, which are not scored."""
    files, truths = list_files(folder, LABEL_SUFFIXES), clip.truth_paths
    if in_order:
        if len(files) != len(truths):
            raise InputError(f"{folder}: got {len(files)} masks for the {len(truths)} frames of {clip.name}")
        return files
    own, true = [file.stem for file in files], [file.stem for file in truths]
    if set(own).isdisjoint(true):
        own, true = _frame_numbers(own), _frame_numbers(true)
    for paths, frames in ((files, own), (truths, true)):
        if len(set(frames)) < len(frames):
            twice = next(path for path, frame in zip(paths, frames, strict=True) if frames.count(frame) > 1)
            raise InputError(f"{twice}: another file in this folder is of the same frame")
    by_frame, known = dict(zip(own, files, strict=True)), set(true)
    missing = [path.stem for path, frame in zip(truths[1:-1], true[1:-1], strict=True) if frame not in by_frame]
    extra = [] if sparse else [file.stem for frame, file in by_frame.items() if frame not in known]
    faults = [f"no mask for the frame {first_of(missing)}"] if missing else []
    faults += [f"no ground truth for the frame {first_of(extra)}"] if extra else []
    if faults and len(files) == len(truths):
        faults.append(f"if the two count their frames differently, {_IN_ORDER}")
    elif extra and not missing:
        faults.append("if only some frames have ground truth, pass sparse=True or --sparse")
    if faults:
        raise InputError(f"{folder}: {'; '.join(faults)}")
    return [by_frame.get(frame) for frame in true]


def _frame_numbers(stems: list[str]) -> list[str]:
    """The number in each name, if the names differ in nothing else; otherwise the names."""
    parts = [re.split(r"(\d+)", stem) for stem in stems]
    if len({len(each) for each in parts}) > 1:
        return stems
    varying = [column for column in zip(*parts, strict=True) if len(set(column)) > 1]
    is_counted = len(varying) == 1 and all(part.isdecimal() for part in varying[0])
    return [str(int(part)) for part in varying[0]] if is_counted else stems


def _are_one_clip(masks: Path, truth: Path, name: str) -> bool:
    """Whether two folders of frames go together: yes, unless one has a namesake beside the other."""
    if truth.name != name:
        return False
    namesakes = {masks.with_name(name), truth.with_name(masks.name)} - {masks, truth}
    return not any(folder.is_dir() and list_files(folder, LABEL_SUFFIXES) for folder in namesakes)


def _clip_folders(folder: Path) -> list[Path]:
    """The folder itself if it holds masks, and else those in it that do."""
    if list_files(folder, LABEL_SUFFIXES):
        return [folder]
    clips = [inner for inner in sorted(folder.glob("[!.]*/")) if list_files(inner, LABEL_SUFFIXES)]
    if not clips:
        raise InputError(f"{folder}: expected a mask for each frame, or a folder of those for each clip")
    return clips


def _true_clips(truth: Path, split: str | None) -> list[ClipItem]:
    try:
        return davis(truth, split)
    except LayoutError:
        if split:
            raise
        return [clip_item(folder) for folder in _clip_folders(truth)]
