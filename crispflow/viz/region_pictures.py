"""Regions and proposals drawn on their photograph."""

from typing import Any

import cv2
import numpy as np
from scipy.ndimage import find_objects

from crispflow.io.labels import VOC_PALETTE
from crispflow.ops.outlines import label_boundaries
from crispflow.types import Proposals, as_image, as_labels, require_same_size
from crispflow.types.instances import Instances
from crispflow.types.labels import number_labels

_TILE, _COLUMNS, _GAP = 256, 4, 3


def label_picture(image: Any, labels: Any, *, tinted: bool = False) -> np.ndarray:
    """White outlines, on each region's mean colour; or, if ``tinted``, on the photograph in VOC's class colours."""
    image, labels = as_image(image), as_labels(labels)
    require_same_size("the labels", labels.shape, "the image", image.shape)
    if tinted:
        picture = cv2.addWeighted(image, 0.55, VOC_PALETTE[labels.astype(np.uint8)], 0.45, 0)
    else:
        regions = number_labels(labels)[1]
        sums = np.column_stack([np.bincount(regions.ravel(), plane.ravel()) for plane in cv2.split(image)])
        picture = (sums / np.bincount(regions.ravel())[:, None]).astype(np.uint8)[regions]
    picture[label_boundaries(labels)] = 255
    return picture


def objects_picture(image: Any, found: Instances) -> np.ndarray:
    """Each object's outline on the image, its label where there is room, and their count in the freest corner."""
    picture, labels = np.array(as_image(image)), found.labels
    require_same_size("the objects' masks", labels.shape, "the image", picture.shape)
    zoom = max(1, max(labels.shape) // 1000)
    picture[cv2.dilate(label_boundaries(labels).view(np.uint8), np.ones((zoom, zoom), np.uint8)) > 0] = (255, 220, 0)
    boxes = {label: box for label, box in enumerate(find_objects(labels), 1) if box}
    text, font = f"{len(boxes)} object{'s' * (len(boxes) != 1)}", cv2.FONT_HERSHEY_SIMPLEX
    is_taken = labels > 0
    for label, (rows, columns) in boxes.items():
        room = min(columns.stop - columns.start, rows.stop - rows.start)
        scale = zoom / 2 if room >= 36 * zoom else zoom / 3
        (width, height), _ = cv2.getTextSize(str(label), font, scale, zoom)
        x, y = (columns.start + columns.stop - width) // 2, (rows.start + rows.stop + height) // 2
        # It would hide a small object, and so goes on the ground to its right or left if that is free.
        beside = [] if 2 * width < room else [columns.stop + 2 * zoom, columns.start - width - 2 * zoom]
        inside = [x] if width < room else []
        for x in (start for start in beside + inside if 0 <= start <= labels.shape[1] - width):
            plate = np.s_[max(y - height - zoom, 0) : y + 2 * zoom, max(x - zoom, 0) : x + width + zoom]
            if x in inside or not is_taken[plate].any():
                picture[plate] //= 4
                is_taken[plate] = True
                cv2.putText(picture, str(label), (x, y), font, scale, (255, 255, 255), zoom, cv2.LINE_AA)
                break
    tall, wide = 20 * zoom, cv2.getTextSize(text, font, zoom / 2, zoom)[0][0] + 8 * zoom
    corners = [(y, x) for y in (0, max(len(labels) - tall, 0)) for x in (0, max(labels.shape[1] - wide, 0))]
    y, x = min(corners, key=lambda corner: is_taken[corner[0] :, corner[1] :][:tall, :wide].sum())
    picture[y : y + tall, x : x + wide] //= 4
    cv2.putText(picture, text, (x + 4 * zoom, y + 15 * zoom), font, zoom / 2, (255, 255, 255), zoom, cv2.LINE_AA)
    return picture


def contact_sheet(image: Any, proposals: Proposals, count: int = 16) -> np.ndarray:
    """The first ``count`` proposals in rows of four, each with its rank and score."""
    image = as_image(image)
    require_same_size("the proposals' image", proposals.superpixels.shape, "the image", image.shape)
    height, width = (max(1, side * _TILE // max(image.shape[:2])) for side in image.shape[:2])
    small, shown = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA), proposals[:count]
    rows = max(1, -(-len(shown) // _COLUMNS))
    sheet = np.full((rows * (height + _GAP), _COLUMNS * (width + _GAP), 3), 255, np.uint8)
    for index, score in enumerate(shown.scores):
        mask = cv2.resize(shown.mask(index).view(np.uint8), (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
        tile = np.where(mask[..., None], small, small // 4)
        tile[label_boundaries(mask)] = (255, 220, 0)
        name = shown.class_names[shown.classes[index]] if shown.class_names and shown.classes is not None else ""
        title = f"{index + 1}: {score:.2f} {name}"
        cv2.putText(tile, title, (4, 16), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255,) * 3, 1, cv2.LINE_AA)
        row, column = divmod(index, _COLUMNS)
        sheet[row * (height + _GAP) :, column * (width + _GAP) :][:height, :width] = tile
    return sheet
