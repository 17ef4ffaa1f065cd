"""Growing buffers of fixed-width rows, which move to disk when they outgrow their memory."""

import copy
import os
import shutil
import tempfile
import weakref
import zlib
from collections import deque
from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sparkdl.data.cells import ranges

_LONGEST_READ = 2**29  # bytes, plus one row; the system cuts a read short at 2 GiB
_WIDENED_AT_ONCE = 2**20  # values


class RowBuffer:
    """Rows are appended, then the buffer is sealed, then rows are read.

    A spilled buffer is read with pread and never mapped, so its pages are the system's to evict and
    do not count towards the process's resident memory.
    """

    def __init__(self, storage: "Storage", dtype: DTypeLike, width: int) -> None:
        self.rows = 0
        self.checksum = 0
        self._storage = storage
        self._matrix = np.empty((0, width), dtype=dtype)
        self._row_bytes = width * self._matrix.itemsize
        self._memory = bytearray()  # grows by realloc, which moves large blocks without a copy
        self._file: int | None = None

    @property
    def resident(self) -> int:
        return len(self._memory)

    def append(self, rows: NDArray[Any]) -> None:
        data = np.ascontiguousarray(rows, dtype=self._matrix.dtype).ravel().view(np.uint8).data
        self.rows += len(rows)
        self.checksum = zlib.crc32(data, self.checksum)
        if self._file is None:
            self._memory += data
        else:
            self._storage.write(self._file, data)

    def widen(self, dtype: DTypeLike) -> None:
        """Converts the rows so far, if their type cannot hold values of `dtype`."""
        if np.can_cast(dtype, self._matrix.dtype):
            return
        narrow, width = copy.copy(self), self._matrix.shape[1]
        narrow.seal()
        self.rows = self.checksum = 0
        self._matrix = np.empty((0, width), np.promote_types(dtype, narrow._matrix.dtype))
        self._row_bytes, self._memory, self._file = width * self._matrix.itemsize, bytearray(), None
        step = max(1, _WIDENED_AT_ONCE // width)
        for start in range(0, narrow.rows, step):
            self.append(narrow.take(np.arange(start, min(start + step, narrow.rows))))
            self._storage.keep_to_budget()

    def spill(self, file: int) -> None:
        self._storage.write(file, memoryview(self._memory))
        self._file, self._memory = file, bytearray()

    def seal(self) -> None:
        self._matrix = self._view(self._memory)

    def free(self) -> None:
        self._file, self._memory = None, bytearray()
        self.seal()

    def take(self, rows: NDArray[Any]) -> NDArray[Any]:
        if self._file is None:
            return self._matrix.take(rows, axis=0)
        return self._read(self._file, rows, np.ones_like(rows))

    def take_into(self, rows: NDArray[Any], out: NDArray[Any]) -> None:
        if self._file is None and out.dtype == self._matrix.dtype:
            self._matrix.take(rows, axis=0, out=out, mode="clip")  # "raise" copies twice
        else:
            out[...] = self.take(rows)

    def take_runs(self, starts: NDArray[Any], counts: NDArray[Any]) -> NDArray[Any]:
        """The `counts[i]` rows from each `starts[i]`, joined."""
        if self._file is None:
            return self.take(ranges(starts, counts))
        return self._read(self._file, starts[counts > 0], counts[counts > 0])

    def _read(self, file: int, starts: NDArray[Any], counts: NDArray[Any]) -> NDArray[Any]:
        # Runs that touch are read as one, so rows in stored order cost a single call.
        apart = starts != np.append(-1, starts + counts)[:-1]
        apart[1:] |= np.diff(starts * self._row_bytes // _LONGEST_READ) > 0
        firsts = np.flatnonzero(apart)
        offsets = (starts[firsts] * self._row_bytes).tolist()
        sizes = (np.add.reduceat(counts, firsts) * self._row_bytes).tolist()
        if hasattr(os, "posix_fadvise"):
            # What is not cached is then fetched in parallel, instead of one seek after another.
            advice = repeat(os.POSIX_FADV_WILLNEED)
            deque(map(os.posix_fadvise, repeat(file), offsets, sizes, advice), maxlen=0)
        return self._view(b"".join(map(os.pread, repeat(file), sizes, offsets)))

    def _view(self, data: bytes | bytearray) -> NDArray[Any]:
        return np.frombuffer(data, dtype=self._matrix.dtype).reshape(-1, self._matrix.shape[1])


class Storage:
    """A shard's buffers, and the one budget of memory that they share."""

    def __init__(self, memory: int | None, spill_dirs: Sequence[str]) -> None:
        self.buffers: list[RowBuffer] = []
        self._memory = memory
        self._spill_dirs = list(spill_dirs) or [tempfile.gettempdir()]
        self._files: dict[int, str] = {}  # descriptor to folder
        self._close_files = weakref.finalize(self, _close_all, self._files)

    def buffer(self, dtype: DTypeLike, width: int = 1) -> RowBuffer:
        self.buffers.append(RowBuffer(self, dtype, width))
        return self.buffers[-1]

    def keep_to_budget(self) -> None:
        """Spills the largest buffers first, so that labels and indexes tend to stay in memory."""
        while self._memory is not None and sum(t.resident for t in self.buffers) > self._memory:
            max(self.buffers, key=lambda buffer: buffer.resident).spill(self._open())

    def write(self, file: int, data: memoryview) -> None:
        try:
            while data:
                data = data[os.write(file, data) :]
        except OSError as error:
            raise self._cannot_spill(self._files[file], error) from None

    def close(self) -> None:
        for buffer in self.buffers:
            buffer.free()
        self._close_files()

    def _open(self) -> int:
        """A file without a name, which the system removes however the process ends."""
        folder = max(self._spill_dirs, key=_free_bytes)
        try:
            with tempfile.TemporaryFile(prefix="sparkdl-", dir=folder) as file:
                descriptor = os.dup(file.fileno())
        except OSError as error:
            raise self._cannot_spill(folder, error) from None
        self._files[descriptor] = folder
        return descriptor

    def _cannot_spill(self, folder: str, error: OSError) -> OSError:
        return OSError(
            error.errno,
            f"the rows outgrew shard_memory ({self._memory:,} bytes) and cannot be spilled to "
            f"{folder!r}: {error.strerror}; make room there, raise shard_memory or add workers",
        )


def _free_bytes(folder: str) -> int:
    return shutil.disk_usage(folder).free if os.access(folder, os.W_OK) else -1


def _close_all(files: dict[int, str]) -> None:
    for file in files:
        os.close(file)
