"""The stages that describe what an image looks like at given positions."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from crispflow.pipelines.proposals.descriptors import backbone_cards, backbone_identity
from crispflow.pipelines.tracking.sampling import sample
from crispflow.types.stages import OnDevice

# Attention takes time with the square of this. A token covers 14 px, or more where there would be too many.
_MOST_TOKENS, _TOKEN_STRIDE = 1500, 14


@dataclass(frozen=True)
class EncoderFeatures(OnDevice):
    """The ResNet-18 encoder of the bundled ``ced-open`` or ``ced``, at strides 8 and 16. It downloads nothing."""

    device: str = "auto"
    precision: str = "auto"
    encoder: str = "ced-open"

    cacheable = thread_safe = True

    @property
    def cards(self) -> list[dict[str, Any]]:
        """Those of the weights in use."""
        return backbone_cards(self.encoder)

    @property
    def identity(self) -> dict[str, Any]:
        """What decides the output."""
        return backbone_identity(self.encoder, self.device, self.precision)

    def __call__(self, image: np.ndarray, positions: np.ndarray) -> list[np.ndarray]:
        """Unit vectors of shape ``(N, 128)`` and ``(N, 256)``, at ``(N, 2)`` ``(x, y)`` positions in an image."""
        from crispflow.backbones.bundled_encoder import STRIDES, encoder_features
        from crispflow.backbones.devices import place

        stages = encoder_features(self.encoder, image, place(self.device, self.precision))
        return [_unit(sample(stage, positions / stride)) for stage, stride in zip(stages, STRIDES, strict=True)]


@dataclass(frozen=True)
class Dinov2Features(OnDevice):
    """Layers 6, 9 and 12 of ``facebook/dinov2-small``, and the finer of `EncoderFeatures`. It needs the hub extra."""

    device: str = "auto"
    precision: str = "auto"

    cacheable = thread_safe = True

    @property
    def cards(self) -> list[dict[str, Any]]:
        """Those of the weights in use."""
        return [*EncoderFeatures().cards, *backbone_cards("dinov2")]

    @property
    def identity(self) -> dict[str, Any]:
        """What decides the output."""
        encoder = EncoderFeatures(self.device, self.precision).identity
        return encoder | {"dinov2": backbone_identity("dinov2", self.device, self.precision)}

    def __call__(self, image: np.ndarray, positions: np.ndarray) -> list[np.ndarray]:
        """Unit vectors of shape ``(N, 128)`` and three times ``(N, 384)``, as `EncoderFeatures` gives them."""
        from crispflow.backbones.devices import place
        from crispflow.backbones.dinov2 import LAYERS, Dinov2Tokens

        height, width = image.shape[:2]
        stride = max(_TOKEN_STRIDE, (height * width / _MOST_TOKENS) ** 0.5)
        tokens = Dinov2Tokens(place(self.device, self.precision), stride).of_image(image).astype(np.float32)
        cells = (positions + 0.5) * (tokens.shape[1] / width, tokens.shape[0] / height) - 0.5
        layers = [_unit(sample(layer, cells)) for layer in np.split(tokens, len(LAYERS), axis=2)[1:]]
        return [EncoderFeatures(self.device, self.precision)(image, positions)[0], *layers]


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6)
