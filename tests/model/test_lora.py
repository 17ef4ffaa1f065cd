import copy

import numpy as np
import pytest
import torch

import sparkdl
from sparkdl import nn, optim
from sparkdl.model import from_state, state_of
from sparkdl.model.adapters import merged, merged_state_dict

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(16, 5, 6)), RANDOM.normal(size=(16, 3))


class Mixed(nn.Module):
    """A shared Linear, a weight that is read in slices, one of (inputs, outputs), and two modes."""

    def __init__(self):
        self.first = self.again = nn.Linear(6, 6)
        self.attention = nn.MultiheadAttention(6, 2, batch_first=True)
        self.matrix, self.norm = nn.Parameter((6, 4), nn.init.normal()), nn.BatchNorm1d(4)
        self.head = nn.Linear(4, 3)

    def forward(self, x):
        y = self.again(self.first(x).tanh())
        y = self.attention(y, x, x)[0].mean(1) @ self.matrix
        return self.head(self.norm(y * 2 if self.training else y))


def native():
    return sparkdl.Model(Mixed(), (5, 6), dtype="float64")


def in_pytorch():
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(6, 2, 8, dropout=0, batch_first=True)
    return torch.nn.Sequential(layer, torch.nn.Flatten(), torch.nn.Linear(30, 3)).double()


def imported():
    return sparkdl.from_torch(in_pytorch(), torch.from_numpy(X))


def trained(model):
    sparkdl.fit(model, (X, Y), loss="mse", optimizer=optim.AdamW(0.05), epochs=3, progress=False)
    return model


def adapters_of(*layers):
    return {f"{layer}.lora_{half}.weight" for layer in layers for half in "AB"}


@pytest.mark.parametrize(
    ("make", "layers", "head"),
    [
        (native, ["first", "attention.in_proj_weight", "attention.out_proj", "matrix"], "head"),
        (
            imported,
            ["0.self_attn.in_proj_weight", "0.self_attn.out_proj", "0.linear1", "0.linear2"],
            "2",
        ),
    ],
)
def test_it_starts_equal_and_only_adapters_and_the_head_train(make, layers, head, tmp_path):
    model = make()
    original, tuned = model.state_dict(), sparkdl.lora(model, rank=2)
    np.testing.assert_allclose(tuned.predict(X), model.predict(X), rtol=0, atol=1e-12)
    before, expected = tuned.state_dict(), adapters_of(*layers) | {f"{head}.weight", f"{head}.bias"}
    after = trained(tuned).state_dict()
    assert {name for name in after if (after[name] != before[name]).any()} == expected
    layout = state_of(tuned).layout  # what travels and has optimizer state is the changing part
    assert {name for name, at in layout.offsets.items() if at < layout.changing} == expected
    np.testing.assert_equal(model.state_dict(), original)
    tuned.save(tmp_path)
    np.testing.assert_array_equal(sparkdl.load(tmp_path).predict(X), tuned.predict(X))
    model.load_state_dict(merged_state_dict(sparkdl.load(tmp_path)))
    model.freeze()
    plain = from_state(merged(state_of(tuned)))
    np.testing.assert_allclose(plain.predict(X), tuned.predict(X), rtol=0, atol=1e-10)
    assert plain.state_dict().keys() == original.keys()
    for run in sparkdl.Model.predict, sparkdl.Model.forward:
        np.testing.assert_allclose(run(tuned, X), run(model, X), rtol=0, atol=1e-10)


def test_the_gradients_are_those_of_the_merged_weight_by_the_chain_rule():
    tuned = trained(sparkdl.lora(imported(), rank=2, alpha=6))
    tuned.forward(X)
    tuned.backward(Y)
    module = sparkdl.to_torch(tuned, in_pytorch())
    module(torch.from_numpy(X)).backward(torch.from_numpy(Y))
    weights, got = tuned.state_dict(), tuned.gradients()
    for layer in "0.linear1", "0.self_attn.out_proj":
        whole = module.get_parameter(f"{layer}.weight").grad.numpy()
        a, b = sorted(adapters_of(layer))
        np.testing.assert_allclose(got[a], 3 * weights[b].T @ whole, atol=1e-10)
        np.testing.assert_allclose(got[b], 3 * whole @ weights[a].T, atol=1e-10)


def test_a_linears_whole_weight_is_not_made_again():
    model = sparkdl.Model(nn.Sequential(nn.Linear(64, 32), nn.Linear(32, 3)), (64,))
    values = state_of(sparkdl.lora(model, rank=2)).graph.values(5).values()
    products = [x.shape for x in values if x.primitive and x.primitive.name == "matmul"]
    assert products == [(5, 32), (5, 2), (5, 32), (5, 3)]


def test_a_model_from_onnx_and_back(tmp_path):
    network = nn.Sequential(nn.Linear(6, 4), nn.Flatten(), nn.Linear(20, 4), nn.Linear(4, 3))
    sparkdl.to_onnx(sparkdl.Model(network, (5, 6)), tmp_path / "plain.onnx")
    tuned = trained(sparkdl.lora(sparkdl.from_onnx(tmp_path / "plain.onnx"), rank=1))
    assert sorted(x.size for x in tuned.gradients().values()) == [3, 4, 4, 6, 12, 20]
    sparkdl.to_onnx(tuned, tmp_path / "tuned.onnx")
    again = sparkdl.from_onnx(tmp_path / "tuned.onnx")
    np.testing.assert_allclose(again.predict(X), tuned.predict(X), atol=1e-5)


def test_a_weight_that_is_also_a_table_stays_as_it_is():
    class Tied(nn.Module):
        def __init__(self):
            self.table, self.inner = nn.Parameter((9, 4), nn.init.normal()), nn.Linear(4, 4)

        def forward(self, ids):
            return self.inner(nn.functional.embedding(ids, self.table)) @ self.table.T

    assert set(sparkdl.lora(sparkdl.Model(Tied(), (3,))).gradients()) == adapters_of("inner")


def test_a_part_and_a_copy_keep_their_adapters():
    tuned = trained(sparkdl.lora(native()))
    part = copy.deepcopy(tuned).extract("attention")
    assert set(part.gradients()) == adapters_of(
        "first", "attention.in_proj_weight", "attention.out_proj"
    )
    assert not any("lora" in name for name in merged_state_dict(part))


def test_what_is_refused():
    with pytest.raises(ValueError, match="expected Linear layers before its head"):
        sparkdl.lora(sparkdl.Model(nn.Linear(2, 2), (2,)))
    with pytest.raises(ValueError, match="it has adapters already"):
        sparkdl.lora(sparkdl.lora(native()))
    with pytest.raises(ValueError, match="rank: expected an integer of at least 1"):
        sparkdl.lora(native(), rank=0)
    with pytest.raises(ValueError, match="alpha: expected a number above 0"):
        sparkdl.lora(native(), alpha=0)
    with pytest.raises(ValueError, match=r"model: expected a sparkdl\.Model"):
        sparkdl.lora(Mixed())
