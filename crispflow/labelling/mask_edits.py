"""Changes to one mask that need no network."""

import cv2
import numpy as np

from crispflow.ops.outlines import disc, nearest_known
from crispflow.types.instances import Cutout

# A part with less than this share of the largest is a sliver, which joins its neighbour.
_SLIVER = 0.02


def changed_at(difference: np.ndarray, x: int, y: int) -> np.ndarray:
    """The part of ``(H, W)`` bool that lies at a pixel, less the slivers that run on along an outline."""
    part = np.zeros_like(difference)
    if not difference[y, x] or (cutout := Cutout.of(difference)) is None:
        return part
    own, brush, seed = (
        cutout.mask.astype(np.uint8),
        disc(max(1, max(difference.shape) / 500)),
        (x - cutout.x, y - cutout.y),
    )
    body = cv2.morphologyEx(own, cv2.MORPH_OPEN, brush)
    body[seed[::-1]] = 1
    cv2.floodFill(body, None, seed, 2)
    part[cutout.window] = cv2.dilate((body == 2).view(np.uint8), brush).view(bool) & cutout.mask
    return part


def split(cutout: Cutout, line: np.ndarray) -> list[Cutout]:
    """The parts on each side of ``(N, 2)`` ``(x, y)``, largest first. They hold every pixel of the mask between them.

    A piece that the line does not touch goes with the nearest part. If the line parts nothing, it is the pieces.
    """
    whole, points = cutout.mask.astype(np.uint8), np.rint(line - (cutout.x, cutout.y)).astype(np.int32)
    stroke = cv2.polylines(np.zeros_like(whole), [points], False, 1)
    _, parts, statistics, _ = cv2.connectedComponentsWithStats(whole & ~stroke, connectivity=4)
    areas = np.append(0, statistics[1:, cv2.CC_STAT_AREA])
    is_kept = areas > _SLIVER * areas.max()
    is_touched = np.bincount(parts[cv2.dilate(stroke & whole, disc(1)) > 0], minlength=len(areas)) > 0
    is_kept &= is_touched if (is_kept & is_touched).sum() > 1 else True
    parts = parts[nearest_known(~is_kept[parts])] * cutout.mask
    found = (Cutout.of(parts == number) for number in np.argsort(-areas) if is_kept[number])
    return [each.moved(cutout.x, cutout.y) for each in found if each]
