"""LSTM and GRU.

With `lengths=`, a tensor with one number a row, they equal PyTorch's on a packed sequence: steps
past a row's length are not read, and the output is zero there. A length of 0 leaves the state as
it began.
"""

from collections.abc import Sequence
from typing import Any

from sparkdl import _checks
from sparkdl.graph import BATCH, Size
from sparkdl.language import Tensor, apply, apply_all
from sparkdl.language.recorder import current
from sparkdl.nn.parameters import Weighted, within
from sparkdl.primitives.elementwise import Dropout
from sparkdl.primitives.movement import Concatenate
from sparkdl.primitives.recurrent import GATES, Cell, Recurrent

__all__ = ["GRU", "LSTM"]


def _joined(parts: Sequence[Tensor], axis: int) -> Tensor:
    return parts[0] if len(parts) == 1 else apply(Concatenate(axis), *parts)


class _Recurrent(Weighted):
    _cell: Cell

    def __init__(
        self,
        input_size: int | None,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.input_size = _checks.optional_integer("input_size", input_size)
        self.hidden_size = _checks.integer("hidden_size", hidden_size)
        self.num_layers = _checks.integer("num_layers", num_layers, maximum=1024)
        self.bias = _checks.flag("bias", bias)
        self.batch_first = _checks.flag("batch_first", batch_first)
        self.dropout = _checks.number("dropout", dropout, 0, 1)
        self.bidirectional = _checks.flag("bidirectional", bidirectional)

    def _run(self, x: Tensor, first: Sequence[Tensor], lengths: Tensor | None) -> Any:
        x, lengths = self._batch_first(x), _one_a_row(lengths)
        directions = (False, True) if self.bidirectional else (False,)
        shape = (self.num_layers * len(directions), BATCH, self.hidden_size)
        for state in first:
            if _checks.instance("hx", state, Tensor, "a tensor").shape != shape:
                raise ValueError(f"expected a first state of shape {shape}, got {state.shape}")
        last: list[list[Tensor]] = []
        for layer in range(self.num_layers):
            if layer and self.dropout:
                x = apply(Dropout(self.dropout), x)
            inputs = self.input_size if self.input_size and not layer else x.shape[2]
            outputs = []
            for reverse in directions:
                weights = self._weights(f"l{layer}_reverse" if reverse else f"l{layer}", inputs)
                own = [state[len(last)] for state in first]
                cell = Recurrent(self._cell, reverse)
                y, *states, _ = apply_all(cell, x, *weights, lengths, *own)
                outputs.append(y)
                last.append(states)
            x = _joined(outputs, 2)
        # A model's outputs are a flat tuple, each with the batch on its first axis.
        axis = 1 if self._is_the_network() else 0
        states = [
            _joined([s.unsqueeze(axis) for s in kind], axis) for kind in zip(*last, strict=True)
        ]
        if axis:
            return x, *states
        output = x if self.batch_first else x.transpose(0, 1)
        return output, tuple(states) if self._cell == "lstm" else states[0]

    def _is_the_network(self) -> bool:
        return current().names[id(self)][0] == ""

    def _batch_first(self, x: Tensor) -> Tensor:
        axis = 0 if self.batch_first else 1
        if x.ndim != 3 or not isinstance(x.shape[axis], Size):
            expected = (
                "(batch, steps, features)" if self.batch_first else "(steps, batch, features)"
            )
            raise ValueError(
                f"expected {expected}, since batch_first={self.batch_first}, got {x.shape}"
            )
        return x if self.batch_first else x.transpose(0, 1)

    def _weights(self, suffix: str, inputs: int) -> list[Tensor | None]:
        gates, default = GATES[self._cell] * self.hidden_size, within(self.hidden_size)
        return [
            self._parameter(f"weight_ih_{suffix}", (gates, inputs), default),
            self._parameter(f"weight_hh_{suffix}", (gates, self.hidden_size), default),
            self._parameter(f"bias_ih_{suffix}", (gates,), default) if self.bias else None,
            self._parameter(f"bias_hh_{suffix}", (gates,), default) if self.bias else None,
        ]


def _one_a_row(lengths: Tensor | None) -> Tensor | None:
    if lengths is None:
        return None
    _checks.instance(
        "lengths", lengths, Tensor, "an input of the network, or what nn.Lengths gives"
    )
    if lengths.shape[1:] not in ((), (1,)):
        raise ValueError(f"expected lengths of shape (batch,) or (batch, 1), got {lengths.shape}")
    return lengths if lengths.ndim == 1 else lengths[:, 0]


class LSTM(_Recurrent):
    """i, f, g, o = split(weight_ih @ x + bias_ih + weight_hh @ h + bias_hh)
    c = sigmoid(f) * c + sigmoid(i) * tanh(g)
    h = sigmoid(o) * tanh(c)

    Returns `output, (h, c)`. The states, like `hx`, are (layers * directions, batch, hidden_size).
    """

    _cell = "lstm"

    def forward(
        self, x: Tensor, hx: Sequence[Tensor] | None = None, *, lengths: Tensor | None = None
    ) -> Any:
        if hx is not None and not (isinstance(hx, tuple | list) and len(hx) == 2):
            _checks.refuse("hx", "a pair of tensors (h, c)", hx)
        return self._run(x, hx or (), lengths)


class GRU(_Recurrent):
    """With a = weight_ih @ x + bias_ih and b = weight_hh @ h + bias_hh, each split in three:

    r, z = sigmoid(a[0] + b[0]), sigmoid(a[1] + b[1])
    h = (1 - z) * tanh(a[2] + r * b[2]) + z * h

    Returns `output, h`. The state, like `hx`, is (layers * directions, batch, hidden_size).
    """

    _cell = "gru"

    def forward(self, x: Tensor, hx: Tensor | None = None, *, lengths: Tensor | None = None) -> Any:
        return self._run(x, () if hx is None else (hx,), lengths)
