"""The original EpicFlow program, from its files to its file."""

from pathlib import Path
from typing import Any

from crispflow.io.edge_maps import read_raw_edges
from crispflow.io.files import PathLike
from crispflow.io.flow import write_flow
from crispflow.io.matches import read_matches
from crispflow.io.outputs import claiming
from crispflow.pipelines.flow.original import OriginalEpicFlow
from crispflow.runs.flow_runs import read_pair
from crispflow.types import IntensityRange


def epicflow(
    pair: tuple[PathLike, PathLike],
    edges: PathLike,
    matches: PathLike,
    output: PathLike,
    *,
    intensity_range: IntensityRange = None,
    overwrite: bool = False,
    **settings: Any,
) -> None:
    """Write the ``.flo`` file of the original EpicFlow program, as ``crispflow epicflow`` does.

    Args:
        pair: the two frames' files.
        edges: headerless float32, one value a pixel, used as the cost.
        matches: lines of ``x1 y1 x2 y2``.
        settings: the program's flags: ``nw``, ``prefnn``, ``nn``, ``k``, ``iter``, ``alpha``, ``gamma``, ``delta``
            and ``sigma``.
    """
    program, inputs = OriginalEpicFlow(**settings), [Path(path) for path in (*pair, edges, matches)]
    with claiming([Path(output)], inputs, overwrite=overwrite):
        first, second = read_pair(inputs[0], inputs[1], intensity_range)
        flow = program(first, second, read_raw_edges(edges, first.shape), read_matches(matches))
        write_flow(output, flow, format=".flo")
