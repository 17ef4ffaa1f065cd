"""Looking ids up in a table of rows. A single id is a bag of one, so both share kernels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sparkdl import _checks
from sparkdl.graph import Array, Emitter, Primitive, Shape, Type, View
from sparkdl.primitives.indexing import check_range

Mode = Literal["sum", "mean", "max"]


@dataclass(frozen=True)
class TableLookup(Primitive):
    """Takes ids and a table of (rows, width). The row `padding` gets no gradient. The second result
    is the place in its bag of each maximum.

    A subclass's `categorical` changes no arithmetic: it asks for a vocabulary of the ids' column.
    """

    padding: int | None
    indices = (0,)

    @property
    def pooling(self) -> Mode | None:
        """Over the last axis of the ids."""
        return None

    def infer(self, ids: Type, table: Type) -> Sequence[Type]:
        if table.rank != 2:
            raise ValueError(f"expected a table of (rows, width), got shape {table.shape}")
        if self.padding is not None:
            _checks.integer("padding_idx", self.padding, 0, table.shape[0] - 1)
        if self.pooling and ids.rank != 2:
            raise ValueError(f"expected rows of (length,) ids, got {ids.rank - 1} axes")
        return [
            Type("float", (*(ids.shape[:-1] if self.pooling else ids.shape), table.shape[1]))
        ] * 2

    def flops(self, result: Type, *operands: Type) -> int:
        return int(operands[0].size * result.shape[-1]) if self.pooling else 0

    def bags(self, emit: Emitter, ids: View) -> View:
        return emit.dense(ids).reshape(-1, ids.shape[-1] if self.pooling else 1)

    def checked_bags(self, emit: Emitter, ids: View, rows: int) -> View:
        bags = self.bags(emit, ids)
        emit.call(check_range, indices=bags, start=0, end=rows, noun="ids", layer=emit.layer)
        return bags

    def lower(self, emit: Emitter, ids: View, table: View) -> Sequence[View | None]:
        bags = self.checked_bags(emit, ids, table.shape[0])
        return self.look_up(emit, bags, table, self.padding if self.pooling else None)

    def look_up(
        self, emit: Emitter, bags: View, table: View, skip: int | None, first_result: int = 0
    ) -> Sequence[View | None]:
        y = emit.result(first_result)
        winner = emit.result(first_result + 1) if self.pooling == "max" else None
        emit.call(
            "embedding",
            ids=bags,
            table=emit.dense(table),
            y=y,
            padding=skip,
            mean=self.pooling == "mean",
            winner=winner,
        )
        return y, winner

    def add_gradient(
        self, emit: Emitter, out: View, bags: View, dy: View, winner: View | None, skip: int | None
    ) -> None:
        pooling = {"mean": self.pooling == "mean", "winner": winner}
        dy = emit.dense(dy)
        emit.call("embedding_backward", ids=bags, table=out, y=dy, padding=skip, **pooling)


@dataclass(frozen=True)
class Embedding(TableLookup, name="embedding"):
    """y[..., :] = table[ids[...]]."""

    categorical: bool = False


@dataclass(frozen=True)
class EmbeddingBag(TableLookup, name="embedding_bag"):
    """Pools the rows of (batch, length) ids, leaving out `padding`. An empty bag gives zeros."""

    mode: Mode
    categorical: bool = False

    @property
    def pooling(self) -> Mode:
        return self.mode


@dataclass(frozen=True)
class TableGradient(Primitive):
    """The gradient of a whole table of `shape`, from one lookup's ids, gradient and winners."""

    lookup: TableLookup
    shape: Shape
    indices = (0,)

    def infer(self, ids: Type, dy: Type, winner: Type | None) -> Type:
        return Type("float", self.shape)

    def lower(self, emit: Emitter, ids: View, dy: View, winner: View | None) -> View:
        out, lookup = emit.zeroed(emit.result()), self.lookup
        lookup.add_gradient(emit, out, lookup.bags(emit, ids), dy, winner, lookup.padding)
        return out


@dataclass(frozen=True)
class TouchedRows(Primitive):
    """The sum of several `TableGradient`s, whose operands it takes in turn, at a cost that ignores
    the rows that no id names. Gives a count, and that many sorted indices and their rows."""

    lookups: tuple[TableLookup, ...]
    shape: Shape
    any_dtype = True

    def infer(self, *operands: Type) -> Sequence[Type]:
        most = min(self.shape[0], sum(ids.size for ids in operands[::3]) or 1)
        return Type("int64", (1,)), Type("int64", (most,)), Type("float", (most, self.shape[1]))

    def lower(self, emit: Emitter, *operands: View) -> Sequence[View]:
        count, indices, rows = map(emit.result, range(3))
        bags = [each.bags(emit, ids) for each, ids in zip(self.lookups, operands[::3], strict=True)]
        places = [emit.new(each.shape, dtype=np.int64) for each in bags]
        emit.call(self._number, bags=bags, places=places, count=count, indices=indices, rows=rows)
        for i, lookup in enumerate(self.lookups):
            _, dy, winner = operands[3 * i : 3 * i + 3]
            lookup.add_gradient(emit, rows, places[i], dy, winner, skip=None)
        return count, indices, rows

    def _number(
        self, bags: list[Array], places: list[Array], count: Array, indices: Array, rows: Array
    ) -> None:
        """Padding gets the place -1, which the kernel passes over."""
        paddings = (-1 if each.padding is None else each.padding for each in self.lookups)
        real = [each != padding for each, padding in zip(bags, paddings, strict=True)]
        kept = [each[mask] for each, mask in zip(bags, real, strict=True)]
        found, numbers = distinct(np.concatenate([indices[:0], *kept]), self.shape[0])
        for out, mask, own in zip(places, real, kept, strict=True):
            out.fill(-1)
            out[mask], numbers = numbers[: len(own)], numbers[len(own) :]
        count[0] = len(found)
        indices[: len(found)] = found
        rows[: len(found)] = 0


def distinct(ids: Array, rows: int) -> tuple[Array, Array]:
    """The ids in order without repeats, and each id's place among those."""
    if 16 * len(ids) < rows:
        return np.unique(ids, return_inverse=True)
    touched = np.zeros(rows, bool)  # many ids are marked sooner than they are sorted
    touched[ids] = True
    return np.flatnonzero(touched), touched.cumsum()[ids] - 1


@dataclass(frozen=True)
class Lengths(Primitive, name="lengths"):
    """Of (batch, length) ids, the count up to the last that is not `padding`, as a float."""

    padding: int
    indices = (0,)

    def infer(self, ids: Type) -> Type:
        if ids.rank != 2:
            raise ValueError(f"expected rows of (length,) ids, got {ids.rank - 1} axes")
        return Type("float", ids.shape[:1])
