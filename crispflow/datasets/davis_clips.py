"""DAVIS 2016 and 2017: Perazzi et al., CVPR 2016, and Pont-Tuset et al. 2017."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from crispflow.datasets.layout import find_root, read_split
from crispflow.io.files import PathLike, list_files
from crispflow.io.images import list_images, read_image
from crispflow.io.label_files import LabelFiles
from crispflow.io.labels import LABEL_SUFFIXES
from crispflow.types import InputError, as_labels, choose, naming


@dataclass(frozen=True)
class ClipItem:
    """A clip and the ground truth of its objects, read on demand, a frame at a time."""

    name: str
    frame_paths: tuple[Path, ...]
    truth_paths: tuple[Path, ...]

    def frames(self) -> Iterator[np.ndarray]:
        """``(H, W, 3)`` uint8 RGB images."""
        if not self.frame_paths:
            raise InputError(f"{self.truth_paths[0].parent}: this ground truth comes with no frames")
        return map(read_image, self.frame_paths)

    def labels(self) -> Iterator[np.ndarray]:
        """``(H, W)`` integers as they are stored: 0 and 255 in DAVIS 2016, and a number an object in DAVIS 2017.

        The test sets have only the first frame's.
        """
        read = LabelFiles.of(self.truth_paths, "objects").read
        for path in self.truth_paths:
            with naming(path):
                labels = as_labels(read(path))
            yield labels


def davis(root: PathLike, split: str | None = None, *, resolution: str | None = None) -> list[ClipItem]:
    """The clips of DAVIS in the order of their names.

    Args:
        root: the archive's folder, or one inside it. A clip's own folder gives that clip alone.
        split: a list in ``ImageSets``, such as ``val`` or ``2016/val``; by default all the clips that are there.
        resolution: a folder in ``Annotations``; by default the one that ``root`` lies in, or else ``480p``.
    """
    data, inside = find_root(root, "DAVIS", ["Annotations/*/*/*.png"], ["JPEGImages", "ImageSets"])
    resolutions = {path.name: path for path in sorted((data / "Annotations").glob("[!.]*/"))}
    resolution = resolution or next(name for name in (*inside[1:2], "480p", *resolutions) if name in resolutions)
    truths = choose(resolutions, resolution, "DAVIS resolution")
    names = sorted(path.name for path in truths.glob("[!.]*/"))
    if split is not None:
        listed = _listed_clips(data, split, resolution)
        names = [name for name in names if name in listed]
    if len(inside) > 2:
        names = [name for name in names if name == inside[2]]
    clips = [clip_item(truths / name, data / "JPEGImages" / resolution / name) for name in names]
    if not clips:
        raise InputError(f"{root}: no clip with ground truth" + (f" in the split {split!r}" if split else ""))
    return clips


def clip_item(truths: Path, frames: Path | None = None) -> ClipItem:
    """The clip of a folder of label images, with the images in the folder ``frames`` if that exists."""
    truth_paths = list_files(truths, LABEL_SUFFIXES)
    if not truth_paths:
        raise InputError(f"{truths}: no label images, which end in {', '.join(LABEL_SUFFIXES)}")
    frame_paths = list_images(frames) if frames and frames.is_dir() else []
    return ClipItem(truths.resolve().name, tuple(frame_paths), tuple(truth_paths))


def _listed_clips(data: Path, split: str, resolution: str) -> set[str]:
    """DAVIS 2017 lists the names of clips, under a year. DAVIS 2016 lists the paths of frames, under a resolution."""
    files = [data / "ImageSets" / folder / f"{split}.txt" for folder in ("2017", resolution, "2016", "")]
    found = [file for file in files if file.is_file()] or [file for file in files if file.parent.is_dir()] or files
    return {Path(entry).parent.name or entry for entry in read_split(found[0])}
