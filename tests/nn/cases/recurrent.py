import numpy as np
import torch
from torch.nn.utils import rnn

from tests.nn.case import Case, Drawn, network

STEPS = 5
LENGTHS = np.array([2, STEPS, 1, 4])


def _everything(output, states):
    states = states if isinstance(states, tuple) else (states,)
    return output, *(state.transpose(0, 1) for state in states)


def _run(layer, x, lengths):
    """Our `lengths=` is PyTorch's packed sequence."""
    if not isinstance(layer, torch.nn.Module):
        return layer(x, lengths=lengths)
    packed = rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
    output, states = layer(packed)
    return rnn.pad_packed_sequence(output, batch_first=True, total_length=STEPS)[0], states


def _plain(x, layer):
    return _everything(*layer(x))


def _steps_first(x, layer):
    return layer(x.transpose(0, 1))[0][-1]


def _given_state(x, *states, layer):
    hx = tuple(state.transpose(0, 1).contiguous() for state in states)
    return _everything(*layer(x, hx if len(hx) > 1 else hx[0]))


def _measure(nn):
    return (lambda words: (words != 0).sum(1)) if nn is torch.nn else nn.Lengths()


def _packed(kind, last_only=False, **options):
    def forward(x, words, layer, measure):
        output, states = _run(layer, x, lengths=measure(words))
        return states[0][-1] if last_only else _everything(output, states)

    def build(nn):
        layer = getattr(nn, kind)(3, 5, batch_first=True, **options)
        return network(nn, forward, layer=layer, measure=_measure(nn))

    words = Drawn((STEPS,), lambda random, size: 7 * (np.arange(STEPS) < LENGTHS[:, None]))
    return Case(build, (STEPS, 3), words, rows=len(LENGTHS))


def _case(forward, make, *states, rows=3):
    return Case(lambda nn: network(nn, forward, layer=make(nn)), (STEPS, 3), *states, rows=rows)


CASES = [
    _case(_plain, lambda nn: nn.LSTM(3, 19, batch_first=True), rows=70),
    _case(_plain, lambda nn: nn.GRU(3, 19, batch_first=True), rows=70),
    _case(_plain, lambda nn: nn.LSTM(3, 1, 2, False, True, bidirectional=True), rows=1),
    _case(_steps_first, lambda nn: nn.LSTM(3, 4, 2)),
    _case(_steps_first, lambda nn: nn.GRU(3, 4, bias=False, bidirectional=True)),
    _case(_given_state, lambda nn: nn.LSTM(3, 6, 2, True, True, 0, True), (4, 6), (4, 6)),
    _case(_given_state, lambda nn: nn.GRU(3, 6, 3, batch_first=True), (3, 6)),
    _packed("LSTM", num_layers=2, bidirectional=True),
    _packed("LSTM", last_only=True),
    _packed("GRU", num_layers=2, bidirectional=True),
]
