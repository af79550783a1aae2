"""Flow files: Middlebury ``.flo``, KITTI ``.png``, ``.pfm`` and ``.npy``. Unknown flow is NaN."""

import io
import re
import struct
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from crispflow.io.arrays import load_npy, load_picture
from crispflow.io.files import PathLike, reading, require_suffix, write_bytes
from crispflow.types import InputError, as_flow, choose, naming

FLOW_SUFFIXES = (".flo", ".png", ".pfm", ".npy")

_FLO_HEADER = struct.Struct("<4sii")
_FLO_TAG = b"PIEH"  # the float32 202021.25
_UNKNOWN_ABOVE = 1e9
_PFM_HEADER = re.compile(rb"PF\s+(\d{1,9})\s+(\d{1,9})\s+(-?)[\d.eE+-]+[ \t]*\r?\n")
_KITTI_STEPS, _KITTI_ZERO = 64, 32768


def read_flow(path: PathLike) -> np.ndarray:
    """Read ``(H, W, 2)`` float32 ``(dx, dy)`` in pixels; both are NaN where the file says unknown."""
    suffix = require_suffix(path, FLOW_SUFFIXES, "a flow file")
    load = {".flo": _load_flo, ".png": _load_kitti, ".pfm": _load_pfm, ".npy": load_npy}[suffix]
    with reading(path, "a flow field") as file:
        flow = as_flow(load(file))
    flow[~(np.abs(flow) <= _UNKNOWN_ABOVE).all(axis=2)] = np.nan
    return flow


def write_flow(path: PathLike, flow: Any, *, format: str | None = None) -> None:
    """Write ``(H, W, 2)`` flow in the format that the suffix names, or in ``format``, such as ``".flo"``.

    NaN is stored as unknown. KITTI's PNG holds steps of 1/64 px from -512 to 512; larger flow is an error
    rather than clipped.
    """
    encoders = {".flo": _encode_flo, ".png": _encode_kitti, ".pfm": _encode_pfm, ".npy": _encode_npy}
    encode = choose(encoders, format or require_suffix(path, FLOW_SUFFIXES, "a flow file"), "flow format")
    with naming(path):
        content = encode(as_flow(flow))
    write_bytes(path, content)


def _encode_npy(flow: np.ndarray) -> bytes:
    content = io.BytesIO()
    np.save(content, flow)
    return content.getvalue()


def _pixels(path: Path, offset: int, shape: tuple[int, int, int], dtype: str) -> np.ndarray:
    height, width, channels = shape
    expected, held = 4 * height * width * channels, path.stat().st_size - offset
    if min(height, width) < 1 or held != expected:
        raise InputError(f"the header says {width}x{height}, or {expected} bytes, but {held} follow it")
    return np.fromfile(path, dtype, offset=offset).reshape(shape)


def _head(path: Path, count: int) -> bytes:
    with path.open("rb") as file:
        return file.read(count)


def _load_flo(path: Path) -> np.ndarray:
    header = _head(path, _FLO_HEADER.size)
    if len(header) < _FLO_HEADER.size or not header.startswith(_FLO_TAG):
        raise InputError("not a .flo file: it does not start with PIEH and a size")
    _, width, height = _FLO_HEADER.unpack(header)
    return _pixels(path, _FLO_HEADER.size, (height, width, 2), "<f4")


def _encode_flo(flow: np.ndarray) -> bytes:
    stored = np.where(np.isfinite(flow).all(axis=2, keepdims=True), flow, 10 * _UNKNOWN_ABOVE)
    return _FLO_HEADER.pack(_FLO_TAG, flow.shape[1], flow.shape[0]) + stored.astype("<f4").tobytes()


def _load_pfm(path: Path) -> np.ndarray:
    header = _PFM_HEADER.match(_head(path, 128))
    if header is None:
        raise InputError("not a three-channel PFM file: it does not start with PF, a size and a scale")
    width, height, little_endian = header.groups()
    rows = _pixels(path, header.end(), (int(height), int(width), 3), "<f4" if little_endian else ">f4")
    return rows[::-1, :, :2]


def _encode_pfm(flow: np.ndarray) -> bytes:
    rows = np.pad(flow[::-1], ((0, 0), (0, 0), (0, 1)))
    return f"PF\n{flow.shape[1]} {flow.shape[0]}\n-1.0\n".encode() + rows.astype("<f4").tobytes()


def _load_kitti(path: Path) -> np.ndarray:
    # Pillow keeps only 8 of the 16 bits, but it reports damage quietly and refuses absurd sizes.
    load_picture(path)
    stored = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if stored is None or stored.dtype != np.uint16 or stored.shape[2:] != (3,):
        raise InputError("expected a KITTI flow PNG, 16-bit RGB; a colour-wheel picture holds no flow")
    if stored[..., 0].max() > 1:
        raise InputError(
            "expected a KITTI flow PNG, whose blue is 1 for valid flow and else 0; others have other scales"
        )
    flow = (stored[..., :0:-1].astype(np.float32) - _KITTI_ZERO) / _KITTI_STEPS
    flow[stored[..., 0] == 0] = np.nan
    return flow


def _encode_kitti(flow: np.ndarray) -> bytes:
    valid = np.isfinite(flow).all(axis=2, keepdims=True)
    steps = np.rint(np.where(valid, flow.astype(np.float64) * _KITTI_STEPS + _KITTI_ZERO, 0))
    if steps.min() < 0 or steps.max() > 65535:
        raise InputError(f"a KITTI PNG holds flow below 512 px, got {np.nanmax(np.abs(flow)):.0f}; use .flo")
    return cv2.imencode(".png", np.dstack([valid, steps[..., ::-1]]).astype(np.uint16))[1].tobytes()
