"""Every mask that SAM 2.1 finds from a grid of clicks (Kirillov et al. 2023, "segment everything")."""

from copy import deepcopy

import numpy as np
import torch
from torch.nn import functional

from crispflow.backbones.base import ImageNetScaling
from crispflow.backbones.devices import Placement
from crispflow.backbones.hub_models import parameter_checksum
from crispflow.backbones.sam2 import SAM2

# The decoder copies the image's features for each click, and larger batches fall out of the CPU's cache.
_CLICKS_A_BATCH = 4
# The paper has .88 and .95, for a model twenty times as large. These keep the ground and the parts of objects too.
_LEAST_QUALITY = 0.6
_LEAST_STABILITY = 0.85
_MOST_OVERLAP = 0.75


class Sam2Grid:
    """SAM 2.1 on images squashed to a square of ``side`` pixels, a multiple of 256. It was trained at 1,024."""

    def __init__(self, placement: Placement, side: int) -> None:
        shared = SAM2.load(placement)
        self.placement, self.side, self.checksum = placement, side, parameter_checksum(shared)
        # No weight depends on the size, but transformers keeps it in these attributes.
        self.model = deepcopy(shared)
        self.model.backbone_feature_sizes = [(side // stride, side // stride) for stride in (4, 8, 16)]
        self.model.prompt_encoder.image_embedding_size = (side // 16, side // 16)
        self.model.prompt_encoder.input_image_size = side

    def __call__(self, image: np.ndarray, clicks: int) -> np.ndarray:
        """``(N, side / 4, side / 4)`` float16 logits, best first, from ``clicks`` x ``clicks`` clicks.

        Masks of low predicted quality are dropped, as are unstable ones and near copies of better ones.
        """
        device, kept_logits, kept_qualities = self.placement.device, [], []
        along = (torch.arange(clicks, device=device) + 0.5) * self.side / clicks
        with self.placement.inference():
            pixels = torch.tensor(image, device=device).permute(2, 0, 1)[None] / 255
            square = functional.interpolate(pixels, (self.side, self.side), mode="bilinear", antialias=True)
            features = self.model.get_image_embeddings(ImageNetScaling().to(device)(square))
            for points in torch.cartesian_prod(along, along).split(_CLICKS_A_BATCH):
                output = self.model(
                    image_embeddings=features, input_points=points[None, :, None], multimask_output=True
                )
                logits, qualities = output.pred_masks[0].flatten(0, 1).float(), output.iou_scores.flatten().float()
                stability = (logits > 1).sum((1, 2)) / (logits > -1).sum((1, 2)).clamp_min(1)
                is_good = (qualities > _LEAST_QUALITY) & (stability > _LEAST_STABILITY)
                kept_logits.append(logits[is_good])
                kept_qualities.append(qualities[is_good])
            order = torch.cat(kept_qualities).argsort(descending=True, stable=True)
            best_first = torch.cat(kept_logits)[order].half().cpu().numpy()
        return best_first[distinct(best_first > 0)]


def distinct(masks: np.ndarray) -> list[int]:
    """The indices of those ``(N, H, W)`` bool masks that are no near copy of an earlier one that is kept."""
    flat = masks.reshape(len(masks), masks.shape[1] * masks.shape[2]).astype(np.float32)
    shared = flat @ flat.T
    areas = shared.diagonal()
    is_copy = shared > _MOST_OVERLAP * (areas + areas[:, None] - shared)
    kept: list[int] = []
    for index in range(len(masks)):
        if not is_copy[index, kept].any():
            kept.append(index)
    return kept
