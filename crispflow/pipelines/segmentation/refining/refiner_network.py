"""The refiner's networks: one class's mask, an image and its edges in, sharp logits out."""

from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional

from crispflow.pipelines.segmentation.refining import snapper_inputs
from crispflow.pipelines.segmentation.refining.refiner_inputs import CHANNELS, ESTIMATES, STATISTICS

# A window's sides are multiples of this.
STRIDE = 16
_CORRECTION_WIDTH = 16


class _OutlineUNet(nn.Module):
    """A small U-Net, whose deepest stage also sees a summary of the window's whole outline.

    The first of its ``inputs`` is the mask, from -1 to 1. ``widths`` are its channels at the strides 2, 4, 8 and 16.
    """

    def __init__(self, inputs: int, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.stem = nn.Conv2d(inputs, widths[0], 4, 2, 1)
        self.down = nn.ModuleList(
            nn.Sequential(nn.Conv2d(fine, coarse, 3, 2, 1), nn.ReLU(True), _Residual(coarse))
            for fine, coarse in pairwise(widths)
        )
        self.bottom = _Residual(widths[-1], dilation=2)
        self.context = nn.Sequential(nn.Linear(widths[2], widths[-1]), nn.ReLU(), nn.Linear(widths[-1], widths[-1]))
        self.reduce = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairwise(widths))
        self.up = nn.ModuleList(_Residual(width) for width in widths[:-1])

    def features(self, channels: torch.Tensor) -> torch.Tensor:
        """``(N, widths[0], H / 2, W / 2)``."""
        skips = [self.stem(channels).relu_()]
        for stage in self.down:
            skips.append(stage(skips[-1]))
        on_outline = functional.max_pool2d(channels[:, :1], 8) + functional.max_pool2d(-channels[:, :1], 8) + 1e-3
        summary = (skips[2] * on_outline).sum(dim=(2, 3)) / on_outline.sum(dim=(2, 3))
        features = self.bottom(skips.pop() + self.context(summary)[..., None, None])
        for level in reversed(range(len(self.up))):
            enlarged = functional.interpolate(self.reduce[level](features), scale_factor=2, mode="bilinear")
            features = self.up[level](skips[level] + enlarged)
        return features


class SnapperNetwork(_OutlineUNet):
    """``(N, 12, H, W)`` from `snapper_input` to ``(N, 1, H, W)`` logits, which start as those of the given mask."""

    def __init__(self, widths: tuple[int, ...]) -> None:
        super().__init__(snapper_inputs.CHANNELS, widths)
        self.head = _WeightedSum(widths[0], snapper_inputs.ESTIMATES)

    def forward(self, channels: torch.Tensor) -> torch.Tensor:
        estimates = channels[:, : snapper_inputs.ESTIMATES]
        return 2 * estimates[:, 1:2] + 6 * estimates[:, 2:3] + self.head(self.features(channels), estimates)


class RefinerNetwork(_OutlineUNet):
    """Weighs hand-made estimates of a coarse mask, and then makes so many ``corrections`` to the result.

    Each correction sees how far the mask's share of each coarse cell is from the given one, as in iterative
    back-projection (Irani and Peleg 1991). How far to trust that is judged along the window's whole outline.
    """

    def __init__(self, widths: tuple[int, ...] = (24, 32, 48, 64), corrections: int = 2) -> None:
        super().__init__(CHANNELS, widths)
        self.trust = nn.Sequential(nn.Linear(STATISTICS, 32), nn.ReLU(), nn.Linear(32, ESTIMATES + 1))
        self.head = _WeightedSum(widths[0], ESTIMATES)
        self.corrections = nn.ModuleList(_Correction(widths[0]) for _ in range(corrections))

    def forward(
        self, channels: torch.Tensor, shares: torch.Tensor, rows: torch.Tensor, columns: torch.Tensor
    ) -> list[torch.Tensor]:
        """``(N, 1, H, W)`` logits of each step, the best last, from batched `RefinerInput` with channels first."""
        features, estimates = self.features(channels), channels[:, :ESTIMATES]
        # The kind of input sets the weights of the estimates and of the shares, and the features vary them locally.
        trust = 3 * self.trust(channels[:, -STATISTICS:, 0, 0])[..., None, None]
        prior = 4 * (trust[:, :ESTIMATES].softmax(dim=1) * estimates).sum(dim=1, keepdim=True)
        steps = [prior + self.head(features, estimates)]
        for correct in self.corrections:
            mask = steps[-1].sigmoid()
            missing = trust[:, ESTIMATES:].sigmoid() * (shares - rows @ mask @ columns.mT)
            steps.append(steps[-1] + correct(features, torch.cat([2 * mask - 1, 6 * missing], dim=1)))
        return steps


class _Residual(nn.Module):
    def __init__(self, width: int, dilation: int = 1) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.convolution(features).add_(features).relu_()


class _WeightedSum(nn.Module):
    """Full-size planes, summed with weights and an offset that features at half the size choose."""

    def __init__(self, width: int, planes: int) -> None:
        super().__init__()
        self.choose = nn.Conv2d(width, 4 + planes, 1)
        nn.init.zeros_(self.choose.weight)

    def forward(self, features: torch.Tensor, planes: torch.Tensor) -> torch.Tensor:
        chosen = self.choose(features)
        weights = functional.interpolate(chosen[:, 4:], scale_factor=2)
        return functional.pixel_shuffle(chosen[:, :4], 2) + (weights * planes).sum(dim=1, keepdim=True)


class _Correction(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.from_features = nn.Conv2d(width, _CORRECTION_WIDTH, 1)
        self.from_state = nn.Conv2d(2, _CORRECTION_WIDTH, 6, 2, 2)
        self.mix = _Residual(_CORRECTION_WIDTH)
        self.head = _WeightedSum(_CORRECTION_WIDTH, 2)

    def forward(self, features: torch.Tensor, state: torch.Tensor) -> torch.Tensor:
        state = state.contiguous(memory_format=torch.channels_last)
        return self.head(self.mix(self.from_features(features).add_(self.from_state(state)).relu_()), state)
