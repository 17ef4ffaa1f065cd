"""The gradients on their way to the driver.

Whoever does the adding, each element is ((g0 + g1) + g2) + ... over the workers that have a
gradient, so every transport and aggregation gives the same bits. A frame's flags say whether it
holds a gradient at all; if so the dense slices follow, then each table's rows.
"""

from collections.abc import Iterator

import numpy as np

from sparkdl._memory import aligned_zeros
from sparkdl.exchange.buffers import SLICE_BYTES, Array, Buffers, slices, views
from sparkdl.exchange.connection import Connection
from sparkdl.exchange.frames import Kind, Stamp, expect, pack
from sparkdl.exchange.rows import SparseRows, add_rows, no_rows, pack_rows, read_rows


def _quietly() -> np.errstate:
    """A diverging run is for the training loop to report."""
    return np.errstate(over="ignore", invalid="ignore")


class _Gradient:
    """A flat gradient, with its views made once."""

    def __init__(self, buffers: Buffers, gradient: Array) -> None:
        self._dtype, self._tables = buffers.dtype, buffers.tables
        self._dense = views(gradient, buffers.dense_gradient())
        self._slices = slices(gradient, buffers.dense_gradient())
        self._scratch = aligned_zeros(SLICE_BYTES // buffers.itemsize, buffers.dtype)

    def _arriving(self, source: Connection) -> Iterator[tuple[Array, Array]]:
        """Each slice of this gradient, and the same slice of the one that `source` sends."""
        for mine in self._slices:
            theirs = self._scratch[: len(mine)]
            source.fill(theirs)
            yield mine, theirs


class GradientSum(_Gradient):
    """The driver's sum. It reads one worker at a time, so it needs one slice of scratch in all."""

    def start(self) -> None:
        self._so_far: list[Array] | None = None
        self._rows = {index: no_rows(table, self._dtype) for index, table in self._tables.items()}

    def add(self, stamp: Stamp, source: Connection, shared: list[Array] | None) -> None:
        """Add a worker's gradient, whose dense segments are at `shared` or else on the wire."""
        if not expect(source, stamp, Kind.SUM).flags:
            return
        if self._so_far is None:
            # A shared gradient is not copied: the next addition reads it where it is.
            self._so_far = self._dense if shared is None else shared
            for part in self._dense if shared is None else ():
                source.fill(part)
        else:
            self._add_dense(self._so_far, source, shared)
        for index, table in self._tables.items():
            rows = read_rows(source, table, self._dtype)
            with _quietly():
                self._rows[index] = add_rows(self._rows[index], rows)

    def finish(self) -> dict[int, SparseRows]:
        """Leave the dense sum in the driver's gradient, and return the tables' sums."""
        self._settle()
        return self._rows

    def _add_dense(
        self, so_far: list[Array], source: Connection, shared: list[Array] | None
    ) -> None:
        with _quietly():
            if shared is None:
                self._settle()
                for mine, theirs in self._arriving(source):
                    np.add(mine, theirs, out=mine)
            else:
                for first, second, out in zip(so_far, shared, self._dense, strict=True):
                    np.add(first, second, out=out)
                self._so_far = self._dense

    def _settle(self) -> None:
        if self._so_far is not self._dense:
            for index, part in enumerate(self._dense):
                part[:] = 0 if self._so_far is None else self._so_far[index]
            self._so_far = self._dense


class GradientSender(_Gradient):
    """A worker's part in the sum. `rows` has an entry for each table, or is None to add nothing."""

    def frame(
        self, stamp: Stamp, rows: list[SparseRows] | None, shared: bool
    ) -> list[bytes | Array]:
        """This worker's gradient alone."""
        parts: list[bytes | Array] = [pack(Kind.SUM, stamp, flags=rows is not None)]
        if rows is not None:
            parts += [] if shared else self._dense
            parts += [part for each in rows for part in pack_rows(each)]
        return parts

    def relay(
        self,
        stamp: Stamp,
        rows: list[SparseRows] | None,
        source: Connection | None,
        onward: Connection,
    ) -> None:
        """Add to the sum of the lower ranks as it passes from `source`, slice by slice."""
        if source is None or not expect(source, stamp, Kind.SUM).flags:
            onward.send(*self.frame(stamp, rows, shared=False))
            return
        onward.send(pack(Kind.SUM, stamp, flags=True))
        with _quietly():
            for mine, theirs in self._arriving(source):
                onward.send(theirs if rows is None else np.add(theirs, mine, out=theirs))
            for place, table in enumerate(self._tables.values()):
                lower = read_rows(source, table, self._dtype)
                onward.send(*pack_rows(lower if rows is None else add_rows(lower, rows[place])))
