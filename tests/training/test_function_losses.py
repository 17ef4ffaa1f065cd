"""Losses that are plain functions, against the same functions in PyTorch."""

import re

import numpy as np
import pyarrow as pa
import pytest
import torch

import sparkdl
from sparkdl import Model, nn, ops, optim
from tests.nn.case import network
from tests.nn.comparison import assert_close

ROWS = 12
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(ROWS, 4))
NUMBERS, CLASSES = RANDOM.normal(size=ROWS), np.arange(ROWS) % 3
GRID = RANDOM.normal(size=(ROWS, 2, 3))


def linear(nn):
    return nn.Linear(4, 3)


def two_heads(nn):
    return network(nn, lambda x, a, b: (a(x), b(x)), a=nn.Linear(4, 3), b=nn.Linear(4, 1))


def pinball(output, label):
    error = label[:, None] - output
    return (0.9 * error).maximum(-0.1 * error).mean(1)


def focal(output, label):
    log_p = output.log_softmax(1).gather(1, label[:, None])[:, 0]
    return -((1 - log_p.exp()) ** 2) * log_p


def of_a_grid(output, label):
    return (output[:, None] - label).square().sum((1, 2))


def of_all(outputs, labels):
    return focal(outputs[0], labels[0]) + (outputs[1][:, 0] - labels[1]).abs()


def of_two_labels(output, labels):
    return focal(output, labels[0]) * labels[1].abs()


def among_rows(output):
    return (output @ output.T).logsumexp(1) / output.shape[0]


def train_in_pytorch(model, build, total):
    peer = build(torch.nn).double()
    peer.load_state_dict({name: torch.tensor(x) for name, x in model.state_dict().items()})
    optimizer, seen = torch.optim.SGD(peer.parameters(), 0.1), []
    for _ in range(4):
        optimizer.zero_grad()
        loss = total(peer(torch.tensor(X)))
        loss.backward()
        optimizer.step()
        seen.append(loss.item())
    return seen, peer.state_dict()


def assert_trains_alike(build, total, data, **arguments):
    model = Model(build(nn), (4,), dtype="float64")
    losses, weights = train_in_pytorch(model, build, total)
    history = sparkdl.fit(
        model, data, optimizer=optim.SGD(0.1), epochs=4, progress=False, **arguments
    )
    assert_close(np.array([step.loss for step in history.steps]), losses, "float64")
    for name, array in model.state_dict().items():
        assert_close(array, weights[name], "float64")
    return history


@pytest.mark.parametrize(
    ("build", "loss", "labels"),
    [
        (linear, pinball, [NUMBERS]),
        (linear, pinball, [CLASSES]),
        (linear, focal, [CLASSES]),
        (linear, of_a_grid, [GRID]),
        (linear, of_two_labels, [CLASSES, NUMBERS]),
        (two_heads, of_all, [CLASSES, NUMBERS]),
    ],
)
def test_a_function_trains_as_in_pytorch(build, loss, labels):
    given = tuple(map(torch.tensor, labels)) if labels[1:] else torch.tensor(labels[0])
    assert_trains_alike(build, lambda y: loss(y, given).mean(), (X, labels), loss=loss)


def test_without_a_label_rows_may_meet():
    assert_trains_alike(linear, lambda y: among_rows(y).mean(), (X,), loss=among_rows, label=None)


def info_nce(ops, functional, a, b):
    return functional.cross_entropy(a @ b.T, ops.arange(a.shape[0]), reduction="none")


def soft_targets(ops, functional, a, b):
    target = (b @ b.T).softmax(1)
    return functional.cross_entropy(a @ b.T, target, reduction="none", label_smoothing=0.1)


def other_rows(ops, functional, a, b):
    own = functional.one_hot(ops.arange(a.shape[0]), a.shape[0])
    return (a @ b.T * (1 - own)).sum(1) / (ops.tensor(a.shape[0]) - 1)


@pytest.mark.parametrize("contrast", [info_nce, soft_targets, other_rows])
def test_the_other_rows_may_be_the_negatives(contrast):
    def loss(y):
        return contrast(ops, nn.functional, y, y.cos())

    def total(y):
        return contrast(torch, torch.nn.functional, y, y.cos()).mean()

    assert_trains_alike(linear, total, (X,), loss=loss, label=None)


@pytest.mark.parametrize("shift", [1, -ROWS - 2])
def test_the_batch_rolls(shift):
    def wrong_neighbour(output, place):
        return place.roll(shift, 0) + 0 * output[:, 0] != (place - shift) % ROWS

    data = X, np.arange(ROWS)
    assert sparkdl.evaluate(Model(linear(nn), (4,)), data, wrong_neighbour)["loss"] == 0


def test_a_network_cannot_have_a_class_for_each_row():
    def forward(x):
        return x + nn.functional.one_hot(0, x.shape[0])[:, None]

    with pytest.raises(ValueError, match="which is the batch axis"):
        Model(network(nn, forward), (4,))


def test_row_weights_count_as_copies():
    weights = np.arange(ROWS) % 4

    def total(y):
        return focal(y, torch.tensor(CLASSES)) @ torch.tensor(weights / weights.sum())

    assert_trains_alike(linear, total, (X, CLASSES, weights), loss=focal, weight="weight")


