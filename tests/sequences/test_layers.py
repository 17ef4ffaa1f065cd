"""What the shared layer cases cannot say: refusals, and what PyTorch has no answer to."""

import numpy as np
import pytest
import torch

import sparkdl
from sparkdl import nn, ops
from tests.nn.case import network
from tests.sequences.networks import last_state


@pytest.mark.parametrize("wrong", [-1, 5, 2**40])
@pytest.mark.parametrize("layer", [nn.Embedding, nn.EmbeddingBag])
def test_an_id_outside_its_table_is_named(layer, wrong):
    model = sparkdl.Model(nn.Sequential({"words": layer(5, 2)}), (2,))
    for run in (model.predict, model.forward):
        with pytest.raises(ValueError, match=rf"words .*ids from 0 to 4, got {wrong}$"):
            run([[0, 1], [wrong, 4]])
    assert len(model.predict([[0, 4]])) == 1


def test_ids_past_float32_keep_their_own_rows():
    rows, ids = 2**24 + 4, np.arange(2**24, 2**24 + 4)
    table = nn.Embedding(rows, 1, weight_init=nn.init.uniform())
    model = sparkdl.Model(network(nn, lambda x, table: table(x[:, 1]), table=table), (2,))
    got = model.predict(np.stack([0 * ids, ids], axis=1))
    np.testing.assert_array_equal(got, model._state.arrays()["table.weight"][ids])


@pytest.mark.parametrize("compute", [lambda x: x / 2, lambda x: ops.cat([x, x.exp()], 1)])
def test_ids_cannot_come_from_float_arithmetic(compute):
    shifted = network(nn, lambda x, table: table(compute(x)), table=nn.Embedding(5, 2))
    with pytest.raises(ValueError, match=r"table \(Embedding\).*arithmetic"):
        sparkdl.Model(shifted, (3,))


def test_initial_values_follow_pytorch():
    table = sparkdl.Model(nn.Embedding(500, 20, -2), (1,)).state_dict()["weight"]
    assert not table[498].any()
    assert table.std() == pytest.approx(1, abs=0.05)
    for values in sparkdl.Model(nn.LSTM(9, 100, batch_first=True), (2, 9)).state_dict().values():
        assert 0.09 < np.abs(values).max() <= 0.1 + 1e-7


def test_lengths_end_at_the_last_real_id():
    model = sparkdl.Model(nn.Lengths(padding_idx=7), (3,))
    assert model.predict([[7, 7, 7], [0, 7, 7], [1, 7, 2]]).tolist() == [0, 1, 3]


def test_padding_is_never_read():
    model, lengths = last_state(4), np.array([0, 1, 4])
    x = np.random.default_rng(0).standard_normal((3, 4, 2))
    results = []
    for filling in (0, np.nan):
        x[np.arange(4) >= lengths[:, None]] = filling
        model.zero_grad()
        results.append(
            [model.forward(x, lengths), model.backward(np.ones((3, 1))), model.gradients()]
        )
    np.testing.assert_equal(*results)
    assert np.isfinite(results[1][0]).all()


def test_an_empty_sequence_keeps_its_first_state():
    def forward(x, h, lengths, gru):
        output, last = gru(x, h.unsqueeze(0), lengths=lengths)
        return output, last[0]

    model = sparkdl.Model(
        network(nn, forward, gru=nn.GRU(1, 2, batch_first=True)), [(3, 1), (2,), ()]
    )
    output, last = model.forward(np.ones((1, 3, 1)), [[5, 6]], [0])
    dx, dh, _ = model.backward((np.ones((1, 3, 2)), [[7, 8]]))
    assert (last.tolist(), dh.tolist()) == ([[5, 6]], [[7, 8]])
    assert not any(each.any() for each in (output, dx, *model.gradients().values()))


@pytest.mark.parametrize("wrong", [-1, 5, 1.5, np.nan])
def test_a_wrong_length_is_named(wrong):
    with pytest.raises(ValueError, match=f"gru .*lengths .* from 0 to 4, got {wrong}"):
        last_state(4).predict(np.zeros((2, 4, 2)), [4, wrong])


def test_a_lone_layer_returns_its_states_with_the_batch_first():
    model = sparkdl.Model(nn.LSTM(3, 4, 2, batch_first=True), (5, 3))
    peer = torch.nn.LSTM(3, 4, 2, batch_first=True)
    model.load_state_dict({name: each.numpy() for name, each in peer.state_dict().items()})
    x = torch.linspace(-1, 1, 6 * 7 * 3).reshape(6, 7, 3)
    output, (h, c) = peer(x)
    expected = output, h.transpose(0, 1), c.transpose(0, 1)
    for got, wanted in zip(model.predict(x.numpy()), expected, strict=True):
        np.testing.assert_allclose(got, wanted.detach(), atol=1e-6)


def test_dropout_acts_between_layers_in_training_only():
    def outputs(layers):
        model = sparkdl.Model(nn.GRU(2, 8, layers, batch_first=True, dropout=0.5), (3, 2))
        return [run(np.ones((2, 3, 2)))[1] for run in (model.forward, model.predict)]

    np.testing.assert_array_equal(*outputs(1))
    trained, predicted = outputs(2)
    np.testing.assert_array_equal(trained[:, 0], predicted[:, 0])
    assert (trained[:, 1] != predicted[:, 1]).all()


@pytest.mark.parametrize(
    ("make", "shape", "message"),
    [
        (lambda: nn.LSTM(3, 4), (5, 3), r"\(steps, batch, features\), since batch_first=False"),
        (lambda: nn.GRU(2, 4, batch_first=True), (5, 3), "expected 2 input features, got 3"),
        (lambda: nn.GRU(3, 4, batch_first=True), [(5, 3), (4,)], r"state of shape \(1, batch, 4\)"),
        (lambda: nn.LSTM(3, 4, batch_first=True), [(5, 3), (4,)], "hx: expected a pair"),
        (lambda: nn.Embedding(3, 4, padding_idx=3), (5,), "padding_idx: .* at most 2"),
        (lambda: nn.EmbeddingBag(3, 4), (5, 2), r"rows of \(length,\) ids"),
        (lambda: nn.LayerNorm((2, 3)), (3,), r"end in the shape \(2, 3\)"),
        (lambda: nn.Conv1d(2, 3, 1), (2, 3, 4), r"rows of \(channels, length\)"),
        (lambda: nn.MaxPool1d(2), (4,), r"rows of \(channels, length\)"),
    ],
)
def test_mistakes_are_explained(make, shape, message):
    with pytest.raises(ValueError, match=message):
        sparkdl.Model(make(), shape)
