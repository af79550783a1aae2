"""One random affine crop, applied alike to an image, its ground truth and its features."""

from dataclasses import dataclass

import cv2
import numpy as np

from crispflow.ops.outlines import distance_to, label_boundaries
from crispflow.ops.thinning import thin

# Labels are warped with a margin, so that thinning never sees the crop's own frame.
_MARGIN = 4
_INNER = np.s_[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN]


@dataclass(frozen=True)
class AffineCrop:
    """An affine crop of ``side`` px, whose pixel ``(x, y)`` shows the photograph at ``to_source @ (x, y, 1)``.

    Beyond its border the photograph, of ``shape`` ``(H, W)``, is mirrored.
    """

    side: int
    to_source: np.ndarray
    shape: tuple[int, ...]

    @property
    def zoom(self) -> float:
        """The magnification."""
        return float(abs(np.linalg.det(self.to_source[:, :2])) ** -0.5)

    def image(self, image: np.ndarray) -> np.ndarray:
        """Crop an image bicubically. Users' photographs are sharp, and bilinear crops would all be slightly blurred."""
        return self._warp(image, cv2.INTER_CUBIC)[_INNER]

    def labels(self, labels: np.ndarray) -> np.ndarray:
        """Crop an ``(H, W)`` uint8 or uint16 label image, by nearest neighbour."""
        return self._warp(labels, cv2.INTER_NEAREST)[_INNER]

    def lines(self, truth: np.ndarray) -> np.ndarray:
        """Crop boundary ground truth, a uint16 label image or bool lines, to thin bool lines.

        Warping lines as pixels would blur or break them. So boundaries are derived from warped labels, and
        lines that come without labels are drawn again along the valley of their warped distance map.
        """
        if truth.dtype != bool:
            return label_boundaries(self._warp(truth, cv2.INTER_NEAREST))[_INNER]
        distances = self._warp_corners(np.minimum(distance_to(truth), 9), cv2.INTER_LINEAR)
        return thin(distances < 0.75 * max(1, 1 / self.zoom))[_INNER]

    def mask(self, mask: np.ndarray) -> np.ndarray:
        """Crop an ``(H, W)`` bool mask."""
        return self._warp(mask.view(np.uint8), cv2.INTER_NEAREST)[_INNER].astype(bool)

    def corners(self, values: np.ndarray) -> np.ndarray:
        """Crop an ``(H, W)`` soft edge map, whose values lie on pixel corners."""
        return self._warp_corners(values.astype(np.float32), cv2.INTER_CUBIC)[_INNER]

    def tokens(self, tokens: np.ndarray, stride: float) -> np.ndarray:
        """Crop the photograph's ``(h, w, C)`` tokens bilinearly, to float32.

        They are resampled, not computed again, which is what makes training on a frozen backbone quick.
        """
        import torch

        count = max(1, round(self.side / stride))
        centres = (np.indices((count, count))[::-1].reshape(2, -1).T + 0.5) * self.side / count - 0.5
        grid = np.array(tokens.shape[1::-1])
        in_source = centres @ self.to_source[:, :2].T + self.to_source[:, 2]
        at = (in_source + 0.5) * grid / self.shape[1::-1] - 0.5
        moved = torch.zeros(count * count, tokens.shape[2])
        for offset in ((0, 0), (1, 0), (0, 1), (1, 1)):
            cell = np.floor(at).astype(int) + offset
            x, y = np.minimum(cell % (2 * grid), (-1 - cell) % (2 * grid)).T
            weights = (1 - np.abs(at - cell)).prod(axis=1, keepdims=True).astype(np.float32)
            moved.addcmul_(torch.from_numpy(tokens[y, x]).float(), torch.from_numpy(weights))
        return moved.view(count, count, -1).numpy()

    def _warp(self, pixels: np.ndarray, method: int, shift: float = 0, border: int = cv2.BORDER_REFLECT) -> np.ndarray:
        matrix = self.to_source.copy()
        matrix[:, 2] += shift + matrix[:, :2] @ np.full(2, shift - _MARGIN)
        size = (self.side + 2 * _MARGIN,) * 2
        return cv2.warpAffine(pixels, matrix, size, flags=method | cv2.WARP_INVERSE_MAP, borderMode=border)

    def _warp_corners(self, values: np.ndarray, method: int) -> np.ndarray:
        # With a first row and column added, corners run from border to border and mirror as the pixels do.
        return self._warp(np.pad(values, ((1, 0), (1, 0)), "edge"), method, 0.5, cv2.BORDER_REFLECT_101)
