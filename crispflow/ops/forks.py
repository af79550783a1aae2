"""Keeping torch usable in a forked process.

A fork copies OpenMP's record of its threads but not the threads, so the child's first parallel operation waits for
them for ever. With one thread torch does not enter OpenMP, which is how ``DataLoader`` sets up its workers too.
"""

import os
import sys
from pathlib import Path

# Linux's PF_FORKNOEXEC, in the ninth field of /proc/PID/stat.
_FORKED_WITHOUT_EXEC = 0x40


def guard_forks() -> None:
    """Give torch one thread in every later fork, and in this process if it is a fork that inherited torch."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_use_one_torch_thread)
    # Our names load on first use, which may be in the child, after the fork.
    if "torch" in sys.modules and _is_forked():
        _use_one_torch_thread()


def _use_one_torch_thread() -> None:
    # Another thread may be halfway through importing torch, which has then started no threads.
    set_threads = getattr(sys.modules.get("torch"), "set_num_threads", None)
    if set_threads:
        set_threads(1)


def _is_forked() -> bool:
    """Only Linux says so, and only its OpenMP library has the fault."""
    try:
        status = Path("/proc/self/stat").read_bytes()
    except OSError:
        return False
    # The second field is the program's name in brackets, which may hold anything.
    from_third_field = status.rpartition(b")")[2].split()
    return bool(int(from_third_field[6]) & _FORKED_WITHOUT_EXEC)
