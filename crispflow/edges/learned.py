"""The wrapper that turns a trained network into a detector."""

import warnings
from collections.abc import Sequence
from functools import lru_cache, partial
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from crispflow.backbones.base import fold_batch_norm
from crispflow.backbones.devices import OutOfMemoryError, place
from crispflow.backbones.dinov2 import DINOV2, Dinov2Tokens
from crispflow.edges import int8_layers
from crispflow.edges.detector import BUNDLED, Detector
from crispflow.edges.int8 import can_quantise, quantised
from crispflow.edges.multiscale import multiscale_average
from crispflow.edges.nets import network_from_weights
from crispflow.edges.nets.base import EdgeNetwork
from crispflow.edges.nets.casenet import SemanticNetwork
from crispflow.edges.nets.ced import CED
from crispflow.edges.nets.guided_casenet import GuidedCASENet
from crispflow.edges.present_classes import present_edges
from crispflow.edges.size_limit import detected_at
from crispflow.edges.tiling import SMALLEST_TILE, run_tiled
from crispflow.io.files import PathLike
from crispflow.io.weights import read_weights
from crispflow.ops.resizing import shrink
from crispflow.types import EdgeMap, InputError, as_image, choose, naming, size_text
from crispflow.types.limits import detector_pixels, require_pixels

# A GPU batch holds the pixels of this many tiles: 18 frames of 1024x436.
_TILES_PER_GPU_BATCH = 8
# This file is older than the key max_size. It stays as it is, since the runs that start from it keep its checksum.
_UNSTATED_SIZES = {BUNDLED / "casenet.safetensors": 512}


class WithTokens(nn.Module):
    """A network together with the frozen DINOv2 that feeds it, as one ``images -> maps`` module."""

    def __init__(self, tokens: Dinov2Tokens, layers: EdgeNetwork) -> None:
        super().__init__()
        self.tokens, self.layers = tokens, layers

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.layers(images, self.tokens(images))


