"""Edge maps in files, against annotators' boundaries."""

from pathlib import Path

from crispflow.datasets import BsdsItem
from crispflow.datasets.ground_truth import find_bsds_ground_truth
from crispflow.eval.files.pairs import Pairs, pair
from crispflow.eval.items import Lazy
from crispflow.io.edge_maps import EDGE_SUFFIXES, read_edges_or_ucm
from crispflow.io.files import PathLike
from crispflow.types import EdgeMap, InputError


def pair_edge_maps(maps: PathLike, truth: PathLike, split: str | None, subset: bool) -> Pairs[BsdsItem]:
    """Each map's file with its item."""
    return pair(maps, EDGE_SUFFIXES, truth, find_bsds_ground_truth, split, subset)


def edge_columns(pairs: Pairs[BsdsItem], nms: bool | None) -> tuple[list[str], Lazy, Lazy, bool]:
    """The names, the maps and the annotators' lines; and whether to apply NMS, which by default a ucm2 is spared."""
    are_ucms = _read(pairs.sources[0], pairs.items[0])[1]

    def read(file: Path, item: BsdsItem) -> EdgeMap:
        edges, is_ucm = _read(file, item)
        if nms is None and is_ucm != are_ucms:
            raise InputError(f"{file}: only some of the maps are ucm2; say nms=, or --nms or --no-nms")
        return edges

    truths = Lazy(BsdsItem.boundaries, pairs.items)
    return pairs.names, pairs.column(read), truths, not are_ucms if nms is None else nms


def annotator_files(truth: PathLike, maps: PathLike | None, split: str | None, subset: bool) -> tuple[list[str], Lazy]:
    """The names and the annotators' lines of all images, or of those that pair with ``maps``."""
    items = pair_edge_maps(maps, truth, split, subset).items if maps else find_bsds_ground_truth(Path(truth), split)
    return [str(item.truth_paths[0]) for item in items], Lazy(BsdsItem.boundaries, items)


def _read(file: Path, item: BsdsItem) -> tuple[EdgeMap, bool]:
    return read_edges_or_ucm(file, item.boundaries()[0].shape, warn=False)
