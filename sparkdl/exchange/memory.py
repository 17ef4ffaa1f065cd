"""Arrays that two processes on one Linux machine share.

A region is an anonymous file, which the other process opens through /proc. It has no name in any
folder, so the system frees it with its last user, however that one ends.
"""

import mmap
import os
import secrets
from typing import NamedTuple

import numpy as np

from sparkdl.exchange.buffers import Array


class Address(NamedTuple):
    process: int
    descriptor: int
    name: str  # random, so that no file of another machine's process passes for this one


class Region:
    """An array of zeros that others can `attach` until `close`. The array outlives that."""

    def __init__(self, address: Address, array: Array) -> None:
        self.address, self.array = address, array
        self._file = os.fdopen(address.descriptor, "rb", buffering=0)

    def close(self) -> None:
        self._file.close()


def share(size: int, dtype: str) -> Region | None:
    """A new region, or None where the system has none to give."""
    if not hasattr(os, "memfd_create"):
        return None
    name = f"sparkdl-{secrets.token_hex(16)}"
    try:
        descriptor = os.memfd_create(name)
    except OSError:
        return None
    try:
        os.ftruncate(descriptor, _length(size, dtype))
        array = _map(descriptor, size, dtype, mmap.ACCESS_WRITE)
    except OSError:
        os.close(descriptor)
        return None
    return Region(Address(os.getpid(), descriptor, name), array)


def attach(address: Address, size: int, dtype: str) -> Array | None:
    """A read-only view of a region, or None if it is another machine's, container's or user's."""
    path = f"/proc/{address.process}/fd/{address.descriptor}"
    try:
        if os.readlink(path) != f"/memfd:{address.name} (deleted)":
            return None
        with open(path, "rb", buffering=0) as file:
            return _map(file.fileno(), size, dtype, mmap.ACCESS_READ)
    except (OSError, ValueError):
        return None


def _length(size: int, dtype: str) -> int:
    return max(size, 1) * np.dtype(dtype).itemsize  # nothing empty can be mapped


def _map(descriptor: int, size: int, dtype: str, access: int) -> Array:
    return np.frombuffer(mmap.mmap(descriptor, _length(size, dtype), access=access), dtype, size)