@pytest.mark.parametrize("weights", [[2, 0.25], [0, 1]])
def test_a_list_of_losses_takes_weights(weights):
    def total(y):
        second = (y[1][:, 0] - torch.tensor(NUMBERS)).square().mean()
        return weights[0] * focal(y[0], torch.tensor(CLASSES)).mean() + weights[1] * second

    data, losses = (X, [CLASSES, NUMBERS]), [focal, "mse"]
    epoch = assert_trains_alike(two_heads, total, data, loss=losses, loss_weights=weights).epochs[0]
    assert epoch.loss == pytest.approx(np.dot(weights, [epoch.loss_0, epoch.loss_1]))


def test_one_loss_takes_a_weight():
    def total(y):
        return 3 * torch.nn.functional.cross_entropy(y, torch.tensor(CLASSES))

    assert_trains_alike(linear, total, (X, CLASSES), loss_weights=[3])


def test_on_spark_a_label_has_its_columns_shape(spark):
    rows = list(zip(X.tolist(), GRID.tolist(), strict=True))
    frame = spark.createDataFrame(rows, "features array<double>, label array<array<double>>")

    def total(y):
        return of_a_grid(y, torch.tensor(GRID)).mean()

    assert_trains_alike(linear, total, frame, loss=of_a_grid, workers=2)


def test_text_labels_are_classes_and_metrics_follow_the_label():
    model, names = Model(linear(nn), (4,)), np.array(["ant", "bee", "cat"])
    table = pa.table({"features": list(X), "label": names[CLASSES], "number": NUMBERS})
    sparkdl.fit(model, table, focal, progress=False)
    assert model.class_names == list(names)
    figures = sparkdl.evaluate(model, table, focal, ["accuracy"])
    assert figures["accuracy"] == pytest.approx(np.mean(model.predict(X).argmax(1) == CLASSES))

    one = Model(nn.Linear(4, 1), (4,))
    figures = sparkdl.evaluate(one, table, pinball, ["mae"], label="number")
    assert figures["mae"] == pytest.approx(np.abs(one.predict(X)[:, 0] - NUMBERS).mean())


def test_a_module_with_a_buffer_is_a_function_too():
    class Scaled(nn.Module):
        def __init__(self):
            self.register_buffer("scale", ops.tensor([1.0, 2.0, 3.0]))

        def forward(self, output, label):
            return pinball(output * self.scale, label)

    def total(y):
        return pinball(y * torch.tensor([1, 2, 3]), torch.tensor(NUMBERS)).mean()

    assert_trains_alike(linear, total, (X, NUMBERS), loss=Scaled())


def test_a_checkpoint_knows_its_function_by_what_it_computes(tmp_path):
    def fit(loss, epochs, **more):
        model = Model(linear(nn), (4,))
        sparkdl.fit(model, (X, NUMBERS), loss, epochs=epochs, progress=False, **more)
        return model.state_dict()

    def noisy(output, label):
        return pinball(output + ops.randn_like(output), label)

    fit(noisy, 1, checkpoint_dir=tmp_path)
    with pytest.raises(ValueError, match="its loss is"):
        fit(pinball, 2, checkpoint_dir=tmp_path)
    resumed = fit(lambda output, label: noisy(output, label), 2, checkpoint_dir=tmp_path)
    np.testing.assert_equal(resumed, fit(noisy, 2))


MISTAKES = {
    "loss (<lambda>): expected one number for each row, got shape ()": {
        "loss": lambda y, t: pinball(y, t).mean()
    },
    "got shape (batch, 3): reduce over the other axes": {"loss": lambda y, t: y - t[:, None]},
    "(batch, 1) and (batch,) broadcast to that": {"loss": lambda y, t: y[:, :1] - t},
    "expected it to return a tensor, got a float": {"loss": lambda y, t: 1.0},
    "expected a result that depends on the output": {"loss": lambda y, t: t},
    "expected a function of (output, label)": {"loss": among_rows},
    "expected a function of the output alone": {"loss": pinball, "label": None, "data": (X,)},
    "expected (features,), got 2 items": {"loss": among_rows, "label": None},
    "only a loss that is a function can do without": {"loss": "mse", "label": None},
    f"a tensor has no 'fft', which {__file__}:": {"loss": lambda y, t: y.fft()},
    "loss (focal): expected indices that are integers": {"loss": focal},
    "loss_weights: expected a list with a number for each of 1": {"loss_weights": [1, 2]},
    "for each of 1 losses, got 2": {"loss_weights": np.array(2)},
    f"argument 'dtype', which {__file__}:": {"loss": lambda y, t: np.mean(y, axis=1)},
    "loss_weights: expected a weight above 0": {"loss_weights": [0]},
    "metric 'mae': expected a label of an output's size": {"loss": pinball, "metrics": ["mae"]},
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message):
    with pytest.raises(ValueError, match=re.escape(message)):
        sparkdl.fit(Model(linear(nn), (4,)), **{"data": (X, NUMBERS)} | MISTAKES[message])
