"""Options that several commands share."""

import math
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from crispflow.types import IntensityRange

DETECTOR_HELP = "A name, a weights file, module:function, or a folder of maps."
FORMATS_HELP = "All images as one data set: coco, coco-polygons, labelme or yolo."

Detector = Annotated[str, typer.Option("--detector", "-d", help=DETECTOR_HELP)]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")]
Precision = Annotated[str, typer.Option(help="auto, fp32, bf16, fp16, or int8 for a CED on the CPU.")]
Detail = Annotated[float | None, typer.Option(help="From 0, the outlines of objects, to 1, every real edge.")]
MaxSize = Annotated[int | None, typer.Option(help="Detect edges at this longer side, and redraw them at full size.")]
WorkingSize = Annotated[
    int | None,
    typer.Option("--max-size", help="Work at this longer side; outlines return at full size. Default: 0.45 MP."),
]
Edges = Annotated[Path | None, typer.Option(help="Your own edge map, in place of the detector.")]
Images = Annotated[list[Path], typer.Argument(help="Image files, or folders of them.")]
Output = Annotated[Path, typer.Option("--output", "-o", help="A file for one image, else a folder.")]
Picture = Annotated[Path | None, typer.Option(help="Also draw the result: a file for one image, else a folder.")]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace what crispflow did not write, and an earlier run's frames.")
]
Scheduler = Annotated[
    str | None, typer.Option(help="Run on the workers of this Dask scheduler, which must see the same files.")
]
EdgeScale = Annotated[float | None, typer.Option(help="Multiplies the edges. Default: from each map's own statistics.")]
Range = Annotated[
    str | None,
    typer.Option(
        "--range",
        metavar="LOW,HIGH|auto",
        help="The image values that become black and white, such as 0,4095; or auto for the lowest and highest.",
    ),
]
Tolerance = Annotated[
    float | None, typer.Option(help="Polygon simplification, in pixels. Default: 1, or less on small masks.")
]
FillHoles = Annotated[bool, typer.Option("--fill-holes", help="In annotations, fill each mask's holes.")]
FrameSlice = Annotated[
    str | None,
    typer.Option(
        "--frames", metavar="START:STOP:STEP", help="Only these frames of a clip, counted from 0 as Python slices do."
    ),
]


def numbers(text: str, flag: str) -> list[float]:
    """The numbers of an option such as ``--box 10,20,30,40``."""
    from crispflow.types import InputError

    try:
        return [float(part) for part in text.split(",")]
    except ValueError as error:
        raise InputError(f"expected {flag} as numbers with commas between them, got {text!r}") from error


def parse_range(text: str | None) -> "IntensityRange":
    """The ``intensity_range`` that ``--range`` stands for."""
    from crispflow.types import InputError
    from crispflow.types.intensities import as_intensity_range

    if text is None or text == "auto":
        return as_intensity_range(text)
    try:
        low, high = (float(part) for part in re.split(r"[,:\s]+", text.strip()))
    except ValueError:
        raise InputError(f"expected --range as LOW,HIGH or auto, got {text!r}") from None
    if not -math.inf < low < high < math.inf:
        raise InputError(f"expected --range from a low value to a higher one, got {text!r}")
    return low, high


def join_range(words: list[str]) -> list[str]:
    """Rewrite ``--range LOW HIGH`` as ``--range LOW,HIGH``, since an option takes a fixed number of arguments."""
    for place in range(len(words) - 2):
        bounds = words[place + 1 : place + 3]
        if words[place] == "--range" and all(re.fullmatch(r"[-+]?[\d.]+(e[-+]?\d+)?", word) for word in bounds):
            return [*words[: place + 1], ",".join(bounds), *words[place + 3 :]]
    return words


def parse_frames(text: str | None) -> slice:
    """The slice that ``--frames`` stands for."""
    from crispflow.types import InputError

    parts = re.fullmatch(r"(-?\d+)?:(-?\d+)?(?::(-?0*[1-9]\d*)?)?", ":" if text is None else text)
    if parts is None:
        raise InputError(f"expected --frames as START:STOP or START:STOP:STEP with a step other than 0, got {text!r}")
    return slice(*(part and int(part) for part in parts.groups()))
