"""Which file each of a command's images is written to."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from crispflow.io.files import list_files, require_suffix
from crispflow.io.images import IMAGE_SUFFIXES
from crispflow.io.pairing import item_name
from crispflow.types import InputError


@dataclass(frozen=True)
class Job:
    """An image, its name (the path below its folder, with no suffix), and the file to write."""

    name: str
    image: Path
    output: Path


def plan_jobs(inputs: Sequence[Path], output: Path, suffix: str) -> list[Job]:
    """``output`` is a file when it has a suffix and the input is one file; else a folder of ``suffix`` files."""
    if len(inputs) == 1 and not inputs[0].is_dir() and output.suffix and not output.is_dir():
        return [Job(inputs[0].stem, inputs[0], output)]
    if output.is_file():
        raise InputError(f"{output}: expected a folder to write into, got a file")
    named: dict[Path, str] = {}
    for path in inputs:
        if not path.is_dir():
            named[path] = path.stem
            continue
        # The results of an earlier run may lie in a subfolder of the images.
        nested = path.resolve() in output.resolve().parents
        found = list_files(path, IMAGE_SUFFIXES, recursive=True)
        images = [file for file in found if not (nested and output.resolve() in file.resolve().parents)]
        if not images:
            raise InputError(f"{path}: no images in this folder")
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
    return [Job(name, path, output / f"{name}{suffix}") for path, name in named.items()]


def beside(jobs: Sequence[Job], output: Path | None, suffixes: Sequence[str], suffix: str) -> dict[str, Path]:
    """A further file for each job's name, by the rule of `plan_jobs`; none without an ``output``."""
    if output is None:
        return {}
    if len(jobs) == 1 and output.suffix and not output.is_dir():
        require_suffix(output, suffixes, "a file")
        return {jobs[0].name: output}
    return {job.name: output / f"{job.name}{suffix}" for job in jobs}


def _with_folder(path: Path, name: str) -> str:
    return f"{path.resolve().parents[name.count('/')].name}/{name}"


def _with_suffix(path: Path, name: str) -> str:
    return name + path.suffix
