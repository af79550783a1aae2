"""SAM 2.1 on single images (Ravi et al. 2024), with the preprocessing of its own predictor."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional

from crispflow.backbones.base import ImageNetScaling
from crispflow.backbones.devices import Placement
from crispflow.backbones.hub_models import HubModel, parameter_checksum

SAM2 = HubModel("facebook/sam2.1-hiera-tiny", "CRISPFLOW_SAM2", "Sam2Model")
# The image is squashed to a square of this side, and masks come at a quarter of it.
_SIDE = 1024
MASK_SIDE = _SIDE // 4


class Sam2:
    """The image encoder and the mask decoder. Positions are ``(x, y)`` as shares of the image's width and height."""

    def __init__(self, placement: Placement) -> None:
        self.placement, self.model = placement, SAM2.load(placement)

    @property
    def checksum(self) -> str:
        """SHA-256 of the model's tensors."""
        return parameter_checksum(self.model)

    def encode(self, image: np.ndarray) -> tuple[np.ndarray, ...]:
        """The float32 features of an ``(H, W, 3)`` uint8 image, at three strides."""
        device = self.placement.device
        with self.placement.inference():
            pixels = torch.tensor(image, device=device).permute(2, 0, 1)[None] / 255
            square = functional.interpolate(pixels, (_SIDE, _SIDE), mode="bilinear", antialias=True)
            features = self.model.get_image_embeddings(ImageNetScaling().to(device)(square))
            return tuple(level.float().contiguous().cpu().numpy() for level in features)

    def decode(
        self,
        features: Sequence[np.ndarray],
        points: np.ndarray,
        is_object: np.ndarray,
        box: np.ndarray | None = None,
        start: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """``(m, 256, 256)`` logits and ``(m,)`` predicted IoUs, best first: three for a lone click, else one.

        Args:
            points: ``(n, 2)``, perhaps none, with ``(n,)`` bool ``is_object``.
            box: ``x0, y0, x1, y1``.
            start: ``(256, 256)`` logits of an earlier mask.
        """

        def batched(values: np.ndarray, dtype: torch.dtype = torch.float32) -> torch.Tensor:
            return torch.tensor(values, dtype=dtype, device=self.placement.device)[None, None]

        prompts: dict[str, torch.Tensor] = {}
        if len(points):
            prompts.update(input_points=batched(points * _SIDE), input_labels=batched(is_object, torch.int64))
        if box is not None:
            prompts.update(input_boxes=batched(box * _SIDE))
        if start is not None:
            prompts.update(input_masks=batched(start))
        is_ambiguous = len(points) == 1 and box is None and start is None
        with self.placement.inference():
            levels = [torch.from_numpy(level).to(self.placement.device) for level in features]
            output = self.model(image_embeddings=levels, multimask_output=is_ambiguous, **prompts)
            logits, ious = (part[0, 0].float().cpu().numpy() for part in (output.pred_masks, output.iou_scores))
        order = np.argsort(-ious)
        return logits[order], ious[order]
