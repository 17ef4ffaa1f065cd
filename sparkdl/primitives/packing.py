"""Rows of tokens laid end to end, so that no work is spent on padding.

Each primitive takes the padded (batch, length) ids, which say where the rows lie: 0 is padding, at
a row's end. The packed axis may be longer than the rows together. The filler after them belongs to
no row, so nothing of it reaches a row's result, and its gradient is zero.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from sparkdl import _checks
from sparkdl.graph import TOKENS, Array, Emitter, Primitive, Size, Type, View

Pooling = Literal["first", "mean", "max"]

FILLER = 1


def require_padded(ids: Type) -> None:
    if ids.rank != 2:
        raise ValueError(f"expected rows of (length,) ids, got {ids.rank - 1} axes")


def _require_packed(x: Type, ids: Type) -> None:
    require_padded(ids)
    if x.rank != 2 or (isinstance(ids.shape[0], Size) and x.shape[0] != TOKENS):
        raise ValueError(f"expected packed values of (tokens, features), got shape {x.shape}")


def _rows(ids: Array) -> Iterator[tuple[int, slice]]:
    """Each row that has tokens, and where they lie."""
    end = 0
    for row, length in enumerate(np.count_nonzero(ids, axis=1).tolist()):
        if length:
            yield row, slice(end, end := end + length)


@dataclass(frozen=True)
class Pack(Primitive, name="pack"):
    """The ids that are not 0, and the place of each in its row. The id `skipped` has the place
    -1, and does not count towards that of others."""

    skipped: int = field(default=0, metadata={"omit_default": True})
    tokens: int | Size = field(default=TOKENS, kw_only=True)
    indices = packs = (0,)

    @property
    def visible(self) -> int:
        return 2

    def sized(self, sizes: Mapping[str, int]) -> Primitive:
        return Pack(self.skipped, tokens=TOKENS.at(sizes))

    def infer(self, ids: Type) -> Sequence[Type]:
        require_padded(ids)
        return [Type("int64", (self.tokens,))] * 2

    def lower(self, emit: Emitter, ids: View) -> Sequence[View]:
        packed, positions = emit.result(0), emit.result(1)
        emit.call(self._pack, packed=packed, positions=positions, ids=ids, layer=emit.layer)
        return packed, positions

    def _pack(self, packed: Array, positions: Array, ids: Array, layer: str) -> None:
        real = ids != 0
        if (real[:, 1:] > real[:, :-1]).any():
            raise ValueError(f"{layer}: expected the padding 0 only at the end of a row")
        rows, places = real.nonzero()
        packed[: len(rows)], packed[len(rows) :] = ids[rows, places], FILLER
        if self.skipped:
            counted = ids != self.skipped
            places = (counted.cumsum(axis=1) * counted - 1)[real]
        positions[: len(rows)], positions[len(rows) :] = places, 0


@dataclass(frozen=True)
class RowEnds(Primitive):
    """Where each row ends among the packed tokens."""

    indices = (0,)

    def infer(self, ids: Type) -> Type:
        return Type("int64", ids.shape[:1])

    def lower(self, emit: Emitter, ids: View) -> View:
        out = emit.result()
        emit.call(self._measure, out=out, ids=ids)
        return out

    def _measure(self, out: Array, ids: Array) -> None:
        np.count_nonzero(ids, axis=1).cumsum(out=out)


@dataclass(frozen=True)
class PoolTokens(Primitive, name="pool_tokens"):
    """From (tokens, features) to (batch, features). A row with no tokens gives zeros."""

    kind: Pooling
    indices = (1,)

    def __post_init__(self) -> None:
        _checks.choice("kind", self.kind, ("first", "mean", "max"))

    def infer(self, x: Type, ids: Type) -> Type:
        _require_packed(x, ids)
        return Type("float", (ids.shape[0], x.shape[1]))

    def lower(self, emit: Emitter, x: View, ids: View) -> View:
        out = emit.zeroed(emit.result())
        emit.call(self._pool, out=out, x=x, ids=ids)
        return out

    def _pool(self, out: Array, x: Array, ids: Array) -> None:
        for row, span in _rows(ids):
            if self.kind == "mean":
                out[row] = x[span].sum(0) / (span.stop - span.start)
            else:
                out[row] = x[span].max(0) if self.kind == "max" else x[span.start]


@dataclass(frozen=True)
class PoolTokensGradient(Primitive):
    """The first of equal maxima takes the whole gradient. Only "max" reads the values of `x`."""

    kind: Pooling
    indices = (2,)

    def infer(self, dy: Type, x: Type, ids: Type) -> Type:
        return Type("float", x.shape)

    def lower(self, emit: Emitter, dy: View, x: View, ids: View) -> View:
        out = emit.zeroed(emit.result())
        emit.call(self._spread, out=out, dy=dy, x=x if self.kind == "max" else None, ids=ids)
        return out

    def _spread(self, out: Array, dy: Array, x: Array | None, ids: Array) -> None:
        for row, span in _rows(ids):
            if x is not None:
                np.put_along_axis(out[span], x[span].argmax(0)[None], dy[row], 0)
            elif self.kind == "mean":
                out[span] = dy[row] / (span.stop - span.start)
            else:
                out[span.start] = dy[row]


@dataclass(frozen=True)
class Unpack(Primitive, name="unpack"):
    """From (tokens, features) to (batch, length, features), with zeros for padding."""

    indices = (1,)

    def infer(self, x: Type, ids: Type) -> Type:
        _require_packed(x, ids)
        return Type("float", (*ids.shape, x.shape[1]))

    def lower(self, emit: Emitter, x: View, ids: View) -> View:
        out = emit.zeroed(emit.result())
        emit.call(self._unpack, out=out, x=x, ids=ids)
        return out

    def _unpack(self, out: Array, x: Array, ids: Array) -> None:
        for row, span in _rows(ids):
            out[row, : span.stop - span.start] = x[span]


@dataclass(frozen=True)
class UnpackGradient(Primitive):
    tokens: int
    indices = (1,)

    def infer(self, dy: Type, ids: Type) -> Type:
        return Type("float", (self.tokens, dy.shape[2]))

    def lower(self, emit: Emitter, dy: View, ids: View) -> View:
        out = emit.zeroed(emit.result())
        emit.call(self._pack, out=out, dy=dy, ids=ids)
        return out

    def _pack(self, out: Array, dy: Array, ids: Array) -> None:
        for row, span in _rows(ids):
            out[span] = dy[row, : span.stop - span.start]
