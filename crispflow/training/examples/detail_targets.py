"""Training targets for the two ends of ``detail``, from photographs and rendered scenes."""

import cv2
import numpy as np

from crispflow.ops.filters import blur
from crispflow.ops.outlines import disc
from crispflow.ops.points import crests
from crispflow.ops.snapping import colour_gradient
from crispflow.training.losses import IGNORED, EdgeLoss
from crispflow.training.rendering.rendered_scenes import RenderedScene

# An edge of this contrast, with white at 1, has the target one half. So the map ranks faint edges below clear ones.
_HALF_CONTRAST = 0.035
# Annotators' lines lie up to this many pixels from the edge that they mean.
_DRAWING_ERROR = 2.5
# Ridges of this many pixels are seldom texture.
_LONG = 16


def photograph_targets(image: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """``(2, S, S)`` float32 from a uint8 crop and its annotators' ``(A, S, S)`` bool lines, the sparsest first.

    Annotators leave out most fine edges, so long, clear steps count as drawn, and doubtful ones are `IGNORED`.
    """
    outlines = EdgeLoss().targets(lines[:1])[2]
    near_a_line = cv2.dilate(lines.any(axis=0).astype(np.uint8), disc(_DRAWING_ERROR)) > 0
    steps = _steps(image)
    # Of the steps beside a line, the annotator meant the highest.
    drawn = near_a_line & (steps > 0.7 * cv2.dilate(steps, disc(_DRAWING_ERROR)))
    coherence, prominence = _coherence(image), _prominence(steps)
    drawn |= _long_components((steps > 0) & (prominence > 1) & ((coherence > 0.7) | (prominence > 2)))
    unknown = _dilated(near_a_line & (steps > 0)) | _may_be_edge(steps, coherence, prominence)
    is_flank = _dilated(drawn) & (steps == 0)
    fine = np.where(drawn, _visibility(steps), IGNORED * (unknown & ~is_flank))
    return np.stack([outlines, fine]).astype(np.float32)


def scene_targets(scene: RenderedScene) -> np.ndarray:
    """``(2, S, S)`` float32. A rendered scene has no objects, and its pieces of photographs hold unknown edges."""
    image = np.rint(scene.image * 255).astype(np.uint8)
    steps = _steps(image)
    unknown = scene.photographed & _may_be_edge(steps, _coherence(image), _prominence(steps)) & ~_dilated(scene.lines)
    fine = np.where(unknown, IGNORED, scene.lines * _visibility(scene.contrast))
    return np.stack([np.full_like(fine, IGNORED), fine]).astype(np.float32)


def _visibility(contrast: np.ndarray) -> np.ndarray:
    return contrast**1.5 / (contrast**1.5 + _HALF_CONTRAST**1.5)


def _dilated(mask: np.ndarray) -> np.ndarray:
    return cv2.dilate(mask.astype(np.uint8), np.ones((3, 3), np.uint8)) > 0


def _steps(image: np.ndarray) -> np.ndarray:
    """Gradient magnitude after non-maximum suppression: ``(S, S)`` float32 with white at 1, and 0 off the ridges."""
    gradient = colour_gradient(image, 0.7)
    found, steps = crests(gradient, 0.01, sigma=0.3), np.zeros_like(gradient)
    steps[found.rows, found.columns] = gradient[found.rows, found.columns]
    return steps


def _coherence(image: np.ndarray) -> np.ndarray:
    """The structure tensor's coherence, ``(S, S)`` float32 in [0, 1]: how well nearby gradients agree in direction."""
    grey = blur(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32), 0.7)
    dx, dy = (cv2.Scharr(grey, -1, order, 1 - order) for order in (1, 0))
    xx, xy, yy = (blur(product, 3) for product in (dx * dx, dx * dy, dy * dy))
    return np.hypot(xx - yy, 2 * xy) / (xx + yy + 1e-6)


def _prominence(steps: np.ndarray) -> np.ndarray:
    """``(S, S)`` float32: each step's height over the mean of the steps around it."""
    return steps * (blur((steps > 0).astype(np.float32), 6) + 1e-3) / (blur(steps, 6) + 1e-9)


def _long_components(lines: np.ndarray) -> np.ndarray:
    _, components, statistics, _ = cv2.connectedComponentsWithStats(lines.astype(np.uint8))
    return lines & (statistics[:, cv2.CC_STAT_AREA] >= _LONG)[components]


def _may_be_edge(steps: np.ndarray, coherence: np.ndarray, prominence: np.ndarray) -> np.ndarray:
    """``(S, S)`` bool: beside the steps that are high, stand out from their surroundings, or run in one direction."""
    is_clear = (steps > _HALF_CONTRAST) & ((coherence > 0.65) | (prominence > 1.5))
    return _dilated(is_clear | (steps > 8 * _HALF_CONTRAST))
