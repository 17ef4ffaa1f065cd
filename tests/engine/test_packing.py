"""A packed network against the same one in PyTorch, padded and masked."""

import numpy as np
import pytest
import torch

import sparkdl
from sparkdl import nn, ops, optim
from sparkdl.engine import runner
from sparkdl.engine.buckets import bucket
from sparkdl.language.packing import pack
from sparkdl.model import reports, state_of
from sparkdl.model.passes import Passes
from tests.interop.test_export import go_and_return

WORDS, LENGTH, HEADS, WIDTH = 30, 11, 2, 3
FEATURES = HEADS * WIDTH


class Encoder(nn.Module):
    def __init__(self, dropout=0.0, words=WORDS):
        self.words, self.places = nn.Embedding(words, FEATURES), nn.Embedding(LENGTH, FEATURES)
        self.qkv, self.norm = nn.Linear(FEATURES, 3 * FEATURES), nn.LayerNorm(FEATURES)
        self.head, self.dropout = nn.Linear(None, 3), dropout

    def forward(self, ids):
        rows = pack(ids)
        x = self.words(rows.ids - 1) + self.places(rows.positions)
        q, k, v = self.qkv(x).reshape(x.shape[0], 3, HEADS, WIDTH).unbind(1)
        x = self.norm(x + rows.attention(q, k, v, self.dropout).flatten(1))
        pooled = [rows.first(x), rows.mean(x), rows.max(x), rows.padded(x).flatten(1)]
        return self.head(ops.cat(pooled, 1))


def in_pytorch(weights, ids):
    functional, ids = torch.nn.functional, torch.as_tensor(ids)
    real = (ids != 0)[..., None]
    x = weights["words.weight"][(ids - 1).clamp(min=0)] + weights["places.weight"]
    qkv = functional.linear(x, weights["qkv.weight"], weights["qkv.bias"])
    q, k, v = qkv.unflatten(2, (3, HEADS, WIDTH)).permute(2, 0, 3, 1, 4)
    y = functional.scaled_dot_product_attention(q, k, v, real.mT[:, None])
    x = x + y.transpose(1, 2).flatten(2)
    x = functional.layer_norm(x, [FEATURES], weights["norm.weight"], weights["norm.bias"]) * real
    largest = x.masked_fill(~real, -1e9).max(1).values * real.any(1)
    pooled = [x[:, 0], x.sum(1) / real.sum(1).clamp(min=1), largest, x.flatten(1)]
    return functional.linear(torch.cat(pooled, 1), weights["head.weight"], weights["head.bias"])


def rows_of(lengths, seed=0):
    ids = np.random.default_rng(seed).integers(1, WORDS + 1, (len(lengths), LENGTH))
    return ids * (np.arange(LENGTH) < np.array(lengths)[:, None])


def encoder(dropout=0.0, words=WORDS):
    return sparkdl.Model(Encoder(dropout, words), (LENGTH,), dtype="float64")


def leaves(model):
    return {name: torch.tensor(x, requires_grad=True) for name, x in model.state_dict().items()}


@pytest.mark.parametrize("lengths", [[3, 11, 0, 1, 6], [11, 11], [1], [0, 0], [5] * 70])
def test_outputs_and_gradients_are_pytorchs(lengths):
    model, ids = encoder(), rows_of(lengths)
    expected = in_pytorch(weights := leaves(model), ids)
    np.testing.assert_allclose(model.predict(ids), expected.detach(), atol=1e-12)
    np.testing.assert_allclose(model.forward(ids), expected.detach(), atol=1e-12)
    seed = np.random.default_rng(1).normal(size=expected.shape)
    model.backward(seed)
    expected.backward(torch.tensor(seed))
    for name, gradient in model.gradients().items():
        np.testing.assert_allclose(gradient, weights[name].grad, atol=1e-11, err_msg=name)


def test_a_fit_takes_pytorchs_steps():
    model, ids, labels = encoder(), rows_of([3, 11, 2, 1, 6, 9]), np.arange(6) % 3
    weights = leaves(model)
    optimizer = torch.optim.AdamW(weights.values(), 0.01, eps=1e-4)
    for _ in range(3):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(in_pytorch(weights, ids), torch.tensor(labels)).backward()
        optimizer.step()
    ours = optim.AdamW(0.01, eps=1e-4)
    sparkdl.fit(model, (ids, labels), loss="cross_entropy", optimizer=ours, epochs=3, batch_size=6)
    for name, array in model.state_dict().items():
        np.testing.assert_allclose(array, weights[name].detach(), atol=1e-10, err_msg=name)


def test_no_result_depends_on_the_plans_that_are_kept(monkeypatch):
    data = rows_of(np.random.default_rng(0).integers(0, LENGTH + 1, 60)), np.arange(60) % 3

    def fitted():
        model = encoder(dropout=0.2)
        sparkdl.fit(model, data, loss="cross_entropy", batch_size=8, validation=data, epochs=2)
        return model.state_dict()

    expected = fitted()
    monkeypatch.setattr(runner, "PACKED_PLANS_KEPT", 1)
    np.testing.assert_equal(fitted(), expected)


def test_long_rows_are_scored_few_at_a_time(monkeypatch):
    model, ids = encoder(), rows_of([11] * 37)
    monkeypatch.setattr("sparkdl.model.passes._TOKENS_AT_ONCE", 100)
    np.testing.assert_allclose(
        model.predict(ids), in_pytorch(leaves(model), ids).detach(), atol=1e-12
    )
    assert {shapes[0][0] for _, _, shapes in model._running().runner._plans} == {8, 5}


def test_buckets_are_few_and_waste_little():
    places, counts = np.arange(4096), range(256, 4097)
    sizes = [bucket([places < count]) for count in counts]
    assert all(count <= size < count * 1.0625 for count, size in zip(counts, sizes, strict=True))
    assert len(set(sizes)) <= 65


def test_attention_drops_in_training_only():
    model, ids = encoder(dropout=0.5), rows_of([7, 11])
    np.testing.assert_allclose(model.predict(ids), encoder().predict(ids), atol=1e-12)
    assert not np.allclose(model.forward(ids), model.predict(ids))


def test_it_saves_and_loads(tmp_path):
    model, ids = encoder(dropout=0.1), rows_of([7, 2, 11])
    model.save(tmp_path / "model")
    np.testing.assert_equal(sparkdl.load(tmp_path / "model").predict(ids), model.predict(ids))
    assert "qkv" in model.summary()


def test_it_goes_to_onnx_and_back(tmp_path):
    model = sparkdl.Model(Encoder(dropout=0.1), (LENGTH,))
    go_and_return(model, [rows_of([7, 0, 11, 1])], tmp_path / "model.onnx")


def test_a_profile_is_of_full_rows():
    plan = Passes(state_of(encoder())).runner.differentiation([(2, LENGTH)], track_inputs=False)
    reports.profile(plan, repeats=1)
    assert plan.binding.array(plan.given[0]).all()


def test_padding_inside_a_row_is_refused():
    ids = rows_of([7])
    ids[0, 2] = 0
    with pytest.raises(ValueError, match="padding 0 only at the end of a row"):
        encoder().predict(ids)


def test_only_an_input_is_packed():
    class Shifted(Encoder):
        def forward(self, ids):
            return super().forward(ids + 1)

    with pytest.raises(ValueError, match="expected to pack an input"):
        sparkdl.Model(Shifted(), (LENGTH,))
