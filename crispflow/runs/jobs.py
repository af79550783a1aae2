"""Which file each of a run's images is written to."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from crispflow.io.files import PathLike, require_suffix
from crispflow.io.images import list_images
from crispflow.io.outputs import require_folder
from crispflow.io.pairing import item_name
from crispflow.types import InputError

Inputs = PathLike | Sequence[PathLike]


@dataclass(frozen=True)
class Job:
    """An image, its name (the path below its folder, with no suffix), and the file to write."""

    name: str
    image: Path
    output: Path


def as_paths(inputs: Inputs) -> list[Path]:
    """One path or several, as a list."""
    return [Path(inputs)] if isinstance(inputs, str | os.PathLike) else [Path(path) for path in inputs]


def plan_jobs(images: Inputs, output: PathLike, suffix: str) -> list[Job]:
    """Name each image's output: ``output`` itself if it has a suffix and the input is one file, else a file in it."""
    inputs, output = as_paths(images), Path(output)
    if len(inputs) == 1 and not inputs[0].is_dir() and output.suffix and not output.is_dir():
        return [Job(inputs[0].stem, inputs[0], output)]
    require_folder(output)
    return [Job(name, path, output / f"{name}{suffix}") for path, name in named_images(inputs, output).items()]


def named_images(inputs: Inputs, output: Path | None = None) -> dict[Path, str]:
    """The images of some files and folders, but for those below ``output``, each with a name of its own."""
    named: dict[Path, str] = {}
    for path in as_paths(inputs):
        if not path.is_dir():
            named[path] = path.stem
            continue
        # The results of an earlier run may lie in a subfolder of the images.
        results = None if output is None or path.resolve().is_relative_to(output.resolve()) else output
        images = list_images(path, recursive=True, leave_out=results)
        named |= {image: item_name(image, path) for image in images}
    # Inputs with one stem get their folder's name, or else their suffix, so that neither result is lost.
    for lengthen in (_with_folder, _with_suffix):
        groups = defaultdict(list)
        for path, name in named.items():
            groups[name.casefold()].append(path)
        for group in groups.values():
            longer = {path: lengthen(path, named[path]) for path in group}
            if len(set(longer.values())) > 1:
                named |= longer
    if not named:
        raise InputError("expected one or more images, got none")
    return named


def beside(jobs: Sequence[Job], output: PathLike | None, suffixes: Sequence[str], suffix: str) -> dict[str, Path]:
    """The paths of a secondary output, such as pictures, by job name. They follow the rule of `plan_jobs`."""
    if output is None:
        return {}
    output = Path(output)
    if len(jobs) == 1 and output.suffix and not output.is_dir():
        require_suffix(output, suffixes, "a file")
        return {jobs[0].name: output}
    require_folder(output)
    return {job.name: output / f"{job.name}{suffix}" for job in jobs}


def _with_folder(path: Path, name: str) -> str:
    return f"{path.resolve().parents[name.count('/')].name}/{name}"


def _with_suffix(path: Path, name: str) -> str:
    return name + path.suffix
