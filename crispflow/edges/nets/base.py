"""What edge networks share."""

from collections.abc import Sequence

import torch
from torch import nn
from torch.nn import functional

from crispflow.backbones.base import Backbone, resample_to_stride

# The coarsest stride of any network. Training crops are multiples of it.
ALIGNMENT = 32
# Tokens of any stride are resampled to cells of so many pixels.
TOKEN_GRID = 8


class EdgeNetwork(nn.Module):
    """``(N, 3, H, W)`` RGB in [0, 1] to ``(N, 1 + K, H, W)`` float32 in [0, 1]: the strength, then any classes.

    ``tokens`` are DINOv2's, for the backbones that take them.

    Attributes:
        outputs: for each channel of `logits`, the target that it learns.
        has_regions: 1 + K more channels follow the classes' edges: the background's and each class's area.
        max_size: a larger image is shrunk to this longer side, as the training images were.
        margin: pixels, a whole number of token cells, that keep the zero padding from showing as a line.
    """

    backbone: Backbone
    outputs: tuple[str, ...]
    class_names: tuple[str, ...] = ()
    has_regions = False
    max_size: int | None = None
    margin = 16

    def logits(self, images: torch.Tensor, tokens: torch.Tensor | None = None) -> torch.Tensor:
        """``(N, len(outputs), H, W)`` float32."""
        raise NotImplementedError

    def padded(self, images: torch.Tensor, tokens: torch.Tensor | None) -> tuple[torch.Tensor, torch.Tensor | None]:
        """Reflection-pad images and their tokens by `margin`, which `without_margin` crops off again.

        A network learns to ignore its zero padding only as it falls on a training crop. At any other size the
        strided layers meet the padding in another phase, and draw it as an edge along the bottom and the right.
        Repeating the outermost pixels would not do: where texture turns into streaks, the network sees an edge too.
        """
        size = images.shape[2:]
        bottom, right = (_end_padding(side, self.margin) for side in size)
        images = _reflection_pad(_reflection_pad(images, 2, self.margin, bottom), 3, self.margin, right)
        if tokens is not None:
            stride = TOKEN_GRID
            tokens = resample_to_stride(tokens, size, stride)
            tokens = _reflection_pad(tokens, 2, self.margin // stride, bottom // stride)
            tokens = _reflection_pad(tokens, 3, self.margin // stride, right // stride)
        return images.contiguous(memory_format=torch.channels_last), tokens

    def without_margin(self, maps: torch.Tensor, size: Sequence[int]) -> torch.Tensor:
        """Crop the output of `padded` images back to the original ``size``."""
        return maps[..., self.margin : self.margin + size[0], self.margin : self.margin + size[1]]

    def padded_logits(self, images: torch.Tensor, tokens: torch.Tensor | None = None) -> torch.Tensor:
        """`logits` of whole images, with no line along their borders."""
        return self.without_margin(self.logits(*self.padded(images, tokens)), images.shape[2:])

    def presence(self, logits: torch.Tensor) -> torch.Tensor:
        """The probability that an edge is near: the part of the map that is averaged over scales."""
        return logits.sigmoid().mean(dim=1, keepdim=True)

    def sharpen(self, presence: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        """The final edge map, from the `presence` and the logits at the image's own scale."""
        return presence

    def without_flat_areas(self, maps: torch.Tensor, images: torch.Tensor) -> torch.Tensor:
        """Zero the edges that lie 8 px or more inside a constant colour, which training photographs never show."""
        # Hash each colour to one number, and reduce over reshaped blocks: pooling three channels is much slower.
        colour_hashes = images[:, :1] + 0.7071 * images[:, 1:2] + 0.3183 * images[:, 2:]
        rows, columns = ((side + 7) // 8 for side in images.shape[2:])
        overhang = [0, 8 * columns - images.shape[3], 0, 8 * rows - images.shape[2]]
        padded = functional.pad(colour_hashes.contiguous(), overhang, mode="replicate")
        blocks = padded.reshape(-1, 1, rows, 8, columns, 8)
        highest = functional.max_pool2d(blocks.amax(dim=3).amax(dim=4), 3, 1, 1)
        lowest = -functional.max_pool2d(-blocks.amin(dim=3).amin(dim=4), 3, 1, 1)
        varies = (highest > lowest).to(maps.dtype)
        varies = functional.interpolate(varies, scale_factor=8)[..., : maps.shape[2], : maps.shape[3]]
        count = 1 + len(self.class_names)
        return torch.cat([maps[:, :count] * varies, maps[:, count:]], dim=1) if self.has_regions else maps * varies

    def forward(self, images: torch.Tensor, tokens: torch.Tensor | None = None) -> torch.Tensor:
        logits = self.padded_logits(images, tokens)
        return self.without_flat_areas(self.sharpen(self.presence(logits), logits), images)


def _reflection_pad(maps: torch.Tensor, axis: int, before: int, after: int) -> torch.Tensor:
    """Symmetric padding along one axis. Unlike torch's own, it may be wider than the maps."""
    side = maps.shape[axis]
    places = (torch.arange(before + side + after, device=maps.device) + (2 * side - 1) * before) % (2 * side)
    return maps.index_select(axis, torch.minimum(places, 2 * side - 1 - places))


def _end_padding(side: int, margin: int) -> int:
    """The bottom or right padding, at least ``margin - 1``, that makes the padded side a multiple of `ALIGNMENT`."""
    least = margin + side + margin - 1
    return (least + ALIGNMENT - 1) // ALIGNMENT * ALIGNMENT - margin - side


def enlarge(maps: torch.Tensor, stride: int, size: Sequence[int]) -> torch.Tensor:
    """Upsample a stage's maps bilinearly and crop them to ``size``, since encoders round sizes up."""
    if stride > 1:
        maps = functional.interpolate(maps.float(), scale_factor=stride, mode="bilinear")
    return maps[..., : size[0], : size[1]].float()
