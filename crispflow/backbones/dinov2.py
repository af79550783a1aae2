"""Frozen DINOv2 tokens (Oquab et al. 2024), fetched from the hub or read from a folder."""

import hashlib
import os
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from crispflow.backbones.base import ImageNetScaling
from crispflow.backbones.devices import Placement
from crispflow.backbones.pretrained import REVISIONS, hub_file, require_transformers
from crispflow.types import InputError

HUB_NAME = "facebook/dinov2-small"
FOLDER_VARIABLE = "CRISPFLOW_DINOV2"
LAYER_CHANNELS = 384
LAYERS = (3, 6, 9, 12)
TOKEN_CHANNELS = LAYER_CHANNELS * len(LAYERS)
_PATCH = 14
_REMEDY = (
    f"fetch it with `hf download {HUB_NAME} --revision {REVISIONS[HUB_NAME]} --local-dir DIR` "
    f"and set {FOLDER_VARIABLE}=DIR"
)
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
        self.model = _load(os.environ.get(FOLDER_VARIABLE) or None, placement)

    @property
    def checksum(self) -> str:
        """SHA-256 of the backbone's tensors, as they were loaded."""
        return _checksum(self.model)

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


@cache
def _checksum(model: nn.Module) -> str:
    # Releases of transformers name and order the tensors differently.
    parts = [hashlib.sha256(tensor.float().cpu().contiguous().numpy().data) for tensor in model.parameters()]
    return hashlib.sha256(b"".join(sorted(part.digest() for part in parts))).hexdigest()


def _folder(chosen: str | None) -> Path:
    if chosen is None:
        hub_file(HUB_NAME, "config.json", _REMEDY)
        return hub_file(HUB_NAME, "model.safetensors", _REMEDY).parent
    folder = Path(chosen).expanduser()
    if not folder.is_dir():
        raise InputError(f"{FOLDER_VARIABLE} is {chosen}, which is no folder: {_REMEDY}")
    return folder


@cache
def _load(chosen: str | None, placement: Placement) -> Any:
    require_transformers(HUB_NAME)
    from transformers import AttentionInterface, Dinov2Model
    from transformers.utils import logging

    source = _folder(chosen)
    AttentionInterface.register("crispflow", _attend)
    showed_bars = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        with torch.random.fork_rng(devices=[]):
            model, found = Dinov2Model.from_pretrained(
                source, use_safetensors=True, output_loading_info=True, attn_implementation="crispflow"
            )
    # The decoders raise unrelated types.
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"cannot load {HUB_NAME} from {source} ({cause}): {_REMEDY}") from error
    finally:
        if showed_bars:
            logging.enable_progress_bar()
    if found["missing_keys"] or model.config.hidden_size != LAYER_CHANNELS:
        raise InputError(f"{source}: expected the weights of {HUB_NAME}")
    with placement.memory_checked():
        return model.requires_grad_(False).eval().to(placement.device)
