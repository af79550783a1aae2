"""Full-size masks that are a few pixels off, and the boundary IoU that they are scored by."""

import cv2
import numpy as np

from crispflow.ops.outlines import disc, distance_to


def displaced(mask, rng):
    """Warped by a 12x12 grid of normal shifts of 3 px, blurred by 3 px, and cut at a half."""
    shifts = cv2.resize(
        rng.normal(0, 3, (12, 12, 2)).astype(np.float32), mask.shape[::-1], interpolation=cv2.INTER_CUBIC
    )
    places = np.indices(mask.shape, np.float32)[::-1].transpose(1, 2, 0) + shifts
    warped = cv2.remap(mask.astype(np.float32), places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return cv2.GaussianBlur(warped, (0, 0), 3) > 0.5


def polygon(mask, _, corners=20):
    """Each outer outline by Douglas and Peucker's method, with at most so many corners."""
    polygons = []
    for ring in cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]:
        simplified = (cv2.approxPolyDP(ring, tolerance, True) for tolerance in 0.5 * 1.05 ** np.arange(200))
        polygons.append(next(points for points in simplified if len(points) <= corners))
    return cv2.fillPoly(np.zeros(mask.shape, np.uint8), polygons, 1) > 0


SPOILERS = {
    "displaced": displaced,
    "20 corners": polygon,
    "grown": lambda mask, _: cv2.dilate(mask.astype(np.uint8), disc(3)) > 0,
    "shrunk": lambda mask, _: cv2.erode(mask.astype(np.uint8), disc(3)) > 0,
}


def iou(first, second):
    return np.count_nonzero(first & second) / max(np.count_nonzero(first | second), 1)


def boundary_iou(first, second):
    """Of the bands of 5 px inside their outlines."""
    return iou(*(mask & (distance_to(~mask) <= 5) for mask in (first, second)))
