"""The rules of lookups, padding masks and recurrent layers."""

from collections.abc import Sequence

from sparkdl import ops
from sparkdl.interop import gates
from sparkdl.interop.reading.rules import reads, require
from sparkdl.interop.reading.values import Known, batch_axes, constant, integers
from sparkdl.nn.embedding import _exact
from sparkdl.nn.tensor import Tensor, apply, apply_all, binary
from sparkdl.primitives.comparison import Matches
from sparkdl.primitives.embedding import Embedding
from sparkdl.primitives.movement import Select
from sparkdl.primitives.recurrent import Cell, Recurrent

MOST_PICKS = 4096

_DIRECTIONS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
_ACTIVATIONS = {"lstm": ["Sigmoid", "Tanh", "Tanh"], "gru": ["Sigmoid", "Tanh"]}


@reads("Gather", moves=True)
def _gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    """A lookup in a table by ids, or a pick of fixed places from any tensor."""
    axis = x._row_axis(axis)
    is_table = axis == 0 and not batch_axes(x.shape)
    if isinstance(x, Known) and constant(x).dtype.kind != "f":
        raise ValueError("expected a table of floats")
    if isinstance(indices, Known):
        places = integers(indices, "indices")
        if not indices.shape:
            return apply(Select(axis, places[0]), x)
        if not (is_table and 0 <= min(places) <= max(places) < min(x.shape[0], 2**24)):
            if len(places) > MOST_PICKS:
                raise ValueError(f"expected at most {MOST_PICKS} indices, got {len(places)}")
            picked = ops.stack([apply(Select(axis, place), x) for place in places], axis)
            return picked.reshape(*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    elif not is_table:
        raise ValueError(f"expected ids to pick a table's rows, got axis {axis} of {x.shape}")
    table = x if x.ndim == 2 else x.reshape(x.shape[0], -1)
    rows = apply(Embedding(padding=None), _exact(indices), table)
    return rows if x.ndim == 2 else rows.reshape(*indices.shape, *x.shape[1:])


@reads("Equal", integers=[0])
def _equal(ids: Tensor, value: Tensor) -> Tensor:
    """Truth values are held as floats, 0 and 1."""
    listed = integers(value, "the second operand")
    if len(listed) != 1 or value.ndim > ids.ndim:
        raise ValueError(f"expected one id to compare with, got shape {value.shape}")
    return apply(Matches(listed[0]), _exact(ids))


@reads("Not")
def _not(mask: Tensor) -> Tensor:
    return 1 - mask


@reads("LSTM", integers=[4])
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


@reads("GRU", integers=[4])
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
    require("the batch axis", batch_axes(x.shape), [1 - layout])
    cuts = gates.rows(gates.THEIRS[cell], gates.OURS[cell], hidden)
    x = x if layout else x.transpose(0, 1)
    first = [None if _is_zero(state) else state for state in states]
    results = []
    for i, reverse in enumerate(reversals):
        arrays = [weight_ih[i], weight_hh[i]]
        arrays += [] if bias is None else [bias[i][:stacked], bias[i][stacked:]]
        ours = [ops.cat([each[start:stop] for start, stop in cuts], 0) for each in arrays]
        own = [None if state is None else apply(Select(layout, i), state) for state in first]
        weights = [*ours, None, None][:4]
        results.append(apply_all(Recurrent(cell, reverse), x, *weights, lengths, *own))
    ys, *last = zip(*results, strict=True)
    y = ops.stack(ys, 2) if layout else ops.stack([each.transpose(0, 1) for each in ys], 1)
    if lengths is not None and any(state is not None for state in first):
        live = binary("min", lengths, 1).unsqueeze(1)  # as ONNX Runtime ends an empty sequence
        last = [tuple(state * live for state in kind) for kind in last]
    return [y, *(ops.stack(kind, layout) for kind in last)]


def _is_zero(state: Tensor | None) -> bool:
    return isinstance(state, Known) and not any(array.any() for array in state.arrays)
