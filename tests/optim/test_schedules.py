import json
import math

import numpy as np
import pytest
import torch
from torch.optim import lr_scheduler

from sparkdl import optim
from sparkdl.optim.rate import Rate

LR = 0.5
CURVES = [
    ("StepLR", (3,), {}),
    ("StepLR", (4, 0.5), {}),
    ("MultiStepLR", ([9, 2, 9, 15], 0.5), {}),
    ("ExponentialLR", (0.9,), {}),
    ("PolynomialLR", (12,), {}),
    ("PolynomialLR", (25, 2.5), {}),
    ("CosineAnnealingLR", (20,), {}),
    ("CosineAnnealingLR", (7, 0.01), {}),
    ("OneCycleLR", (20,), {}),
    ("OneCycleLR", (23,), {"pct_start": 0.5, "anneal_strategy": "linear", "div_factor": 4}),
    ("OneCycleLR", (20,), {"three_phase": True, "final_div_factor": 10}),
    ("OneCycleLR", (20,), {"pct_start": 0.0}),
]
FIGURES = [5, 4, 4, 4.1, 3.9999, 4, 3, math.nan, 3.5, 3.2, 3, 2.9, 6, 6, 6, 6, 6, 6, 6, 7]


def torch_optimizer():
    return torch.optim.SGD([torch.zeros(1)], lr=LR)


def torch_rates(scheduler, count=20):
    rates = []
    for _ in range(count):
        rates.append(scheduler.get_last_lr()[0])
        scheduler.optimizer.step()
        scheduler.step()
    return rates


def rates(lr, steps_per_epoch=5, epochs=4):
    rate = Rate(lr, steps_per_epoch, epochs)
    return [rate.at(step + 1) for step in range(steps_per_epoch * epochs)]


@pytest.mark.parametrize(("name", "arguments", "keywords"), CURVES)
def test_follows_pytorch_by_step_and_by_epoch(name, arguments, keywords):
    peak = (LR,) if name == "OneCycleLR" else ()
    peer = getattr(lr_scheduler, name)(torch_optimizer(), *peak, *arguments, **keywords)
    expected = np.array(torch_rates(peer))
    by_step = getattr(optim, name)(LR, *arguments, **keywords)
    by_epoch = getattr(optim, name)(LR, *arguments, **keywords, interval="epoch")
    assert rates(by_step) == pytest.approx(expected, rel=1e-12)
    assert rates(by_epoch, 3, 20) == pytest.approx(expected.repeat(3), rel=1e-12)


@pytest.mark.parametrize("kind", [optim.PolynomialLR, optim.CosineAnnealingLR, optim.OneCycleLR])
def test_no_length_means_the_whole_fit(kind):
    assert rates(kind(LR)) == rates(kind(LR, 20))
    assert rates(kind(LR, interval="epoch")) == rates(kind(LR, 4, interval="epoch"))
    assert 0 < rates(kind(LR), 1, 1)[0] <= LR


def test_one_cycle_holds_its_last_rate():
    assert rates(optim.OneCycleLR(LR, 10))[9:] == pytest.approx([LR / 25e4] * 11)


def test_warmup_follows_pytorch():
    optimizer = torch_optimizer()
    parts = [lr_scheduler.LinearLR(optimizer, 1 / 5, total_iters=4)]
    parts.append(lr_scheduler.CosineAnnealingLR(optimizer, 15))
    expected = torch_rates(lr_scheduler.SequentialLR(optimizer, parts, [5]))
    cosine = optim.CosineAnnealingLR(LR)
    assert rates(optim.Warmup(cosine, 5)) == pytest.approx(expected, rel=1e-12)
    assert rates(optim.Warmup(cosine, 1, interval="epoch")) == rates(optim.Warmup(cosine, 5))


@pytest.mark.parametrize("lr", [1.0, optim.StepLR(1, 9), optim.ReduceLROnPlateau(1)])
def test_warmup_goes_before_anything(lr):
    assert rates(optim.Warmup(lr, 4), 3, 2) == [0.25, 0.5, 0.75, 1, 1, 1]
    assert rates(optim.Warmup(lr, 8), 1, 2) == [0.125, 0.25]


@pytest.mark.parametrize(
    "arguments",
    [
        ("min", 0.1, 10),
        ("min", 0.5, 1),
        ("min", 0.5, 0, 0.2, "abs", 2, 0.1),
        ("max", 0.2, 1, 0.3, "rel", 0, 0, 1e-3),
        ("max", 0.5, 2, 0.5, "abs"),
    ],
)
def test_plateau_follows_pytorch_across_restores(arguments):
    peer = lr_scheduler.ReduceLROnPlateau(torch_optimizer(), *arguments)
    schedule = optim.ReduceLROnPlateau(LR, "val_loss", *arguments)
    rate = Rate(schedule, 1, 20)
    for epoch, figure in enumerate(FIGURES, 1):
        saved = json.dumps(rate.state(), allow_nan=False)
        rate = Rate(schedule, 1, 20)
        rate.restore(json.loads(saved))
        rate.end_epoch({"val_loss": figure})
        peer.step(figure)
        assert rate.at(epoch + 1) == peer.get_last_lr()[0]


def test_plateau_knows_which_way_a_metric_improves():
    modes = {"loss": "min", "val_loss": "min", "val_rmse": "min", "val_f1_micro": "max"}
    assert {name: optim.ReduceLROnPlateau(1, name).mode for name in modes} == modes


def test_a_rate_refuses_what_it_cannot_follow():
    rate = Rate(optim.Warmup(optim.ReduceLROnPlateau(1), 2), 1, 5)
    assert (rate.watches, Rate(0.1, 1, 5).watches) == ("val_loss", None)
    with pytest.raises(ValueError, match="expected one of 'loss', got 'val_loss'"):
        rate.end_epoch({"loss": 1.0})
    with pytest.raises(ValueError, match="state: expected the keys"):
        rate.restore({})
    with pytest.raises(ValueError, match="state: lr: expected a finite number, got 'x'"):
        rate.restore(rate.state() | {"lr": "x"})
    with pytest.raises(ValueError, match="lr: expected a finite rate"):
        Rate(optim.ExponentialLR(1, 2), 1000, 5)
