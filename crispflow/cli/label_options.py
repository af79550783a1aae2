"""The options that say what label files mean, which are the same in every command."""

from typing import Annotated, Any

import typer

Void = Annotated[
    int | None, typer.Option(help="The label to ignore; -1 for none. Default: 255, where it is no object or class.")
]
Soft = Annotated[
    bool | None,
    typer.Option(help="Grey masks are soft, as saliency maps are, or hold labels. Default: decided for the whole set."),
]
Colours = Annotated[
    str | None,
    typer.Option(
        metavar="FILE|indices|greys",
        help="Lines of name:R,G,B for masks in colour, by default labelmap.txt; or what a grey palette gives.",
    ),
]


def meaning(void: int | None, soft: bool | None, colours: str | None) -> dict[str, Any]:
    """The keywords that these three options stand for."""
    return {"void": "auto" if void is None else void, "soft": soft, "colours": colours}
