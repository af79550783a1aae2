"""Frozen DINOv2 tokens (Oquab et al. 2024), fetched from the hub or read from a folder."""

from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from crispflow.backbones.base import ImageNetScaling
from crispflow.backbones.devices import Placement
from crispflow.backbones.hub_models import HubModel, parameter_checksum
from crispflow.types import InputError

HUB_NAME = "facebook/dinov2-small"
FOLDER_VARIABLE = "CRISPFLOW_DINOV2"
LAYER_CHANNELS = 384
LAYERS = (3, 6, 9, 12)
TOKEN_CHANNELS = LAYER_CHANNELS * len(LAYERS)
_PATCH = 14
DINOV2 = HubModel(HUB_NAME, FOLDER_VARIABLE, "Dinov2Model")
_ATTENTION_BLOCK = 512


class Dinov2Tokens(nn.Module):
    """``(N, 3, H, W)`` RGB in [0, 1] to ``(N, 1536, h, w)``: layers 3, 6, 9 and 12, each layer-normalised.

    The image is resized so that a token covers about ``stride`` px, and the tokens span it exactly.
    The weights come from the folder in ``$CRISPFLOW_DINOV2``, or else from a fixed revision on the hub.
    """

    def __init__(self, placement: Placement, stride: float) -> None:
        super().__init__()
        self.placement, self.stride = placement, stride
        self.scaling = ImageNetScaling().to(placement.device)
        self.model = DINOV2.load(placement, _attend)
        if self.model.config.hidden_size != LAYER_CHANNELS:
            raise InputError(f"{self.model.name_or_path}: expected the weights of {HUB_NAME}")

    @property
    def checksum(self) -> str:
        """SHA-256 of the backbone's tensors, as they were loaded."""
        return parameter_checksum(self.model)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        grid = [max(1, round(side / self.stride)) for side in images.shape[2:]]
        resized = functional.interpolate(images, [_PATCH * side for side in grid], mode="bilinear", antialias=True)
        with self.placement.autocast():
            states = self.model(self.scaling(resized), output_hidden_states=True).hidden_states
        # The class token is dropped. The last layer has a trained normalisation of its own.
        layers = [functional.layer_norm(states[layer][:, 1:], [LAYER_CHANNELS]) for layer in LAYERS[:-1]]
        layers.append(functional.layer_norm(self.model.layernorm(states[LAYERS[-1]][:, 1:]), [LAYER_CHANNELS]))
        return torch.cat(layers, dim=2).unflatten(1, grid).permute(0, 3, 1, 2)

    def of_image(self, image: np.ndarray) -> np.ndarray:
        """``(H, W, 3)`` uint8 to ``(h, w, 1536)`` float16."""
        with self.placement.inference():
            pixels = torch.from_numpy(image).to(self.placement.device).permute(2, 0, 1)[None] / 255
            return self(pixels)[0].permute(1, 2, 0).half().cpu().numpy()


def _attend(_: nn.Module, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, *__: Any, **___: Any) -> Any:
    """Attention on ``(N, heads, tokens, C)``, in the form that transformers asks for."""
    if not query.is_cpu or query.dtype != torch.bfloat16:
        return functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).contiguous(), None
    # On a CPU the fused kernel gains nothing from bf16. Plain products, in blocks that fit the cache, take half.
    scaled = query * query.shape[3] ** -0.5
    # The products are rounded to bf16 before the softmax. Centring the keys makes them small, and leaves it as it is.
    centred = key - key.mean(dim=2, keepdim=True)
    by_head = (part.flatten(0, 1).contiguous() for part in (scaled, centred, value))
    heads = []
    for queries, keys, values in zip(*by_head, strict=True):
        blocks = [(block @ keys.T).softmax(dim=1) @ values for block in queries.split(_ATTENTION_BLOCK)]
        heads.append(torch.cat(blocks))
    return torch.stack(heads).view(query.shape).transpose(1, 2).contiguous(), None
