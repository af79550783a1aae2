"""The files that a recipe reads: their checksums, and keeping a run from writing over them."""

from collections.abc import Iterable, Iterator
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

from crispflow.backbones.pretrained import WEIGHTS_SUFFIXES
from crispflow.datasets import bsds, voc
from crispflow.edges.registry import DETECTORS
from crispflow.io.cache import digest, file_digest, item_digest
from crispflow.ops.kernels import parallel_map
from crispflow.training.edge_data import Data, paired_files
from crispflow.training.recipes import Recipe, Source
from crispflow.training.semantic_data import SemanticData
from crispflow.types import InputError


def input_checksums(recipe: Recipe) -> dict[str, str]:
    """By key, SHA-256 of the contents of each data set and of each weights file that is there."""
    checksums = {key: file_digest(path) for key, path in _weights_files(recipe) if path.is_file()}
    for field in fields(recipe):
        data = getattr(recipe, field.name)
        if isinstance(data, Data | SemanticData):
            own = [file_digest(data.coco)] if isinstance(data, SemanticData) and data.coco else []
            checksums[field.name] = digest(parallel_map(item_digest, _items(data)) + own)
    return checksums


def require_inputs_kept(recipe: Recipe, outputs: Iterable[Path]) -> None:
    """Raise if one of the outputs is a weights file that the recipe reads, under whatever name."""
    for output in (path for path in outputs if path.exists()):
        for key, path in _weights_files(recipe):
            if path.exists() and path.samefile(output):
                raise InputError(f"{output}: the run would write over its own {key}; train into another folder")


def require_start(recipe: Recipe) -> None:
    """Raise if the weights that a new run starts from are not there."""
    start = dict(_weights_files(recipe)).get("network.start")
    if start and not start.is_file():
        raise InputError(f"{start}: no such file, which network.start names")


def _weights_files(table: Any, prefix: str = "") -> Iterator[tuple[str, Path]]:
    """Each key that names a file or a bundled detector, with the file."""
    for field in fields(table):
        key, value = prefix + field.name, getattr(table, field.name)
        if is_dataclass(value):
            yield from _weights_files(value, f"{key}.")
        elif field.type in (Source, tuple[Source, ...], tuple[Source, ...] | None):
            for source in [value] if isinstance(value, str) else value:
                file = DETECTORS[source].source if source in DETECTORS else None
                if isinstance(file, Path):
                    yield key, file
                elif source.endswith(WEIGHTS_SUFFIXES):
                    yield key, Path(source)


def _items(data: Data | SemanticData) -> list[Any]:
    if isinstance(data, SemanticData):
        return data.items()
    items: list[Any] = [item for split in data.splits for item in bsds(data.bsds, split)] if data.bsds else []
    items += voc(data.voc, "train") if data.voc else []
    items += paired_files(data.images, data.edges or data.labels) if data.images else []
    return items
