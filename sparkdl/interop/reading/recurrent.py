"""The rules of recurrent layers."""

from collections.abc import Sequence

from sparkdl import ops
from sparkdl.interop import gates
from sparkdl.interop.reading.rules import reads, require
from sparkdl.interop.reading.values import Known, batch_axes
from sparkdl.language import Tensor, apply_all
from sparkdl.primitives.elementwise import Cast
from sparkdl.primitives.recurrent import Cell, Recurrent

_DIRECTIONS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
_ACTIVATIONS = {"lstm": ["Sigmoid", "Tanh", "Tanh"], "gru": ["Sigmoid", "Tanh"]}


@reads("LSTM")
def _lstm(
    *operands: Tensor | None,
    hidden_size: int | None = None,
    activations: list[str] | None = None,
    direction: str = "forward",
    input_forget: int = 0,
    layout: int = 0,
) -> Sequence[Tensor]:
    require("input_forget", input_forget, 0)
    if len(operands) > 7 and operands[7] is not None:
        raise ValueError("peepholes are not supported")
    return _recurrent("lstm", hidden_size, activations, direction, layout, *operands[:7])


@reads("GRU")
def _gru(
    *operands: Tensor | None,
    hidden_size: int | None = None,
    activations: list[str] | None = None,
    direction: str = "forward",
    layout: int = 0,
    linear_before_reset: int = 0,
) -> Sequence[Tensor]:
    require("linear_before_reset", linear_before_reset, 1)
    return _recurrent("gru", hidden_size, activations, direction, layout, *operands)


def _recurrent(
    cell: Cell,
    hidden_size: int | None,
    activations: list[str] | None,
    direction: str,
    layout: int,
    *operands: Tensor | None,
) -> Sequence[Tensor]:
    """With `layout` 0, x is (steps, batch, inputs), y (steps, directions, batch, hidden), and each
    state (directions, batch, hidden). With 1 the batch comes first in all of them."""
    x, weight_ih, weight_hh, bias, lengths, *states = (*operands, None, None, None, None)[:7]
    assert x is not None
    assert weight_ih is not None
    assert weight_hh is not None
    require("direction", direction, *_DIRECTIONS)
    require("layout", layout, 0, 1)
    reversals, (count, stacked, hidden) = _DIRECTIONS[direction], weight_hh.shape
    require("the count of directions", count, len(reversals))
    require("activations", activations, _ACTIVATIONS[cell] * count, None)
    require("hidden_size", hidden_size, hidden, None)
    require("the batch axis", batch_axes(x.shape), [1 - layout], [])
    if lengths is not None and (cast := lengths._value()).primitive == Cast("int64"):
        lengths = Tensor(cast.operand())  # so that an input is still seen to be the lengths
    cuts = gates.rows(gates.THEIRS[cell], gates.OURS[cell], hidden)
    x = x if layout else x.transpose(0, 1)
    first = [None if _is_zero(state) else state for state in states]
    results = []
    for i, reverse in enumerate(reversals):
        arrays = [weight_ih[i], weight_hh[i]]
        arrays += [] if bias is None else [bias[i][:stacked], bias[i][stacked:]]
        ours = [ops.cat([each[start:stop] for start, stop in cuts], 0) for each in arrays]
        own = [None if state is None else state.select(layout, i) for state in first]
        weights = [*ours, None, None][:4]
        results.append(apply_all(Recurrent(cell, reverse), x, *weights, lengths, *own)[:-1])
    ys, *last = zip(*results, strict=True)
    y = ops.stack(ys, 2) if layout else ops.stack([each.transpose(0, 1) for each in ys], 1)
    if lengths is not None and any(state is not None for state in first):
        live = (lengths > 0).unsqueeze(1)  # as ONNX Runtime ends an empty sequence
        last = [tuple(state * live for state in kind) for kind in last]
    return [y, *(ops.stack(kind, layout) for kind in last)]


def _is_zero(state: Tensor | None) -> bool:
    return isinstance(state, Known) and not any(array.any() for array in state.arrays)
