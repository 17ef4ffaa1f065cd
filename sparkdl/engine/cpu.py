"""What this process runs kernels with: an instruction set, threads and aligned memory."""

import os
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sparkdl import _kernels

ALIGNMENT = 64  # bytes: a cache line, and the widest vector


def instruction_set() -> str:
    """The best set that this CPU runs, unless `SPARKDL_ISA` forces another."""
    usable = _kernels.instruction_sets()
    forced = os.environ.get("SPARKDL_ISA")
    if not forced:
        return usable[0]
    if forced not in usable:
        raise ValueError(
            f"SPARKDL_ISA: expected a set that this CPU runs ({', '.join(usable)}), got {forced!r}"
        )
    return forced


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def aligned_zeros(size: int, dtype: DTypeLike) -> NDArray[Any]:
    length = size * np.dtype(dtype).itemsize
    raw = np.zeros(length + ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    return raw[start : start + length].view(dtype)
