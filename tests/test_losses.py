"""Losses against PyTorch's, as a training step computes them."""

import json
import re

import numpy as np
import pytest
import torch

from sparkdl import Model, losses, nn
from sparkdl.engine.runner import Runner
from sparkdl.model.passes import Passes
from sparkdl.training.objective import Objective
from tests.nn.case import exact, network, parameter
from tests.nn.comparison import assert_close

ROWS = 6
CLASS_WEIGHTS = [0.5, 2.0, 0.0, 1.0, 3.0]


@nn.register("tests.power")
class Power(losses.Loss):
    def __init__(self, exponent=2):
        self.exponent = exponent

    def compute(self, output, target):
        return ((output - target) ** self.exponent).reshape(len(output), -1).mean(axis=1)

    def gradient(self, output, target):
        return self.exponent * (output - target) ** (self.exponent - 1) / output[0].size


def peer(loss, rank):
    if isinstance(loss, Power):
        return lambda x, target: ((x - target) ** loss.exponent).mean()
    options = losses.to_config(loss)
    del options["name"]
    if options.get("weight"):
        options["weight"] = torch.tensor(options["weight"]).double()
    if "pos_weight" in options:
        values = torch.tensor(options["pos_weight"]).double()
        options["pos_weight"] = values.view(-1, *[1] * (rank - 2))
    return getattr(torch.nn, type(loss).__name__)(**options)


def batch(loss, shape, spread=3):
    random = np.random.default_rng(0)
    x = exact(spread * random.standard_normal((ROWS, *shape)))
    if loss.task != "classes":
        return x, exact(random.random(x.shape))
    labels = random.integers(shape[0], size=(ROWS, *shape[1:]))
    labels.flat[::4] = loss.ignore_index
    return x, labels


def planned(model, loss, rows, weighted, training):
    """The objective, its plan, and the gradient buffer."""
    state, passes = model._state, Passes(model._state)
    objective = Objective.of(loss, None, [], state.output_shapes, len(state.output_shapes))
    plan = Runner(passes.runner.bound, 1, objective).step(rows, weighted, training)
    return objective, plan, passes.gradient


def step(loss, x, target, dtype, weight=None, training=True):
    """The loss's sum and denominator, and the sum's gradient. Rows are picked from a weight."""
    flat = nn.Linear(len(x), x[0].size, bias=False)
    layers = network(nn, lambda rows, flat: flat(rows).view(-1, *x.shape[1:]), flat=flat)
    model = Model(layers, (len(x),), dtype=dtype)
    model.load_state_dict({"flat.weight": x.reshape(len(x), -1).T})
    objective, plan, gradient = planned(model, loss, len(x), weight is not None, training)
    for place, array in zip(plan.batch, [np.eye(len(x)), target, weight], strict=False):
        place[...] = array
    plan.run()
    np.testing.assert_array_equal(plan.targets[0], target)
    return *objective.sums(plan)[0], gradient[: x.size].reshape(-1, len(x)).T.reshape(x.shape)


def check(loss, x, target, dtype, repeats=None):
    """A row with a weight of n counts as n copies of it."""
    leaf = torch.tensor(x, requires_grad=True)
    rows = np.repeat(np.arange(len(x)), 1 if repeats is None else repeats)
    expected = peer(loss, x.ndim)(leaf[rows], torch.tensor(target[rows]))
    expected.backward()
    total, denominator, gradient = step(loss, x, target, dtype, repeats)
    assert_close(np.array(total / denominator, dtype), expected.item(), dtype)
    assert_close(gradient, leaf.grad.numpy() * denominator, dtype)
    assert step(loss, x, target, dtype, repeats, training=False)[:2] == (total, denominator)


