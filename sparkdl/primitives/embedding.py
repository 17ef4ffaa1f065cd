"""Looking ids up in a table of rows. A single id is a bag of one, so both share kernels."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from sparkdl import _checks
from sparkdl.graph import Array, Emitter, Gradients, Lowered, Primitive, View
from sparkdl.graph.emitter import Lookup

Mode = Literal["sum", "mean", "max"]


def _copy_ids(out: Array, ids: Array, rows: int, layer: str) -> None:
    out[...] = ids
    outside = out.view(np.uint64) >= rows  # a negative id is a huge unsigned one
    if outside.any():
        raise ValueError(f"{layer}: expected ids from 0 to {rows - 1}, got {out[outside][0]}")


@dataclass(frozen=True)
class TableLookup(Primitive):
    """Takes ids and a table of (rows, width). The row `padding` gets no gradient.

    A subclass's `categorical` changes no arithmetic: it asks for a vocabulary of the ids' column.
    """

    padding: int | None

    integers = indices = (0,)

    def _look_up(self, emit: Emitter, ids: View, table: View, mode: Mode | None) -> Lowered:
        """Each bag is the last axis of `ids`, or without a `mode` one id."""
        rows, width = table.shape
        if self.padding is not None:
            _checks.integer("padding_idx", self.padding, 0, rows - 1)
        checked = emit.new(ids.shape, dtype=np.int64)
        emit.call(_copy_ids, out=checked, ids=ids, rows=rows, layer=emit.layer)
        bags = checked.reshape(-1, ids.shape[-1] if mode else 1)
        y = emit.new((*(ids.shape[:-1] if mode else ids.shape), width))
        pooling = {"mean": mode == "mean", "winner": emit.like(y) if mode == "max" else None}
        skipped = self.padding if mode else None
        emit.call("embedding", ids=bags, table=emit.dense(table), y=y, padding=skipped, **pooling)
        emit.flops += bags.size * width if mode else 0

        def backward(dy: View) -> Gradients:
            arguments = {"y": emit.dense(dy), **pooling}

            def add_to(out: View, places: View, padding: int | None) -> None:
                emit.call("embedding_backward", ids=places, table=out, padding=padding, **arguments)

            if table in emit.lookups:
                emit.lookups[table].append(Lookup(bags, self.padding, add_to))
                return []
            if dtable := emit.gradient(table):
                dtable = dtable if dtable.is_dense() else emit.new(table.shape)
                add_to(emit.zeroed(dtable), bags, self.padding)
            return [None, dtable]

        return y, backward


@dataclass(frozen=True)
class Embedding(TableLookup, name="embedding"):
    """y[..., :] = table[ids[...]]."""

    categorical: bool = False

    def lower(self, emit: Emitter, ids: View, table: View) -> Lowered:
        return self._look_up(emit, ids, table, None)


@dataclass(frozen=True)
class EmbeddingBag(TableLookup, name="embedding_bag"):
    """Pools the rows of (batch, length) ids, leaving out `padding`. An empty bag gives zeros."""

    mode: Mode
    categorical: bool = False

    def lower(self, emit: Emitter, ids: View, table: View) -> Lowered:
        if ids.rank != 2:
            raise ValueError(f"expected rows of (length,) ids, got {ids.rank - 1} axes")
        return self._look_up(emit, ids, table, self.mode)


def _measure(out: Array, ids: Array, padding: int) -> None:
    out[...] = ((ids != padding) * np.arange(1, ids.shape[1] + 1)).max(axis=1)


@dataclass(frozen=True)
class Lengths(Primitive, name="lengths"):
    """Of (batch, length) ids, the count up to the last that is not `padding`, as a float."""

    padding: int

    integers = indices = (0,)

    def lower(self, emit: Emitter, ids: View) -> Lowered:
        if ids.rank != 2:
            raise ValueError(f"expected rows of (length,) ids, got {ids.rank - 1} axes")
        y = emit.new(ids.shape[:1])
        emit.call(_measure, out=y, ids=ids, padding=self.padding)
        return y, lambda dy: []
