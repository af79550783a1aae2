"""Pictures of where edge maps agree with their ground truth."""

from pathlib import Path

from crispflow.eval.files.edge_maps import edge_columns, pair_edge_maps
from crispflow.io.files import PathLike
from crispflow.io.images import write_image
from crispflow.io.outputs import claiming
from crispflow.viz.edge_pictures import boundary_picture


def boundary_pictures(
    maps: PathLike,
    truths: PathLike,
    output: PathLike,
    threshold: float,
    *,
    tolerance: float = 0.0075,
    nms: bool | None = None,
    thin: bool = True,
    split: str | None = None,
    subset: bool = False,
    overwrite: bool = False,
) -> list[Path]:
    """Draw each map's true, false and missed edges into the folder ``output``, and return the pictures' paths.

    ``threshold`` is usually a score's ``curve.best.threshold``. ``overwrite`` replaces files that crispflow did not
    write. The other arguments are those of `crispflow.eval.boundaries`.
    """
    pairs = pair_edge_maps(maps, truths, split, subset)
    _, edges, lines, nms = edge_columns(pairs, nms)
    paths = [Path(output) / f"{item.name}.png" for item in pairs.items]
    inputs = [*pairs.sources, *(path for item in pairs.items for path in (*item.truth_paths, item.image_path))]
    with claiming(paths, inputs, overwrite=overwrite):
        for path, found, true in zip(paths, edges, lines, strict=True):
            write_image(path, boundary_picture(found, true, threshold, tolerance=tolerance, nms=nms, thin=thin))
    return paths
