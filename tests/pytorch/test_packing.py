"""LSTMs and GRUs on packed sequences, which run here on padded ones with their lengths."""

import pytest
import torch
from torch import nn
from torch.nn.utils import rnn
from torch.nn.utils.rnn import pack_padded_sequence as pack

import sparkdl
from sparkdl.interop.pytorch.examples import arguments_of, example_for
from tests.pytorch.comparison import assert_equal, check, prepared
from tests.pytorch.custom import Custom


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(9, 3, padding_idx=0)
        self.lstm = nn.LSTM(3, 2, 2, batch_first=True, bidirectional=True)

    def forward(self, ids):
        lengths = (ids != 0).sum(1).cpu()
        packed = pack(self.words(ids), lengths, batch_first=True, enforce_sorted=False)
        steps, (h, c) = self.lstm(packed)
        _unused = rnn.pad_packed_sequence(steps)
        return torch.cat([h[-2], h[-1], c[0]], 1)


def padded_ids(rows):
    lengths = torch.arange(rows)[:, None] * 3 % 5 + 1
    return (torch.randint(1, 9, (rows, 5)) * (torch.arange(5) < lengths),)


def test_last_states(tmp_path):
    functions = pack, rnn.pad_packed_sequence, nn.LSTM.forward
    check(Classifier, padded_ids, tmp_path)
    assert functions == (pack, rnn.pad_packed_sequence, nn.LSTM.forward)


def test_an_example_is_made_though_its_rows_are_empty():
    module = Classifier()
    ids = example_for(module, arguments_of(module, [("ids",)]), ["int64"], [(5,)])["ids"]
    assert (ids.dtype, ids.any()) == (torch.int64, False)


@pytest.mark.full
@pytest.mark.parametrize("total", [5, 7])
def test_every_step_with_the_batch_second(total):
    def forward(m, x, lengths):
        first = m.linear(x[:, 0]).view(-1, 2, 2).transpose(0, 1).contiguous()
        packed = rnn.pack_padded_sequence(x.transpose(0, 1), lengths)
        assert isinstance(packed, rnn.PackedSequence)
        steps, last = m.gru(packed, first)
        y, lengths = rnn.pad_packed_sequence(m.lstm(steps)[0], False, -2.0, total)
        return y.transpose(0, 1) / lengths[:, None, None], last.sum(0)

    def build():
        return Custom(forward, gru=nn.GRU(4, 2, bidirectional=True), lstm=nn.LSTM(4, 3, bias=False))

    module, x = prepared(build), torch.randn(4, 5, 4).double()
    model = sparkdl.from_torch(module, (x[:2], torch.tensor([5, 0])))
    assert_equal(model, module, (x, torch.tensor([4, 4, 2, 1])))
