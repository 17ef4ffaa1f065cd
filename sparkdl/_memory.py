"""Flat arrays that start on a cache line, for the kernels and for the exchange."""

import os
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

ALIGNMENT = 64  # bytes: a cache line, and the widest vector
MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def aligned_zeros(size: int, dtype: DTypeLike) -> NDArray[Any]:
    return _aligned(size, dtype, zeroed=True)


def aligned_empty(size: int, dtype: DTypeLike) -> NDArray[Any]:
    return _aligned(size, dtype, zeroed=False)


def _aligned(size: int, dtype: DTypeLike, zeroed: bool) -> NDArray[Any]:
    length = size * np.dtype(dtype).itemsize
    if length > MEMORY:
        raise ValueError(
            f"expected a network and batch that fit in this machine's {MEMORY / 2**30:,.1f} GiB, "
            f"got ones that need {length / 2**30:,.1f} GiB"
        )
    raw = (np.zeros if zeroed else np.empty)(length + ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    return raw[start : start + length].view(dtype)
