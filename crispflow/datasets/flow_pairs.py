"""Frame pairs with true flow: MPI Sintel, Middlebury, KITTI 2012 and 2015, and folders of single pairs."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from crispflow.datasets.layout import find_root
from crispflow.io.files import PathLike, list_files
from crispflow.io.flow import read_flow
from crispflow.io.images import read_image, read_images
from crispflow.io.pairing import item_name
from crispflow.types import InputError, choose, naming, require_same_size

_SINTEL_PASSES = ("final", "clean", "albedo")
_KITTI_FRAMES = ("image_2", "colored_0", "image_0")


@dataclass(frozen=True)
class FlowItem:
    """Two frames and their true flow, read on demand.

    Attributes:
        dataset: ``sintel-final``, ``sintel-clean``, ``middlebury``, ``kitti2012``, ``kitti2015`` or ``pairs``.
        occlusion_path: a picture, white where a pixel is occluded in the second frame (Sintel).
        visible_path: the flow of the pixels that stay visible (KITTI).
        invalid_path: a picture, white where the ground truth is not to be trusted (Sintel).
        visible_mask_path: a picture, white where a pixel stays visible (`pairs`).
    """

    name: str
    dataset: str
    first_path: Path
    second_path: Path
    truth_path: Path
    occlusion_path: Path | None = None
    visible_path: Path | None = None
    invalid_path: Path | None = None
    visible_mask_path: Path | None = None

    def frames(self) -> tuple[np.ndarray, np.ndarray]:
        """Two ``(H, W, 3)`` uint8 RGB images."""
        first, second = read_images([self.first_path, self.second_path])
        return first, second

    def flow(self) -> np.ndarray:
        """``(H, W, 2)`` float32 ``(dx, dy)`` in pixels, NaN where unknown."""
        flow = read_flow(self.truth_path)
        if self.invalid_path:
            invalid = _read_mask(self.invalid_path)
            with naming(self.invalid_path):
                require_same_size("the mask", invalid.shape, "the flow", flow.shape)
            flow[invalid] = np.nan
        return flow

    def occluded(self) -> np.ndarray | None:
        """``(H, W)`` bool, or None if the data set does not say."""
        if self.visible_path:
            return np.isnan(read_flow(self.visible_path)[..., 0])
        if self.visible_mask_path:
            return ~_read_mask(self.visible_mask_path)
        return _read_mask(self.occlusion_path) if self.occlusion_path else None


def sintel(root: PathLike, render: str | None = None) -> list[FlowItem]:
    """The training pairs (Butler et al. 2012) of the pass ``final`` or ``clean``.

    By default the pass is the one that ``root`` lies in, or else the first of those two that is there.
    """
    data, inside = find_root(root, "MPI Sintel", ["flow/*/frame_*.flo"], _SINTEL_PASSES)
    present = [name for name in (*inside[:1], *_SINTEL_PASSES) if name in _SINTEL_PASSES and (data / name).is_dir()]
    render = render or next(iter(present), "final")
    choose(dict.fromkeys(_SINTEL_PASSES), render, "Sintel pass")
    items = []
    for truth in list_files(data.joinpath("flow", *inside[1:]), [".flo"], recursive=True):
        name = item_name(truth, data / "flow")
        following = re.sub(r"\d+$", lambda number: f"{int(number[0]) + 1:04d}", name)
        first, second = data / render / f"{name}.png", data / render / f"{following}.png"
        # A subset may hold a scene in one pass only. With no pass at all, the ground truth alone is of use.
        if first.is_file() or not present:
            occlusion, invalid = (_existing(data / kind / f"{name}.png") for kind in ("occlusions", "invalid"))
            items.append(FlowItem(name, f"sintel-{render}", first, second, truth, occlusion, None, invalid))
    return _require_pairs(items, root)


def middlebury(root: PathLike) -> list[FlowItem]:
    """The pairs with public ground truth (Baker et al. 2011)."""
    frame_folders = ("other-data", "other-data-gray")
    data, inside = find_root(root, "Middlebury flow", ["other-gt-flow/*/flow10.flo"], frame_folders)
    frames = _first_existing(data, frame_folders, inside)
    items = []
    for truth in list_files(data.joinpath("other-gt-flow", *inside[1:]), [".flo"], recursive=True):
        scene = frames / truth.parent.name
        items.append(FlowItem(scene.name, "middlebury", scene / "frame10.png", scene / "frame11.png", truth))
    return _require_pairs(items, root)


def kitti(root: PathLike) -> list[FlowItem]:
    """The training pairs of KITTI 2012 or 2015, with the ground truth ``flow_occ`` unless ``root`` is ``flow_noc``."""
    truths = ("flow_occ", "flow_noc")
    data, inside = find_root(root, "KITTI flow", [f"{name}/*_10.png" for name in truths], _KITTI_FRAMES)
    frames, truth_folder = _first_existing(data, _KITTI_FRAMES, inside), _first_existing(data, truths, inside)
    dataset = "kitti2015" if frames.name == "image_2" else "kitti2012"
    items = []
    for truth in list_files(truth_folder, [".png"]):
        first, second = frames / truth.name, frames / truth.name.replace("_10.", "_11.")
        visible = _existing(data / "flow_noc" / truth.name) if truth_folder.name == "flow_occ" else None
        items.append(FlowItem(truth.stem, dataset, first, second, truth, visible_path=visible))
    return _require_pairs(items, root)


def pairs(root: PathLike) -> list[FlowItem]:
    """Every folder under ``root`` with ``first.png``, ``second.png``, and ``flow.flo`` or KITTI's ``flow.png``.

    A ``visible.png`` beside them is white where a pixel is not occluded. An item is named by its folder's path.
    """
    if not Path(root).is_dir():
        raise InputError(f"{root}: no such folder")
    flows = [path for path in list_files(root, [".flo", ".png"], recursive=True) if path.stem == "flow"]
    items = []
    for folder in dict.fromkeys(path.parent for path in flows):
        name = folder.resolve().name if folder == Path(root) else folder.relative_to(root).as_posix()
        # Of two, the .flo comes first, and has the finer steps.
        flow = next(path for path in flows if path.parent == folder)
        frames, visible = (folder / "first.png", folder / "second.png"), _existing(folder / "visible.png")
        items.append(FlowItem(name, "pairs", *frames, flow, visible_mask_path=visible))
    return _require_pairs(items, root)


def _read_mask(path: Path) -> np.ndarray:
    return read_image(path)[..., 0] > 127


def _existing(path: Path) -> Path | None:
    return path if path.is_file() else None


def _first_existing(data: Path, folders: tuple[str, ...], inside: tuple[str, ...]) -> Path:
    """Of ``folders``, the one that the user's path lies in, or else the first that exists."""
    existing = (name for name in (*inside[:1], *folders) if name in folders and (data / name).is_dir())
    return data / next(existing, folders[0])


def _require_pairs(items: list[FlowItem], root: PathLike) -> list[FlowItem]:
    if not items:
        raise InputError(f"{root}: no frame pairs with true flow")
    return items
