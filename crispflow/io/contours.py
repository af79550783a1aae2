"""Contour files: SVG and GeoJSON."""

import json
from collections.abc import Mapping
from typing import Any
from xml.sax.saxutils import escape

import numpy as np

from crispflow.io.files import PathLike, require_suffix, write_text
from crispflow.types import Contours, InputError
from crispflow.version import __version__

CONTOUR_SUFFIXES = (".svg", ".geojson")
FORMAT_VERSION = 1
_DECIMALS = 3


def write_contours(
    path: PathLike, contours: Contours, *, title: str = "", record: Mapping[str, Any] | None = None
) -> None:
    """Write ``.svg`` paths that lie over the image, or ``.geojson`` line strings in its pixel coordinates.

    SVG puts pixel centres at halves, so its coordinates are 0.5 larger. Both files keep ``title``, such as the
    image's name, and ``record``, such as the detector's identity.
    """
    suffix = require_suffix(path, CONTOUR_SUFFIXES, "a contours file")
    if not isinstance(contours, Contours):
        raise InputError(f"expected Contours, as contours() gives, got {type(contours).__name__}")
    about = {"format_version": FORMAT_VERSION, "version": __version__, **(record or {})}
    write_text(path, (_svg if suffix == ".svg" else _geojson)(contours, title, about))


def _svg(contours: Contours, title: str, about: dict[str, Any]) -> str:
    height, width = contours.shape
    # XML has no way to write control characters, or the surrogates that stand for a file name's undecodable bytes.
    legible = "".join(letter if letter.isprintable() else "\N{REPLACEMENT CHARACTER}" for letter in title)
    paths = []
    for line, is_closed in zip(contours, contours.closed, strict=True):
        corners = _rounded((line[:-1] if is_closed else line).astype(np.float64) + 0.5)
        steps = " L".join(f"{x},{y}" for x, y in corners)
        paths.append(f'<path d="M{steps}{" Z" if is_closed else ""}"/>\n')
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">\n'
        f"<title>{escape(legible)}</title>\n"
        f"<metadata>{escape(json.dumps({'crispflow': about}))}</metadata>\n"
        '<g fill="none" stroke="black" stroke-linecap="round" stroke-linejoin="round">\n'
        f"{''.join(paths)}</g>\n</svg>\n"
    )


def _geojson(contours: Contours, title: str, about: dict[str, Any]) -> str:
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "LineString", "coordinates": _rounded(line)},
            "properties": {"strength": strength, "closed": is_closed},
        }
        for line, strength, is_closed in zip(
            contours, _rounded(contours.strengths), contours.closed.tolist(), strict=True
        )
    ]
    height, width = contours.shape
    about = {**about, "width": width, "height": height}
    return json.dumps({"type": "FeatureCollection", "name": title, "crispflow": about, "features": features})


def _rounded(values: np.ndarray) -> list[Any]:
    return values.astype(np.float64).round(_DECIMALS).tolist()
