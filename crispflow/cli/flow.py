"""``crispflow flow``."""

from pathlib import Path
from typing import Annotated

import typer

from crispflow.cli.options import Detector, Device, Edges, EdgeScale, Precision


def flow(
    first: Annotated[Path, typer.Argument(help="The first frame.")],
    second: Annotated[Path, typer.Argument(help="The second frame.")],
    output: Annotated[Path, typer.Option("--output", "-o", help=".flo, KITTI .png, .pfm, .npy, or a folder.")],
    detector: Detector = "ced",
    preset: Annotated[str, typer.Option(help="default or fast.")] = "default",
    matches: Annotated[Path | None, typer.Option(help="Your own matches: rows of x1 y1 x2 y2.")] = None,
    edges: Edges = None,
    edge_scale: EdgeScale = None,
    picture: Annotated[Path | None, typer.Option(help="Also draw the flow in the colour wheel.")] = None,
    timings: Annotated[bool, typer.Option("--timings", help="Print each stage's seconds.")] = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the settings, the weights' checksum and the timings.")
    ] = False,
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Compute dense optical flow from the first frame to the second."""
    import json

    from crispflow.cli.inputs import EdgeSupply, protect_inputs, read_frames
    from crispflow.io.files import require_suffix
    from crispflow.io.flow import FLOW_SUFFIXES, write_flow
    from crispflow.io.images import IMAGE_SUFFIXES, write_image
    from crispflow.io.matches import read_matches
    from crispflow.pipelines.flow import FlowPipeline
    from crispflow.version import __version__
    from crispflow.viz.flow_pictures import flow_colours

    if output.is_dir() or not output.suffix:
        output = output / f"{first.stem}.flo"
    require_suffix(output, FLOW_SUFFIXES, "a flow file")
    if picture:
        require_suffix(picture, IMAGE_SUFFIXES, "a picture")
    frames = read_frames(first, second)
    given = read_matches(matches) if matches else None
    name = f"{first.resolve().parent.name}/{first.stem}"
    supply = EdgeSupply(detector, [name], device, precision, edges)
    protect_inputs([first, second, matches, *supply.files.values()], [output, picture])

    pipeline = FlowPipeline.from_preset(preset, supply.detector, edge_scale=edge_scale)
    result = pipeline(*frames, edges=supply.stored(name, frames[0]), matches=given)
    write_flow(output, result.flow)
    if picture:
        write_image(picture, flow_colours(result.flow))
    if as_json:
        settings = {"preset": preset, "detector": supply.identity, "edge_scale": result.edge_scale}
        counts = {"matches": len(result.matches), "kept": len(result.kept)}
        print(json.dumps({"crispflow": __version__, **settings, **counts, "timings": result.timings}))
    elif timings:
        for stage, seconds in result.timings.items():
            print(f"{stage:12}{seconds:7.3f} s")
