"""PyTorch's losses, against training with them in PyTorch."""

import copy
import re

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import sparkdl
from sparkdl import losses, optim
from tests.nn.case import network
from tests.training.rows import frame

pytestmark = pytest.mark.filterwarnings("error:loss")

ROWS = 11
RANDOM = np.random.default_rng(0)
X, WEIGHTS = RANDOM.normal(size=(ROWS, 4)), RANDOM.integers(4, size=ROWS)
NUMBER, NUMBERS = RANDOM.normal(size=ROWS), RANDOM.normal(size=(ROWS, 3))
CLASSES, BITS = RANDOM.integers(3, size=ROWS), RANDOM.integers(2, size=(ROWS, 3))
SIGNS, SHARES = 2 * BITS - 1, RANDOM.dirichlet(np.ones(3), ROWS)
LISTS = np.array([[0, -1, 1], [2, 1, -1], [1, -1, -1]])[CLASSES]
THREE = torch.tensor([0.5, 1.0, 3.0], dtype=torch.float64)

HEADS = {
    "logits": lambda y: y[:, :3],
    "one": lambda y: y[:, :1],
    "shares": lambda y: y[:, :3].sigmoid(),
    "logs": lambda y: y[:, :3].log_softmax(1),
    "pair": lambda y: (y[:, :3], y[:, 3:6]),
    "scores": lambda y: (y[:, :1], y[:, 1:2]),
    "gaussian": lambda y: (y[:, :3], y[:, 3:6].exp()),
    "triplet": lambda y: (y[:, :3], y[:, 3:6], y[:, 6:]),
}


def model_of(head):
    layers = network(sparkdl.nn, lambda x, a: HEADS[head](a(x)), a=sparkdl.nn.Linear(4, 9))
    return sparkdl.Model(layers, (4,), dtype="float64")


def in_pytorch(model, head, total, label, copies):
    """A row of weight k is there k times. Gives the loss before each of 3 steps, and after."""
    rows, seen = np.repeat(np.arange(ROWS), copies), []
    state = {name: torch.tensor(x, requires_grad=True) for name, x in model.state_dict().items()}
    labels = [] if label is None else [torch.tensor(label[rows])]
    optimizer = torch.optim.SGD(state.values(), 0.1)
    for _ in range(4):
        optimizer.zero_grad()
        output = HEADS[head](functional.linear(torch.tensor(X[rows]), *state.values()))
        seen.append(loss := total(output, *labels))
        loss.backward()
        optimizer.step()
    return [each.item() for each in seen]


def assert_trains_alike(head, loss, total, label, weighted=False, spark=None):
    model = model_of(head)
    expected = in_pytorch(model, head, total, label, WEIGHTS if weighted else 1)
    columns = {"features": X, "label": label, "weight": WEIGHTS if weighted else None}
    columns = {name: each for name, each in columns.items() if each is not None}
    data = frame(spark, **columns) if spark else tuple(columns.values())
    arguments = {name: name if name in columns else None for name in ("label", "weight")}
    arguments |= {"loss": loss, "workers": 3 if spark else 1}
    history = sparkdl.fit(model, data, optimizer=optim.SGD(0.1), progress=False, **arguments)
    last = sparkdl.evaluate(model, data, batch_size=3, **arguments)["loss"]
    np.testing.assert_allclose([*(x.loss for x in history.steps), last], expected, rtol=1e-11)


def called(loss):
    """As a PyTorch program would call it, with a label that suits."""
    loss = copy.deepcopy(loss)

    def total(output, *label):
        first, *rest = output if isinstance(output, tuple) else [output]
        if label and not isinstance(loss, nn.MultiLabelMarginLoss):
            same = label[0].numel() == first.numel()
            label = [label[0].double().view_as(first)] if same else label
        gaussian = isinstance(loss, nn.GaussianNLLLoss)
        return loss(first, *([*label, *rest] if gaussian else [*rest, *label])).mean()

    return total


class Renamed(nn.CrossEntropyLoss):
    pass


