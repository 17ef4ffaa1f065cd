"""One layer of an LSTM or a GRU, in one direction."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sparkdl.graph import Array, Emitter, Primitive, Type, View
from sparkdl.primitives.product import require_bias

Cell = Literal["lstm", "gru"]

GATES = {"lstm": 4, "gru": 3}
# A step's record is four slots of gates, the hidden state before the step, and an LSTM's cell.
_SLOTS = {"lstm": 6, "gru": 5}
_STAGGER = 16  # elements between records, or they would all compete for a few sets of the cache


def _check_lengths(lengths: Array, steps: int, layer: str) -> None:
    unfit = lengths != np.floor(lengths.clip(0, steps))
    if unfit.any():
        raise ValueError(
            f"{layer}: expected lengths that are whole numbers from 0 to {steps}, "
            f"got {lengths[unfit][0]:g}"
        )


def _by_step(emit: Emitter, x: View) -> View:
    """(batch, steps, width) as the kernels take it: steps first, and no gaps on the last axis."""
    return (x if x.strides[2] == 1 else emit.dense(x)).permute((1, 0, 2))


def _states(emit: Emitter, first: int, starts: Sequence[View | None]) -> dict[str, View]:
    """The results from number `first` on, which a kernel takes from `starts` to the end."""
    states = {}
    for i, start in enumerate(starts):
        state = emit.result(first + i)
        states["hc"[i]] = emit.copy(state, start) if start else emit.zeroed(state)
    return states


@dataclass(frozen=True)
class Recurrent(Primitive, name="recurrent"):
    """Takes x of (batch, steps, inputs), PyTorch's four parameters, lengths of (batch,), and the
    first h and c of (batch, hidden). Gives y of (batch, steps, hidden), the last h, an LSTM's last
    c, and the steps' records. Steps past a row's length are not read, and y is zero there."""

    cell: Cell
    reverse: bool = False

    @property
    def states(self) -> int:
        return 2 if self.cell == "lstm" else 1

    @property
    def visible(self) -> int:
        return 1 + self.states

    def infer(
        self,
        x: Type,
        weight_ih: Type,
        weight_hh: Type,
        bias_ih: Type | None = None,
        bias_hh: Type | None = None,
        lengths: Type | None = None,
        h0: Type | None = None,
        c0: Type | None = None,
    ) -> Sequence[Type]:
        if x.rank != 3:
            raise ValueError(f"expected rows of (steps, features), got {x.rank - 1} axes")
        (rows, steps, given), (_, inputs), (_, hidden) = x.shape, weight_ih.shape, weight_hh.shape
        gates = GATES[self.cell] * hidden
        if given != inputs:
            raise ValueError(f"expected {inputs} input features, got {given}")
        if (found := (weight_ih.shape[0], weight_hh.shape[0])) != (gates, gates):
            raise ValueError(f"expected weights of {gates} rows, got {found}")
        for bias in (bias_ih, bias_hh):
            require_bias(bias, gates)
        if lengths and lengths.shape != (rows,):
            raise ValueError(f"expected {rows} lengths, got shape {lengths.shape}")
        for state in filter(None, (h0, c0)):
            if state.shape != (expected := (rows, hidden)):
                raise ValueError(f"expected a first state of shape {expected}, got {state.shape}")
        record = (steps, rows, _SLOTS[self.cell] * hidden + _STAGGER)
        shapes = (rows, steps, hidden), *[(rows, hidden)] * self.states, record
        return [Type("float", shape) for shape in shapes]

    def flops(self, result: Type, *operands: Type) -> int:
        return int(2 * result.shape[0] * result.shape[1] * (operands[1].size + operands[2].size))

    def lower(
        self,
        emit: Emitter,
        x: View,
        weight_ih: View,
        weight_hh: View,
        bias_ih: View | None = None,
        bias_hh: View | None = None,
        lengths: View | None = None,
        h0: View | None = None,
        c0: View | None = None,
    ) -> Sequence[View | None]:
        if lengths:
            emit.call(_check_lengths, lengths=lengths, steps=x.shape[1], layer=emit.layer)
        y, saved = emit.result(), emit.optional(1 + self.states)
        states = _states(emit, 1, (h0, c0)[: self.states])
        emit.call(
            self.cell,
            x=_by_step(emit, x),
            y=_by_step(emit, y),
            **states,
            **emit.all_dense(weight_ih=weight_ih, weight_hh=weight_hh, lengths=lengths),
            **emit.all_dense(bias_ih=bias_ih, bias_hh=bias_hh),
            saved=saved,
            reverse=self.reverse,
        )
        return y, *states.values(), saved


@dataclass(frozen=True)
class RecurrentGradient(Primitive):
    """Gives the gradients of x, the four parameters and the first states. It turns the gates in the
    steps' records into their gradients, so it must be their only reader."""

    forward: Recurrent

    def infer(self, x: Type, weight_ih: Type, weight_hh: Type, *_: Type | None) -> Sequence[Type]:
        gates, hidden = weight_hh.shape
        states = [(x.shape[0], hidden)] * self.forward.states
        shapes = x.shape, weight_ih.shape, weight_hh.shape, (gates,), (gates,), *states
        return [Type("float", shape) for shape in shapes]

    def lower(
        self,
        emit: Emitter,
        x: View,
        weight_ih: View,
        weight_hh: View,
        lengths: View | None,
        saved: View,
        dy: View | None,
        *dlast: View | None,
    ) -> Sequence[View | None]:
        gates, hidden = weight_hh.shape
        dx, dw_ih, dw_hh, db_ih, db_hh = map(emit.optional, range(5))
        dstates, lengths = _states(emit, 5, dlast), lengths and emit.dense(lengths)
        emit.call(
            f"{self.forward.cell}_backward",
            x=dx and _by_step(emit, dx),
            y=dy and _by_step(emit, dy),
            **dstates,
            **emit.all_dense(weight_ih=weight_ih, weight_hh=weight_hh, lengths=lengths),
            saved=saved,
            reverse=self.forward.reverse,
        )

        def add_up(source: View, dweight: View | None, dbias: View | None, *slots: range) -> None:
            """One side's parameter gradients, from the gates' that lie in `slots` of `saved`."""
            done = 0
            for columns in slots if dweight or dbias else ():
                part = range(done, done := done + len(columns))
                emit.call(
                    "recurrent_weight_gradient",
                    gates=saved.narrow(2, columns),
                    x=source,
                    lengths=lengths,
                    weight=dweight and dweight.narrow(0, part),
                    bias=dbias and dbias.narrow(0, part),
                )

        add_up(_by_step(emit, x), dw_ih, db_ih, range(gates))
        before = saved.narrow(2, range(4 * hidden, 5 * hidden))
        if self.forward.cell == "lstm":
            add_up(before, dw_hh, db_hh, range(gates))
        else:  # the reset gate scales the hidden side of the last gate, which so has its own slot
            add_up(before, dw_hh, db_hh, range(2 * hidden), range(3 * hidden, 4 * hidden))
        return dx, dw_ih, dw_hh, db_ih, db_hh, *dstates.values()
