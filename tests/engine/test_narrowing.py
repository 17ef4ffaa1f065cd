"""A slice makes the products before it smaller, and changes no result."""

import random

import numpy as np
import pytest

import sparkdl
from sparkdl import nn
from sparkdl.engine import compiler
from sparkdl.model.passes import Passes
from tests.nn.case import Case, network
from tests.nn.comparison import Expected

TOKENS, WIDTH = 6, 8


def encoder(ending, dropout=0.0, **settings):
    def build(nn):
        layer = nn.TransformerEncoderLayer(WIDTH, 2, 20, dropout, batch_first=True, **settings)
        return network(nn, lambda x, layer: ending(layer(x)), layer=layer)

    return build


def hidden_rows(model, rows=3):
    """How many rows the feed-forward block's first product has."""
    plan = Passes(model._state).runner.differentiation([(rows, TOKENS, WIDTH)], track_inputs=False)
    shapes = [call.arguments["out"].shape for call in plan.forward_calls if call.target == "matmul"]
    return sum(shape[0] for shape in shapes if shape[-1] == 20)


@pytest.mark.parametrize("norm_first", [False, True])
@pytest.mark.parametrize(
    ("ending", "tokens"),
    [
        (lambda x: x[:, 0], 1),
        (lambda x: x[:, -1], 1),
        (lambda x: x[:, 2:4].tanh(), 2),
        (lambda x: x[:, 0] * x[:, 0].detach(), 1),
        (lambda x: x[:, ::2], TOKENS),
        (lambda x: x[:, 0] + x[:, 1], TOKENS),
        (lambda x: (x[:, 0], x), TOKENS),
    ],
)
def test_a_layer_runs_only_for_the_tokens_that_are_read(ending, tokens, norm_first):
    expected = Expected(Case(encoder(ending, norm_first=norm_first), (TOKENS, WIDTH)))
    expected.check("float64")
    assert hidden_rows(expected.model()) == 3 * tokens


def test_dropout_draws_the_same_masks(monkeypatch):
    def trained():
        model = sparkdl.Model(encoder(lambda x: x[:, 0], 0.3)(nn), (TOKENS, WIDTH), dtype="float64")
        rows = np.random.default_rng(0).normal(size=(5, TOKENS, WIDTH))
        sparkdl.fit(model, (rows, rows[:, 1]), "mse", epochs=2, progress=False)
        return model.state_dict()

    narrow = trained()
    monkeypatch.setattr(compiler, "narrowed", lambda builder, outputs: outputs)
    for name, whole in trained().items():
        np.testing.assert_allclose(narrow[name], whole, atol=1e-12)


STEPS = [
    lambda x, y, layers: layers["linear"](x),
    lambda x, y, layers: layers["linear"](x),
    lambda x, y, layers: layers["norm"](x),
    lambda x, y, layers: layers["batch_norm"](x),
    lambda x, y, layers: x @ y * 0.2,
    lambda x, y, layers: x.tanh() + y[:, :1],
    lambda x, y, layers: x * y.detach(),
    lambda x, y, layers: x.softmax(2),
    lambda x, y, layers: x - y.mean(1, keepdim=True),
    lambda x, y, layers: x + y.sum(2).unsqueeze(3),
    lambda x, y, layers: x.permute(0, 3, 1, 2),
    lambda x, y, layers: x.transpose(1, 2),
    lambda x, y, layers: layers["linear"](x.reshape(-1, 4)).reshape(-1, 4, 4, 4),
    lambda x, y, layers: x.reshape(-1, 2, 32).softmax(2).reshape(-1, 4, 4, 4),
]


@pytest.mark.parametrize("seed", range(80))
def test_a_random_network_that_ends_in_a_slice_equals_pytorch(seed):
    r = random.Random(seed)
    steps = [(r.choice(STEPS), r.randint(0, i)) for i in range(r.randint(1, 6))]
    start = r.randrange(3)
    index = (*[slice(None)] * r.randint(1, 3), r.choice([start, slice(start, start + 2)]))

    def forward(x, **layers):
        values = [x]
        for step, other in steps:
            values.append(step(values[-1], values[other], layers))
        return sum(layer(x) for layer in layers.values()), values[-1][index]

    def build(nn):
        norms = {"norm": nn.LayerNorm(4), "batch_norm": nn.BatchNorm2d(4)}
        return network(nn, forward, linear=nn.Linear(4, 4), **norms)

    Expected(Case(build, (4, 4, 4)), seed).check("float64")