QUICK = [
    ("logits", nn.CrossEntropyLoss(THREE, ignore_index=1, label_smoothing=0.1), CLASSES),
    ("logits", Renamed(THREE), CLASSES),
    ("logs", nn.NLLLoss(THREE), CLASSES),
    ("logits", nn.MSELoss(), NUMBERS),
    ("one", nn.L1Loss(reduction="none"), NUMBER),
    ("logits", nn.HuberLoss(delta=0.5), NUMBERS),
    ("one", nn.BCEWithLogitsLoss(pos_weight=THREE[2:]), BITS[:, 0]),
    ("one", nn.SmoothL1Loss(beta=0.5), NUMBER),
    ("gaussian", nn.GaussianNLLLoss(full=True, eps=0.8), NUMBERS),
]
OTHERS = [
    ("logits", nn.BCEWithLogitsLoss(THREE, pos_weight=THREE.flip(0)), BITS),
    ("shares", nn.BCELoss(THREE), BITS),
    ("logs", nn.KLDivLoss(reduction="batchmean"), SHARES),
    ("logs", nn.KLDivLoss(reduction="none", log_target=True), np.log(SHARES)),
    ("logits", nn.PoissonNLLLoss(full=True), 3 * BITS),
    ("shares", nn.PoissonNLLLoss(log_input=False), BITS),
    ("logits", nn.SoftMarginLoss(), SIGNS),
    ("logits", nn.HingeEmbeddingLoss(0.5), SIGNS),
    ("logits", nn.MultiLabelSoftMarginLoss(THREE), BITS),
    ("logits", nn.MultiMarginLoss(2, 0.5, THREE), CLASSES),
    ("logits", nn.MultiLabelMarginLoss(), LISTS),
    ("pair", nn.CosineEmbeddingLoss(0.1), SIGNS[:, 0]),
    ("scores", nn.MarginRankingLoss(0.5), SIGNS[:, 0]),
    ("triplet", nn.TripletMarginLoss(swap=True), None),
    ("triplet", nn.TripletMarginWithDistanceLoss(distance_function=nn.CosineSimilarity()), None),
]


def cases(listed, *marks):
    return [pytest.param(*case, id=type(case[1]).__name__, marks=marks) for case in listed]


@pytest.mark.parametrize(("head", "loss", "label"), cases(QUICK) + cases(OTHERS, pytest.mark.full))
def test_a_module_trains_as_in_pytorch_with_row_weights(head, loss, label):
    assert_trains_alike(head, loss, called(loss), label, weighted=True)


def test_every_module_has_a_case_or_is_refused():
    names = {name for name in nn.modules.loss.__all__ if name.endswith("Loss")}
    tested = {type(loss).__name__ for _, loss, _ in QUICK + OTHERS}
    assert names - tested == {"CTCLoss", "LinearCrossEntropyLoss"}
    with pytest.raises(ValueError, match="no trainable parameters"):
        losses.from_torch(nn.LinearCrossEntropyLoss(3, 3))


def focal(output, label):
    each = functional.cross_entropy(output, label, reduction="none")
    return (1 - torch.exp(-each)) ** 2 * each


def several_means(output, label):
    penalty = output.square().sum() / output.shape[0] - output.mean(0).sum() / 2
    return functional.cross_entropy(output, label) + 0.1 * penalty


