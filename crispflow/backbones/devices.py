"""Where a network runs, and in which precision."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import torch

from crispflow.types import InputError, choose

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class Placement:
    """A device, and the name of the precision that convolutions use on it."""

    target: torch.device
    precision: str

    @property
    def device(self) -> torch.device:
        """The ``target``, if this process can use it."""
        _require_usable(self.target)
        return self.target

    def autocast(self) -> AbstractContextManager[Any]:
        """A context that runs convolutions in this precision."""
        enabled = self.precision != "fp32"
        return torch.autocast(self.device.type, _DTYPES[self.precision] if enabled else None, enabled)


def place(device: str = "auto", precision: str = "auto") -> Placement:
    """Resolve ``auto``: CUDA where there is one, and bf16 where the hardware has it, else fp32."""
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        target = torch.device(device)
    except RuntimeError as error:
        raise InputError(f"unknown device {device!r}; choose from auto, cpu, cuda, cuda:N") from error
    if target.type not in ("cpu", "cuda"):
        raise InputError(f"unsupported device {device!r}; choose from auto, cpu, cuda, cuda:N")
    _require_usable(target)
    if target.type == "cuda" and (target.index or 0) >= torch.cuda.device_count():
        raise InputError(f"device {device!r} was asked for, but torch sees {torch.cuda.device_count()} GPUs")
    if precision == "int8":
        raise InputError("int8 is only for running a CED, such as ced or ced-tiny")
    choose({"auto": None, **_DTYPES}, precision, "precision")
    if precision == "auto":
        precision = "bf16" if _has_bf16(target) else "fp32"
    return Placement(target, precision)


def _require_usable(device: torch.device) -> None:
    if device.type == "cuda" and torch.cuda._is_in_bad_fork():
        raise InputError(
            "CUDA cannot be used in a forked process: start the workers with "
            'multiprocessing.get_context("spawn"), or pass device="cpu"'
        )


def _has_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    # torch emulates bf16 on other CPUs, slower than fp32. This probe's name differs between releases.
    probe = getattr(torch.cpu, "_is_avx512_bf16_supported", None)
    # The second probe heeds ONEDNN_MAX_CPU_ISA.
    return probe is not None and bool(probe()) and bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