class LearnedDetector(Detector):
    """A network with its device, precision and tiling. It takes any size from 1x1 up.

    Attributes:
        network: the `torch.nn.Module`, in eval mode with batch norm folded into its convolutions.
        layers: the part of it that the weights file holds, which is all but DINOv2.
        precision: the arithmetic that is used. With ``int8``, calls run a quantised copy of ``network``.
        class_names: those of `EdgeMap.classes`; none for a plain detector.
        card: the weights' name, version, training data, terms and recipe.
        working_size: a larger image is shrunk to this longer side, and its edges are drawn again at full size.
            It is the weights' own, or None if they have none or ``resizes`` is false.
        tile: images of more than ``tile`` squared pixels run in overlapping tiles, which bounds memory.
    """

    cacheable = thread_safe = True

    def __init__(
        self,
        weights: PathLike,
        *,
        device: str | torch.device = "auto",
        precision: str = "auto",
        scales: Sequence[float] = (1,),
        mirror: bool = False,
        classes: Sequence[str] | None = None,
        detail: float | None = None,
        resizes: bool = True,
        remote: bool = False,
    ) -> None:
        if not (len(scales) and all(1 / 8 <= scale <= 4 for scale in scales)):
            raise InputError(f"expected one or more scales from 0.125 to 4, got {list(scales)}")
        self.scales, self.mirror = tuple(map(float, scales)), mirror
        self.placement = place(device, "fp32" if precision == "int8" else precision, remote=remote)
        stored = read_weights(weights)
        with naming(weights):
            self.layers = network_from_weights(stored)
        self.detail = detail if detail is None else _set_detail(self.layers, detail, stored.card["name"])
        numbers = {name: number for number, name in enumerate(self.layers.class_names)}
        if classes is not None and not (numbers and classes):
            raise InputError(f"expected one or more classes of a detector that has them, got {list(classes)}")
        self.class_names = tuple(dict.fromkeys(numbers if classes is None else classes))
        self._chosen = [choose(numbers, name, "class") for name in self.class_names]
        self._path = Path(weights).resolve()
        self._options = (device, precision, self.scales, mirror, classes and self.class_names, resizes, self.detail)
        self.working_size = self.layers.max_size or _UNSTATED_SIZES.get(self._path) if resizes else None
        fold_batch_norm(self.layers)
        self.layers.requires_grad_(False)
        with self.placement.memory_checked():
            self.layers.to(self.placement.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        stride = self.layers.backbone.token_stride
        self.tokens = None if stride is None else Dinov2Tokens(self.placement, stride)
        self.network = self.layers if self.tokens is None else WithTokens(self.tokens, self.layers).eval()
        self.card = stored.card
        self.checksum = stored.checksum
        # Attention takes time with the square of a tile's area.
        self.tile = 1024 if self.tokens is None else 640
        self.precision = "int8" if not remote and self._takes_int8(precision) else self.placement.precision
        self._int8_layers = quantised(self.layers) if self.precision == "int8" else None

    def _takes_int8(self, precision: str) -> bool:
        on_cpu = self.placement.device.type == "cpu"
        if precision == "int8":
            if not can_quantise(self.layers):
                raise InputError(f"int8 is for a CED on a plain ResNet, such as ced; not for {self.card['name']}")
            if not (on_cpu and int8_layers.is_available()):
                raise InputError("int8 needs the CPU, and a release of torch with oneDNN's int8 convolutions")
            return True
        # Only the bundled weights are known to lose nothing, and only x86 is known to gain.
        is_wanted = precision == "auto" and self.placement.precision == "fp32" and self._path.parent == BUNDLED
        is_faster = on_cpu and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
        return is_wanted and is_faster and can_quantise(self.layers) and int8_layers.is_available()

    @property
    def identity(self) -> dict[str, Any]:
        return {
            "name": self.card["name"],
            "version": self.card["version"],
            "checksum": self.checksum,
            "device": self.placement.device.type,
            "precision": self.precision,
            "tile": self.tile,
            "scales": self.scales,
            "mirror": self.mirror,
            **({"classes": self.class_names} if self.class_names else {}),
            **({"backbone": self.tokens.checksum} if self.tokens else {}),
            **({"working_size": self.working_size} if self.working_size else {}),
            **({} if self.detail is None else {"detail": self.detail}),
        }

    @property
    def cards(self) -> list[dict[str, Any]]:
        """Those of all the weights in use."""
        return [self.card, DINOV2.card] if self.tokens else [self.card]

    @property
    def batch_pixels(self) -> int:
        return 0 if self.placement.target.type == "cpu" else _TILES_PER_GPU_BATCH * self.tile**2

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process loads the weights once, however many tasks it is sent, and resolves the device itself."""
        path = self._path.name if self._path.parent == BUNDLED else self._path
        return _loaded, (path, self.checksum, self.tile, *self._options)

    @property
    def is_detail_unset(self) -> bool:
        """Whether it has a dial for detail, which the user has left alone."""
        return self.detail is None and getattr(self.layers, "detail_branch", None) is not None

    def finest(self) -> "LearnedDetector":
        """This detector at ``detail=1``; itself if it has no dial, or if its dial was set."""
        if not self.is_detail_unset:
            return self
        return _loaded(self._path, self.checksum, self.tile, *self._options[:-1], 1.0)

    def detect_all(self, images: Sequence[np.ndarray]) -> list[EdgeMap]:
        if self._shrinks(images[0].shape):
            return detected_at(self, images, self.working_size)
        self._require_size(images[0].shape)
        is_plain = self.scales == (1,) and not self.mirror and images[0][..., 0].size <= self.tile**2
        if isinstance(self.layers, GuidedCASENet) and self.layers.least_area and self.tokens and is_plain:
            with self.placement.inference():
                return [
                    present_edges(self.layers, own, self.tokens(own), self._chosen) for own in map(self.pixels, images)
                ]
        stacked = torch.from_numpy(images[0][None] if len(images) == 1 else np.stack(images))
        count, edge_maps = len(self.class_names), []
        for maps in self._maps(stacked.permute(0, 3, 1, 2)).numpy():
            classes = maps[1 : 1 + count] if count else None
            class_scores = maps[1 + count :] if self.layers.has_regions else None
            edge_maps.append(EdgeMap(maps[0], classes, self.class_names, class_scores))
        return edge_maps

    def sides(self, image: Any) -> dict[str, np.ndarray]:
        """A CASENet's side activations and fused output, as ``(H, W)`` maps in [0, 1], at the working size."""
        if not isinstance(self.layers, SemanticNetwork):
            raise InputError(f"only a detector with classes has sides to show, not {self.card['name']}")
        pixels = self.pixels(shrink(as_image(image), self.working_size))
        with self.placement.inference():
            padded = self.layers.padded(pixels, self.tokens(pixels) if self.tokens else None)
            fused, own, shared, *_ = self.layers.activations(*padded)
        crop = partial(self.layers.without_margin, size=pixels.shape[2:])
        own, shared, fused = list(map(crop, own)), list(map(crop, shared)), crop(fused)
        maps = {}
        for number, side in enumerate(shared, 1):
            # A shared side has no scale of its own, since the fusion weighs it.
            maps[f"shared side {number}"] = (side - side.min()) / (side.max() - side.min() + 1e-9)
        maps |= {f"class side {n}": side.amax(dim=1, keepdim=True).sigmoid() for n, side in enumerate(own, 1)}
        maps["fused"] = self.layers.class_edges(fused).amax(dim=1, keepdim=True)
        return {name: side[0, 0].cpu().numpy() for name, side in maps.items()}

    def pixels(self, image: Any) -> torch.Tensor:
        """One image as the network takes it: ``(1, 3, H, W)`` in [0, 1], on its device."""
        return torch.from_numpy(np.asarray(as_image(image))).to(self.placement.device).permute(2, 0, 1)[None] / 255

    def _strengths(self, images: torch.Tensor) -> torch.Tensor:
        if self._shrinks(images.shape[2:]):
            return super()._strengths(images)
        self._require_size(images.shape[2:])
        return self._maps(images)[:, : 1 + len(self.class_names)]

    def _differentiable_strengths(self, images: torch.Tensor) -> torch.Tensor:
        # int8 has no gradient, so this is always the float network. Smaller batches would save no memory, since
        # the backward pass needs all their activations.
        self._require_size(images.shape[2:])
        images = images.to(self.placement.device, torch.float32)
        with self.placement.autocast():
            maps = run_tiled(partial(self._run, layers=self.layers), images, self.tile, len(images))
        return maps[:, : 1 + len(self.class_names)]

    def _shrinks(self, shape: tuple[int, ...]) -> bool:
        return self.working_size is not None and max(shape[:2]) > self.working_size

    def _require_size(self, shape: tuple[int, ...]) -> None:
        planes = (1 + len(self.class_names)) * (2 if self.layers.has_regions else 1)
        require_pixels(shape, detector_pixels(planes), "this detector")

    def _maps(self, images: torch.Tensor) -> torch.Tensor:
        """All output planes of float or uint8 images, on their device.

        When memory runs out, the batch is halved down to one image, and then the tile.
        """
        size, tile = images.shape[2:], self.tile
        batch_size = max(1, min(len(images), (self.batch_pixels or tile**2) // size.numel()))
        while True:
            try:
                maps = self._forward(images, tile, batch_size)
                break
            except OutOfMemoryError:
                if batch_size > 1:
                    batch_size //= 2
                elif min(tile**2, size.numel()) > SMALLEST_TILE**2:
                    tile = max(tile // 2, SMALLEST_TILE)
                else:
                    raise OutOfMemoryError(
                        f"out of memory on {self.placement.target} for {size_text(size)}, even in the smallest tiles; "
                        "free some, or choose another device"
                    ) from None
        if tile < self.tile and size.numel() > tile**2:
            cause = f"memory ran short on {self.placement.target}, so the network ran in tiles of {tile} px"
            warnings.warn(f"{cause} and not {self.tile}, which changes the edges slightly", stacklevel=2)
        return maps

    def _forward(self, images: torch.Tensor, tile: int, batch_size: int) -> torch.Tensor:
        def network(part: torch.Tensor) -> torch.Tensor:
            # Only this part is on the device, so that halving it halves the memory. uint8 travels as it is.
            pixels = part.to(self.placement.device)
            pixels = pixels / 255 if pixels.dtype == torch.uint8 else pixels.float()
            return self._run(pixels, self._int8_layers or self.layers).to(images.device)

        with self.placement.inference():
            return run_tiled(network, images, tile, batch_size)

    def _of_chosen_classes(self, maps: torch.Tensor) -> torch.Tensor:
        """Keep the chosen classes' channels. The areas of all others count as background."""
        count = len(self.layers.class_names)
        if self._chosen == list(range(count)):
            return maps
        edges = maps[:, 1:][:, self._chosen]
        parts = [edges.amax(dim=1, keepdim=True), edges]
        if self.layers.has_regions:
            areas = maps[:, 2 + count :][:, self._chosen]
            parts += [1 - areas.sum(dim=1, keepdim=True), areas]
        return torch.cat(parts, dim=1)

    def _run(self, images: torch.Tensor, layers: EdgeNetwork) -> torch.Tensor:
        if self.scales == (1,) and not self.mirror:
            network = self.network if layers is self.layers else layers
            return self._of_chosen_classes(network(images.contiguous(memory_format=torch.channels_last)))
        tokens = None if self.tokens is None else self.tokens(images)
        maps = layers.sharpen(*multiscale_average(layers, images, tokens, self.scales, self.mirror))
        return self._of_chosen_classes(layers.without_flat_areas(maps, images))


def _set_detail(network: EdgeNetwork, detail: float, name: str) -> float:
    if not (isinstance(detail, Real) and 0 <= detail <= 1):
        raise InputError(f"expected a detail from 0 to 1, got {detail!r}")
    if not isinstance(network, CED) or network.detail_branch is None:
        raise InputError(f'the detector {name!r} has no detail dial; a recipe with task = "detail" adds one to a CED')
    network.detail = float(detail)
    return network.detail


@lru_cache(maxsize=16)
def _loaded(path: str | Path, checksum: str, tile: int, *options: Any) -> LearnedDetector:
    names = ("device", "precision", "scales", "mirror", "classes", "resizes", "detail")
    detector = LearnedDetector(BUNDLED / path, **dict(zip(names, options, strict=True)))
    if detector.checksum != checksum:
        raise InputError(f"{path}: this process sees other weights than the one that sent the detector")
    detector.tile = tile
    return detector
