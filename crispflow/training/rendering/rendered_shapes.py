"""Random shapes, drawn as layer numbers into a uint8 canvas: blobs, polygons, grids, strokes, ornaments and text."""

import string
from collections.abc import Callable

import cv2
import numpy as np

from crispflow.training.rendering.random_fields import log_uniform

_FONTS = (cv2.FONT_HERSHEY_SIMPLEX, cv2.FONT_HERSHEY_DUPLEX, cv2.FONT_HERSHEY_COMPLEX, cv2.FONT_HERSHEY_TRIPLEX)
_LETTERS = list(string.ascii_letters + string.digits + "   ")


def draw_shape(canvas: np.ndarray, centre: np.ndarray, radius: float, rng: np.random.Generator) -> None:
    """Draw one shape with values from 1 to 255. Its strokes suit a canvas that is then shrunk three times."""
    _SHAPES[rng.choice(len(_SHAPES), p=_SHAPE_SHARES)](canvas, centre, radius, rng)


def _layer(rng: np.random.Generator) -> int:
    return int(rng.integers(1, 256))


def _placement(centre: np.ndarray, radius: float, rng: np.random.Generator) -> Callable[[np.ndarray], np.ndarray]:
    """Maps ``(..., 2)`` points of about [-1, 1] to int32 pixels, in perspective. Half the shapes stand upright."""
    angle = rng.uniform(0, np.pi) if rng.random() < 0.5 else rng.integers(2) * np.pi / 2 + rng.normal(0, 0.04)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear, tilt = turn * radius * log_uniform(rng, 0.6, 1.7) ** np.array([1, -1]), rng.uniform(-0.2, 0.2, 2)
    return lambda points: np.rint((points / (1 + points @ tilt)[..., None]) @ linear.T + centre).astype(np.int32)


def _blob(canvas: np.ndarray, centre: np.ndarray, radius: float, rng: np.random.Generator) -> None:
    """A closed outline, from an ellipse to one as ragged as a bush's."""
    angles, orders = np.linspace(0, 2 * np.pi, 240, endpoint=False), np.arange(2, 2 + max(3, int(radius / 4)))[:, None]
    amplitudes = rng.uniform(0, 0.35) * rng.standard_normal(orders.shape) / orders ** rng.uniform(0.7, 1.6)
    radii = np.exp((amplitudes * np.cos(orders * angles + rng.uniform(0, 2 * np.pi, orders.shape))).sum(axis=0))
    outline = radii.clip(0, 1.8)[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    cv2.fillPoly(canvas, [_placement(centre, radius, rng)(outline)], _layer(rng))


def _polygon(canvas: np.ndarray, centre: np.ndarray, radius: float, rng: np.random.Generator) -> None:
    """A rectangle or another polygon, at times with a frame."""
    angles = np.sort(rng.uniform(0, 2 * np.pi, rng.integers(3, 9)))
    corners = _rectangle(-1, -1, 1, 1) if rng.random() < 0.6 else np.column_stack([np.cos(angles), np.sin(angles)])
    outline = _placement(centre, radius, rng)(corners)
    cv2.fillPoly(canvas, [outline], _layer(rng))
    if rng.random() < 0.3:
        cv2.polylines(canvas, [outline], True, _layer(rng), int(log_uniform(rng, 4, 20)))


def _rectangle(left: float, top: float, right: float, bottom: float) -> np.ndarray:
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]])


def _grid(canvas: np.ndarray, centre: np.ndarray, radius: float, rng: np.random.Generator) -> None:
    """Bars, or rows of windows, at times on a wall of their own."""
    radius = max(radius, 50)
    place, layer, period = _placement(centre, radius, rng), _layer(rng), log_uniform(rng, 13, 70) / radius
    if rng.random() < 0.6:
        cv2.fillPoly(canvas, [place(_rectangle(-1, -1, 1, 1))], _layer(rng))
    row_period = 2.0 if rng.random() < 0.55 else period * rng.uniform(1, 3)
    width, height = period * rng.uniform(0.25, 0.75), row_period * rng.uniform(0.5, 0.9)
    is_irregular = rng.random() < 0.4
    for top in np.arange(-1, 0.99, row_period):
        for left in np.arange(-1, 0.99, period):
            right = left + width * (rng.uniform(0.6, 1.4) if is_irregular else 1)
            cell = place(_rectangle(left, top, right, top + height))
            cv2.fillPoly(canvas, [cell], _layer(rng) if is_irregular else layer)


def _strokes(canvas: np.ndarray, centre: np.ndarray, radius: float, rng: np.random.Generator) -> None:
    """A few curves that run roughly side by side, as cables, folds or twigs do."""
    place, layer, along = _placement(centre, 1.5 * radius + 20, rng), _layer(rng), np.linspace(-1, 1, 40)
    bend, thickness = rng.normal(0, 0.2, 3) * (rng.random() < 0.6), log_uniform(rng, 3, 18)
    for offset in rng.uniform(-0.6, 0.6, rng.integers(1, 6)):
        across = offset + np.polyval([*(bend + rng.normal(0, 0.04, 3)), 0], along)
        curve = place(np.column_stack([along * rng.uniform(0.5, 1), across.clip(-1.5, 1.5)]))
        cv2.polylines(canvas, [curve], False, layer, round(thickness * rng.uniform(0.8, 1.3)))


def _ornament(canvas: np.ndarray, centre: np.ndarray, radius: float, rng: np.random.Generator) -> None:
    """A patch of small curls and specks, as in embroidery or carving."""
    radius, size, layers = min(max(radius, 40), 130), log_uniform(rng, 7, 20), [_layer(rng), _layer(rng)]
    if rng.random() < 0.5:
        _blob(canvas, centre, 1.2 * radius, rng)
    for _ in range(int(rng.uniform(0.3, 0.9) * (radius / size) ** 2)):
        place = _placement(centre + rng.uniform(-radius, radius, 2), size * rng.uniform(0.5, 1.2), rng)
        angles = rng.uniform(0, 2 * np.pi) + np.linspace(0, rng.uniform(2, 7), 12)
        radii = np.linspace(1, rng.uniform(0.4, 1), 12)
        curl = place(radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)]))
        if rng.random() < 0.5:
            cv2.fillPoly(canvas, [curl], layers[0])
        else:
            cv2.polylines(canvas, [curl], False, layers[1], max(4, round(size / 3)))


def _text(canvas: np.ndarray, centre: np.ndarray, radius: float, rng: np.random.Generator) -> None:
    size, letters = log_uniform(rng, 1.2, 6), "".join(rng.choice(_LETTERS, rng.integers(2, 9)))
    origin, thickness = np.rint(centre - (radius, 0)).astype(int).tolist(), round(size * rng.uniform(2, 4))
    # Some releases of OpenCV smooth text whatever they are told, which would make layers of their own.
    ink = np.zeros_like(canvas)
    cv2.putText(ink, letters, origin, _FONTS[rng.integers(len(_FONTS))], size, 255, thickness)
    canvas[ink > 127] = _layer(rng)


_SHAPES = (_blob, _polygon, _grid, _strokes, _ornament, _text)
_SHAPE_SHARES = (0.34, 0.22, 0.13, 0.17, 0.08, 0.06)
