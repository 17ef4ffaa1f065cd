"""Packed sequences, whose shapes depend on their lengths, as padded ones with those lengths.

While a module is read, its packing functions, LSTMs and GRUs are replaced with those here. They
leave two operators of our own in the exported graph.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial, partialmethod
from typing import Any, NoReturn
from unittest import mock

import torch
from torch import Tensor, nn
from torch.nn.utils import rnn
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence

from sparkdl.interop.pytorch.batch import namespaces

_LIBRARY = torch.library.Library("sparkdl", "FRAGMENT")
_LIBRARY.define(
    "recurrent(str cell, Tensor x, Tensor lengths, Tensor[] first, Tensor[] weights, bool biased, "
    "int layers, float p, bool drops, bool bidirectional) -> Tensor[]"
)
_LIBRARY.define("pad_to_longest(Tensor x) -> Tensor")


@torch.no_grad()  # type: ignore[untyped-decorator]
def _recurrent(cell: str, x: Tensor, lengths: Tensor, first: Sequence[Tensor], *rest: Any) -> Any:
    """An example's values do not count, so its lengths may be any."""
    steps = x.shape[1]
    data, sizes, order, back = pack_padded_sequence(x, lengths.clamp(1, steps), True, False)
    states = [each[:, order] for each in first]
    y, *last = getattr(torch, cell)(data, sizes, states if states[1:] else states[0], *rest)
    y, _ = pad_packed_sequence(PackedSequence(y, sizes, order, back), True, total_length=steps)
    return [y.contiguous(), *(each[:, back] for each in last)]


def _results(_: str, x: Tensor, __: Tensor, first: Sequence[Tensor], *rest: Any) -> list[Tensor]:
    width = first[0].shape[2] * (2 if rest[-1] else 1)
    return [x.new_empty(*x.shape[:2], width), *(each.new_empty(each.shape) for each in first)]


_LIBRARY.impl("recurrent", _recurrent, "CPU")
_LIBRARY.impl("recurrent", _results, "Meta")
_LIBRARY.impl("pad_to_longest", torch.clone, "CompositeExplicitAutograd")


class _Padded(PackedSequence):  # type: ignore[misc]
    """`steps` has the batch first."""

    steps: Tensor
    lengths: Tensor

    def __new__(cls, steps: Tensor, lengths: Tensor) -> "_Padded":
        padded = tuple.__new__(cls)
        padded.steps, padded.lengths = steps, lengths
        return padded

    def _refuse(self, *_: object) -> NoReturn:
        raise ValueError("a packed sequence can go only to an LSTM, a GRU or pad_packed_sequence")

    __iter__ = __getitem__ = _refuse
    data = batch_sizes = sorted_indices = unsorted_indices = property(_refuse)


def _pack(
    input: Tensor, lengths: Any, batch_first: bool = False, enforce_sorted: bool = True
) -> _Padded:
    if not isinstance(lengths, Tensor):
        raise ValueError("expected a packed sequence's lengths as a tensor, without .tolist()")
    return _Padded(input if batch_first else input.transpose(0, 1), lengths.long())


def _pad(
    sequence: _Padded,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    x, lengths = sequence.steps, sequence.lengths
    if total_length is None:  # which is refused only if the result is used
        x = torch.ops.sparkdl.pad_to_longest(x)
    elif total_length != x.shape[1]:
        if total_length < x.shape[1]:
            raise ValueError(f"expected a total_length of {x.shape[1]} or more, got {total_length}")
        x = nn.functional.pad(x, [0, 0] * (x.ndim - 2) + [0, total_length - x.shape[1]])
    beyond = torch.arange(x.shape[1]) >= lengths[:, None]
    x = x.masked_fill(beyond[(..., *[None] * (x.ndim - 2))], padding_value)
    return x if batch_first else x.transpose(0, 1), lengths


def _forward(layer: Any, usual: Any, input: Any, hx: Any = None) -> Any:
    if not isinstance(input, _Padded):
        return usual(layer, input, hx)
    if layer.proj_size:
        raise ValueError("expected an LSTM with proj_size=0")
    layer._update_flat_weights()
    x, cell = input.steps, layer.mode.lower()
    if hx is None:
        zeros = x.new_zeros(
            layer.num_layers * (1 + layer.bidirectional), x.shape[0], layer.hidden_size
        )
        hx = (zeros, zeros) if cell == "lstm" else zeros
    run = partial(torch.ops.sparkdl.recurrent, cell, x, input.lengths)
    settings = layer.bias, layer.num_layers, layer.dropout, layer.training, layer.bidirectional
    y, *last = run([*hx] if cell == "lstm" else [hx], layer._flat_weights, *settings)
    return _Padded(y, input.lengths), tuple(last) if cell == "lstm" else last[0]


@contextmanager
def without_packing(module: Any) -> Iterator[None]:
    """The files of `module` may have imported the functions under any name."""
    with ExitStack() as patches:
        for kind in nn.LSTM, nn.GRU:
            forward = partialmethod(_forward, kind.forward)
            patches.enter_context(mock.patch.object(kind, "forward", forward))
        for names in [vars(rnn), *namespaces(module)]:
            for theirs, ours in (pack_padded_sequence, _pack), (pad_packed_sequence, _pad):
                for name in [name for name, each in names.items() if each is theirs]:
                    names[name] = ours
                    patches.callback(names.__setitem__, name, theirs)
        yield
