"""One layer of an LSTM or a GRU, in one direction."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from sparkdl.graph import Array, Emitter, Gradients, Lowered, Primitive, View
from sparkdl.primitives.linear import require_bias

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


@dataclass(frozen=True)
class Recurrent(Primitive, name="recurrent"):
    """Takes x of (batch, steps, inputs), PyTorch's four parameters, lengths of (batch,), and the
    first h and c of (batch, hidden). Returns y of (batch, steps, hidden), the last h, and an
    LSTM's last c. Steps past a row's length are not read, and y is zero there."""

    cell: Cell
    reverse: bool = False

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
    ) -> Lowered:
        self._check(x, weight_ih, weight_hh, [bias_ih, bias_hh], lengths, [h0, c0])
        (rows, steps, _), (gates, hidden) = x.shape, weight_hh.shape
        weight_ih, weight_hh = emit.dense(weight_ih), emit.dense(weight_hh)
        bias_ih, bias_hh, lengths = (v and emit.dense(v) for v in (bias_ih, bias_hh, lengths))
        if lengths:
            emit.call(_check_lengths, lengths=lengths, steps=steps, layer=emit.layer)

        def running(*starts: View | None) -> dict[str, View]:
            """States that a kernel takes from their first value to their last, in place."""
            fresh = {name: emit.new((rows, hidden)) for name in ("hc" if self._lstm else "h")}
            for state, start in zip(fresh.values(), starts, strict=False):
                emit.copy(state, start) if start else emit.zeroed(state)
            return fresh

        record = (steps, rows, _SLOTS[self.cell] * hidden + _STAGGER)
        saved = emit.new(record) if emit.training else None
        inputs, y, states = _by_step(emit, x), emit.new((rows, steps, hidden)), running(h0, c0)
        shared = {"weight_ih": weight_ih, "weight_hh": weight_hh, "saved": saved}
        shared |= {"lengths": lengths}
        biases = {"bias_ih": bias_ih, "bias_hh": bias_hh}
        ends = {"x": inputs, "y": _by_step(emit, y)}
        emit.call(self.cell, **ends, **states, **shared, **biases, reverse=self.reverse)
        emit.flops += 2 * rows * steps * (weight_ih.size + weight_hh.size)

        def summed(
            source: View, weight: View, bias: View | None, slots: list[range]
        ) -> list[View | None]:
            """One side's parameter gradients, from the gates' that lie in `slots` of `saved`."""
            assert saved
            dweight, dbias, done = emit.gradient(weight), emit.gradient(bias), 0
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
            return [dweight, dbias]

        def backward(dy: View | None, *dlast: View | None) -> Gradients:
            assert saved
            dx, dstates = emit.new(x.shape) if x.tracked else None, running(*dlast)
            ends = {"x": dx and _by_step(emit, dx), "y": dy and _by_step(emit, dy)}
            emit.call(f"{self.cell}_backward", **ends, **dstates, **shared, reverse=self.reverse)
            # The reset gate scales the hidden side of a GRU's last gate, which so has its own slot.
            apart = [range(2 * hidden), range(3 * hidden, 4 * hidden)]
            before = saved.narrow(2, range(4 * hidden, 5 * hidden))
            dw_ih, db_ih = summed(inputs, weight_ih, bias_ih, [range(gates)])
            dw_hh, db_hh = summed(
                before, weight_hh, bias_hh, [range(gates)] if self._lstm else apart
            )
            return [dx, dw_ih, dw_hh, db_ih, db_hh, None, *dstates.values()]

        return [y, *states.values()], backward

    @property
    def _lstm(self) -> bool:
        return self.cell == "lstm"

    def _check(
        self,
        x: View,
        weight_ih: View,
        weight_hh: View,
        biases: list[View | None],
        lengths: View | None,
        states: list[View | None],
    ) -> None:
        if x.rank != 3:
            raise ValueError(f"expected rows of (steps, features), got {x.rank - 1} axes")
        (_, inputs), (_, hidden) = weight_ih.shape, weight_hh.shape
        gates = GATES[self.cell] * hidden
        if x.shape[2] != inputs:
            raise ValueError(f"expected {inputs} input features, got {x.shape[2]}")
        if (found := (weight_ih.shape[0], weight_hh.shape[0])) != (gates, gates):
            raise ValueError(f"expected weights of {gates} rows, got {found}")
        for bias in biases:
            require_bias(bias, gates)
        if lengths and lengths.shape != x.shape[:1]:
            raise ValueError(f"expected {x.shape[0]} lengths, got shape {lengths.shape}")
        for state in filter(None, states):
            if state.shape != (expected := (x.shape[0], hidden)):
                raise ValueError(f"expected a first state of shape {expected}, got {state.shape}")