class Pinball(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("quantiles", THREE / 4)

    def forward(self, output, label):
        error = label[:, None] - output
        return torch.maximum(self.quantiles * error, (self.quantiles - 1) * error).mean()


@pytest.mark.parametrize(
    ("loss", "label", "weighted"),
    [
        pytest.param(QUICK[0][1], CLASSES, True, id="classes with weights"),
        pytest.param(nn.SmoothL1Loss(), NUMBERS, True, id="exported", marks=pytest.mark.full),
        pytest.param(focal, CLASSES, True, id="each row"),
        pytest.param(several_means, CLASSES, False, id="mean"),
        pytest.param(Pinball(), NUMBER, False, id="own module", marks=pytest.mark.full),
    ],
)
def test_several_workers_equal_pytorch(spark, loss, label, weighted):
    def total(output, label):
        return loss(output, label).mean()

    assert_trains_alike("logits", losses.from_torch(loss), total, label, weighted, spark)


def test_a_plain_function_of_pytorch_is_its_module():
    assert losses.from_config(functional.cross_entropy) == losses.CrossEntropyLoss()
    assert_trains_alike("one", functional.mse_loss, called(nn.MSELoss()), NUMBER, weighted=True)


def test_a_function_gets_tuples_and_takes_a_place_in_a_list():
    def both(outputs, label):
        return focal(outputs[0], label) + outputs[1].abs().mean(1)

    assert_trains_alike("pair", losses.from_torch(both), lambda *x: both(*x).mean(), CLASSES)
    model, listed = model_of("pair"), [nn.CrossEntropyLoss(), nn.SmoothL1Loss()]
    figures = sparkdl.evaluate(model, (X, [CLASSES, NUMBERS]), listed)
    for i, label in enumerate([CLASSES, NUMBERS]):
        expected = listed[i](torch.tensor(model.predict(X)[i]), torch.tensor(label))
        assert figures[f"loss_{i}"] == pytest.approx(expected.item(), rel=1e-12)


NO_MEANS = {
    "sum": lambda y, t: focal(y, t).sum(),
    "root": lambda y, t: focal(y, t).mean().sqrt(),
    "class weights": lambda y, t: functional.cross_entropy(y, t, THREE),
    "ignored class": lambda y, t: functional.cross_entropy(y, t, ignore_index=0),
    "masked": lambda y, t: (y[:, 0] * t).sum() / t.sum(),
    "broadcast": lambda y, t: (y[:, :1] - t).square().mean(),
}


@pytest.mark.parametrize("name", NO_MEANS)
def test_one_number_that_depends_on_the_split_warns_and_is_right_on_one_worker(name):
    model, function = model_of("logits"), NO_MEANS[name]
    expected = function(torch.tensor(model.predict(X)), torch.tensor(CLASSES)).item()
    with pytest.warns(UserWarning, match="not a plain mean of the rows"):
        figures = sparkdl.evaluate(model, (X, CLASSES), losses.from_torch(function))
    assert figures["loss"] == pytest.approx(expected, rel=1e-12)


LEARNT = nn.Linear(3, 3).double()


def branching(output, label):
    return output[:, 0] if label.sum() > 0 else output[:, 1]


MISTAKES = {
    "reduction: expected one of 'mean', 'none', got 'sum'": (nn.MSELoss(reduction="sum"),),
    "expected one that sparkdl has the operators for, got CTCLoss()": (nn.CTCLoss(),),
    "expected no trainable parameters": (LEARNT,),
    "an instance of a loss, got <class": (nn.MSELoss,),
    "a tensor that requires a gradient": (lambda y, t: focal(y, t) + LEARNT.weight.square().sum(),),
    f"{__file__}:{branching.__code__.co_firstlineno + 1}: a branch": (branching,),
    "expected it to return one tensor, got 2": (lambda y, t: (y[:, 0], y[:, 1]),),
    "expected a label of shape (batch, 3), got (batch,)": (nn.SmoothL1Loss(),),
    "expected a label column of integers": (nn.MultiMarginLoss(), (X, NUMBER)),
    "for (anchor, positive, negative): 3 and 0, got 1 and 1": (nn.TripletMarginLoss(),),
    "leave the mean over the batch to fit": (several_means, (X, CLASSES, WEIGHTS), "weight"),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message):
    def fit(loss, data=(X, CLASSES), weight=None):
        sparkdl.fit(model_of("logits"), data, losses.from_torch(loss), weight=weight)

    with pytest.raises(ValueError, match=re.escape(message)):
        fit(*MISTAKES[message])


def test_a_function_that_was_not_imported_gets_the_remedy():
    with pytest.raises(ValueError, match=re.escape("losses.from_torch")):
        sparkdl.fit(model_of("logits"), (X, CLASSES), focal)