LOSSES = [
    nn.CrossEntropyLoss(),
    nn.CrossEntropyLoss(CLASS_WEIGHTS),
    nn.CrossEntropyLoss(label_smoothing=0.25, ignore_index=255),
    nn.CrossEntropyLoss(CLASS_WEIGHTS, label_smoothing=0.25, ignore_index=1),
    nn.NLLLoss(ignore_index=0),
    nn.NLLLoss(CLASS_WEIGHTS),
    nn.MSELoss(),
    nn.L1Loss(),
    nn.HuberLoss(),
    nn.HuberLoss(delta=2.5),
    nn.BCEWithLogitsLoss(),
    nn.BCEWithLogitsLoss(pos_weight=CLASS_WEIGHTS),
    Power(4),
]


@pytest.mark.parametrize("loss", LOSSES, ids=lambda loss: type(loss).__name__)
def test_equals_pytorch(loss, isa):
    for dtype in "float32", "float64":
        for shape in (5,), (5, 3, 7):
            for repeats in None, np.array([2, 1, 0, 3, 1, 4]):
                check(loss, *batch(loss, shape), dtype, repeats)


@pytest.mark.parametrize(
    ("loss", "shape", "spread"),
    [
        (nn.CrossEntropyLoss(label_smoothing=0.1), (37,), 1000),
        (nn.BCEWithLogitsLoss(pos_weight=2), (37,), 1000),
        (nn.MSELoss(), (), 1),
        (Power(), (), 1),
    ],
)
def test_large_logits_and_bare_outputs(loss, shape, spread, isa):
    check(loss, *batch(loss, shape, spread), "float32")


def test_a_batch_that_is_all_ignored_weighs_nothing():
    total, denominator, gradient = step(nn.NLLLoss(), np.ones((2, 3)), [-100, -100], "float32")
    assert (total, denominator, np.abs(gradient).max()) == (0, 0, 0)


def test_several_losses_are_scaled_by_their_factors():
    heads = network(nn, lambda x, bias: (x + bias,) * 2, bias=parameter(nn, 5))
    both, factors = (nn.CrossEntropyLoss(), nn.MSELoss()), (0.5, -3)
    objective, plan, gradient = planned(
        Model(heads, (5,), dtype="float64"), both, ROWS, False, True
    )
    (x, labels), (_, values) = (batch(loss, (5,)) for loss in both)
    for place, array in zip([*plan.batch, plan.factors], [x, labels, values, factors], strict=True):
        place[...] = array
    plan.run()
    apart = step(both[0], x, labels, "float64"), step(both[1], x, values, "float64")
    assert_close(objective.sums(plan), [each[:2] for each in apart], "float64")
    expected = sum(factor * each[2] for factor, each in zip(factors, apart, strict=True))
    assert_close(gradient[:5], expected.sum(axis=0), "float64")


@pytest.mark.parametrize("loss", LOSSES, ids=lambda loss: type(loss).__name__)
def test_a_loss_travels_as_json(loss):
    again = losses.from_config(json.loads(json.dumps(losses.to_config(loss))))
    assert (type(again), vars(again)) == (type(loss), vars(loss))


MISTAKES = {
    "did you mean 'cross_entropy'?": lambda: losses.from_config("crossentropy"),
    "did you mean 'delta'?": lambda: losses.from_config({"name": "huber", "delt": 1}),
    "'tests.power' cannot be made from": lambda: losses.from_config(
        {"name": "tests.power", "p": 1}
    ),
    "weight: expected a number at least 0, got -1": lambda: nn.NLLLoss([1, -1]),
    "label_smoothing: expected a number": lambda: nn.CrossEntropyLoss(label_smoothing=2),
    "delta: expected a number above 0, got 0": lambda: nn.HuberLoss(delta=0),
    "weight: expected one for each of 3 classes": lambda: nn.NLLLoss([1, 2])._target((3,)),
    "expected one number or 3": lambda: nn.BCEWithLogitsLoss(pos_weight=[1, 2])._target((3,)),
    'one logit goes with loss="bce_with_logits"': lambda: nn.CrossEntropyLoss()._target((1,)),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_bad_input(message):
    with pytest.raises(ValueError, match=re.escape(message)):
        MISTAKES[message]()
