"""Where a network runs, and in which precision."""

import re
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass

import torch

from crispflow.backbones.exact_convolutions import ExactConvolutions
from crispflow.types import InputError, choose

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_DEVICE_TYPES = ("cpu", "cuda", "mps")
_CHOICES = "choose from auto, cpu, cuda, cuda:N, mps"
# Only CUDA has a class for running out of memory. These are the words of the allocators of the CPU, mps and cuBLAS.
_OUT_OF_MEMORY_MESSAGES = ("DefaultCPUAllocator", "out of memory", "_ALLOC_FAILED")
_GPU_LOCKS: dict[torch.device, threading.RLock] = {}


class OutOfMemoryError(InputError):
    """A network's input is too large for the memory that is free on its device."""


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

    @contextmanager
    def autocast(self) -> Iterator[None]:
        """A context that runs convolutions in this precision, whatever the caller's own autocast says."""
        enabled = self.precision != "fp32"
        with self.exact_fp32(), torch.autocast(self.device.type, _DTYPES[self.precision] if enabled else None, enabled):
            yield

    def exact_fp32(self) -> AbstractContextManager[object]:
        """A context in which this thread's ``fp32`` convolutions on CUDA are IEEE float32, not TF32 with 10 bits."""
        return ExactConvolutions() if (self.target.type, self.precision) == ("cuda", "fp32") else nullcontext()

    @contextmanager
    def inference(self) -> Iterator[None]:
        """The context of a forward pass: `autocast`, no gradients, and `OutOfMemoryError` in place of torch's errors.

        Threads take turns on a GPU. Their kernels would queue on one stream anyway, each holding its activations.
        """
        device = self.device
        lock = nullcontext() if device.type == "cpu" else _GPU_LOCKS.setdefault(device, threading.RLock())
        with lock, self.memory_checked(), torch.no_grad(), self.autocast():
            yield

    @contextmanager
    def memory_checked(self, remedy: str = "free some, or choose another device") -> Iterator[None]:
        """Turn torch's errors for a failed allocation into a one-line `OutOfMemoryError`, and free the attempt."""
        try:
            yield
        except RuntimeError as error:
            has_message = any(message in str(error) for message in _OUT_OF_MEMORY_MESSAGES)
            if not (has_message or isinstance(error, torch.cuda.OutOfMemoryError)):
                raise
            # The traceback's frames hold the activations, for as long as the error is kept or lies in a reference
            # cycle, as contextlib's frames do from Python 3.12. Others refer to its middle, so each link is cut.
            entry = error.__traceback__
            while entry is not None:
                entry.tb_next, entry = None, entry.tb_next
            raise OutOfMemoryError(f"out of memory on {self.target}; {remedy}") from error


def place(device: str | torch.device = "auto", precision: str = "auto", *, remote: bool = False) -> Placement:
    """Resolve ``auto``: a GPU that this torch has kernels for, and bf16 where the hardware has it, else fp32.

    A GPU always gets its index, since torch's current device is a different one in each thread. With ``remote``,
    the names are meant for the workers of a cluster: only their spelling is checked, and the answer is the CPU.
    """
    if device == "auto":
        device = "cpu" if remote else _first_usable()
    try:
        target = torch.device(device)
    except (RuntimeError, TypeError) as error:
        raise InputError(f"unknown device {device!r}; {_CHOICES}") from error
    if target.type not in _DEVICE_TYPES:
        raise InputError(f"unsupported device {str(device)!r}; {_CHOICES}")
    if precision == "int8":
        raise InputError("int8 is only for running a CED, such as ced or ced-tiny")
    choose({"auto": None, **_DTYPES}, precision, "precision")
    if remote:
        return Placement(torch.device("cpu"), "fp32")
    target = _indexed(target)
    if precision == "auto":
        precision = "bf16" if _has_bf16(target) else "fp32"
    return Placement(target, precision)


def _first_usable() -> str:
    """The current GPU, or another, or the CPU."""
    if not torch.cuda.is_available():
        return "cpu"
    _require_usable(torch.device("cuda"))
    indices = (torch.cuda.current_device(), *range(torch.cuda.device_count()))
    return next((f"cuda:{index}" for index in indices if _has_kernels(index)), "cpu")


def _indexed(device: torch.device) -> torch.device:
    """The device with an explicit index. A missing one is an error that lists those available."""
    if device.type == "cpu":
        return torch.device("cpu")
    _require_usable(device)
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present += ["mps:0"] if torch.backends.mps.is_available() else []
    if f"{device.type}:{device.index or 0}" not in present:
        found = f"{len(present)} GPUs; choose from {', '.join(['cpu', *present])}"
        raise InputError(f"device {str(device)!r} was asked for, but torch {torch.__version__} sees {found}")
    if device.type == "mps" and not torch.amp.is_autocast_available("mps"):
        raise InputError(f"mps needs torch 2.5 or newer, and this is {torch.__version__}")
    if device.type == "mps":
        return torch.device("mps", 0)
    index = torch.cuda.current_device() if device.index is None else device.index
    if not _has_kernels(index):
        major, minor = torch.cuda.get_device_capability(index)
        raise InputError(
            f"torch {torch.__version__} has no kernels for cuda:{index}, a {torch.cuda.get_device_name(index)} "
            f"(sm_{major}{minor}), only for {', '.join(torch.cuda.get_arch_list())}; "
            "install a build of torch for this GPU, or choose the device cpu"
        )
    return torch.device("cuda", index)


def _require_usable(device: torch.device) -> None:
    if device.type == "cuda" and torch.cuda._is_in_bad_fork():
        raise InputError(
            "CUDA cannot be used in a forked process: start the workers with "
            'multiprocessing.get_context("spawn"), or pass device="cpu"'
        )


def _has_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    if device.type != "cpu":
        return False
    # torch emulates bf16 on other CPUs, slower than fp32. This probe's name differs between releases.
    probe = getattr(torch.cpu, "_is_avx512_bf16_supported", None)
    # The second probe heeds ONEDNN_MAX_CPU_ISA.
    return probe is not None and bool(probe()) and bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())


def _has_kernels(index: int) -> bool:
    """Whether this build of torch holds code for that GPU. `torch.cuda.is_available` asks only for a driver."""
    major, minor = torch.cuda.get_device_capability(index)
    own = 10 * major + minor
    built = re.findall(r"(sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))
    # Machine code (sm) runs on later GPUs of its own generation; the driver compiles PTX (compute) for any later one.
    runs = (int(code) <= own and (kind == "compute" or int(code) // 10 == major) for kind, code in built)
    # A build for ROCm lists neither.
    return not built or any(runs)
