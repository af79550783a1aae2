"""``crispflow epicflow``: the original program's command line."""

from pathlib import Path
from typing import Annotated, Any

import typer

from crispflow.cli.options import Overwrite, Range, parse_range

_DATA_SETS = {
    "-sintel": {"prefnn": 25, "nn": 160, "k": 1.1, "iter": 5, "gamma": 0.72, "sigma": 1.1},
    "-kitti": {"prefnn": 25, "nn": 160, "k": 1.1, "iter": 2, "gamma": 0.77, "sigma": 1.7},
    "-middlebury": {"prefnn": 15, "nn": 65, "k": 0.2, "iter": 25, "gamma": 0.72, "sigma": 1.1},
}
_VALUES = {"prefnn": int, "nn": int, "k": float, "iter": int}
_VALUES |= dict.fromkeys(("alpha", "gamma", "delta", "sigma"), float)
_VALUE_FLAGS = {f"-{spelling}": name for name in _VALUES for spelling in (name[0], name)}

# Single-dash words whose order matters do not fit the option parser, so they reach the command as they are.
CONTEXT = {"ignore_unknown_options": True, "allow_interspersed_args": False}


def epicflow(
    image1: Path,
    image2: Path,
    edges: Annotated[Path, typer.Argument(help="Headerless float32, one value a pixel, used as the cost.")],
    matches: Annotated[Path, typer.Argument(help="Lines of x1 y1 x2 y2.")],
    output: Annotated[Path, typer.Argument(help="The .flo file to write.")],
    flags: Annotated[list[str] | None, typer.Argument(help="See above.")] = None,
    intensity_range: Range = None,
    overwrite: Overwrite = False,
) -> None:
    """Stand in for the original EpicFlow program: the same arguments, flags and files.

    \b
    -nw             Nadaraya-Watson instead of locally affine interpolation
    -p, -prefnn N   neighbours in the consistency check (25)
    -n, -nn N       neighbours in each fit (100)
    -k K            kernel coefficient (0.8)
    -i, -iter N     refinement iterations (5)
    -a, -alpha A    smoothness (1)
    -g, -gamma G    gradient constancy (0.71)
    -d, -delta D    colour constancy (0)
    -s, -sigma S    presmoothing (1)
    -sintel, -kitti, -middlebury   that data set's settings
    Later flags override earlier ones.
    """
    from crispflow.runs import epicflow_runs

    flags = list(flags or [])
    if "--range" in flags[:-1]:
        place = flags.index("--range")
        intensity_range = flags[place + 1]
        del flags[place : place + 2]
    settings = parse_flags([flag for flag in flags if flag != "--overwrite"])
    epicflow_runs.epicflow(
        (image1, image2),
        edges,
        matches,
        output,
        intensity_range=parse_range(intensity_range),
        overwrite=overwrite or "--overwrite" in flags,
        **settings,
    )


def parse_flags(flags: list[str]) -> dict[str, Any]:
    """The settings that a list of the original's flags stands for."""
    from crispflow.types import InputError, choose

    settings: dict[str, Any] = {}
    words = iter(flags)
    for flag in words:
        choose({"-nw": None, **_DATA_SETS, **_VALUE_FLAGS}, flag, "flag")
        if flag == "-nw":
            settings["nw"] = True
        elif flag in _DATA_SETS:
            settings |= {"alpha": 1.0, "delta": 0.0, **_DATA_SETS[flag]}
        else:
            name, word = _VALUE_FLAGS[flag], next(words, "")
            try:
                settings[name] = _VALUES[name](float(word))
            except (ValueError, OverflowError):
                raise InputError(f"expected a number after {flag}, got {word!r}") from None
    return settings
