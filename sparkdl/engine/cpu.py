"""What this process runs kernels with: an instruction set, threads and aligned memory."""

import os
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sparkdl import _kernels

ALIGNMENT = 64  # bytes: a cache line, and the widest vector
_MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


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
    """The cores that this process may run on, or fewer if `OMP_NUM_THREADS` says so."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores or 1, int(limit) if limit.isdecimal() and int(limit) else cores or 1)


def aligned_zeros(size: int, dtype: DTypeLike) -> NDArray[Any]:
    return _aligned(size, dtype, zeroed=True)


def aligned_empty(size: int, dtype: DTypeLike) -> NDArray[Any]:
    return _aligned(size, dtype, zeroed=False)


def _aligned(size: int, dtype: DTypeLike, zeroed: bool) -> NDArray[Any]:
    length = size * np.dtype(dtype).itemsize
    if length > _MEMORY:
        raise ValueError(
            f"expected a network and batch that fit in this machine's {_MEMORY / 2**30:,.1f} GiB, "
            f"got ones that need {length / 2**30:,.1f} GiB"
        )
    raw = (np.zeros if zeroed else np.empty)(length + ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    return raw[start : start + length].view(dtype)
