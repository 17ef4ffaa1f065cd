"""Networks that reach each fused form of a kernel: the form is used, and equals PyTorch."""

import numpy as np
import pytest
import torch

import sparkdl
from sparkdl.model.passes import Passes
from tests.nn.case import Case, network
from tests.nn.comparison import Expected


def residual(skip, rectify):
    def build(nn):
        def forward(x, conv, norm, skip, end):
            return end(skip(x) + norm(conv(x)))

        layers = {"conv": nn.Conv2d(5, 5, 3, padding=1), "norm": nn.BatchNorm2d(5)}
        block = network(nn, forward, **layers, skip=skip(nn), end=getattr(nn, rectify)())
        return nn.Sequential(nn.Conv2d(5, 5, 1), block)

    return build


def capped(nn):
    return nn.Sequential(nn.BatchNorm2d(5), nn.ReLU6())


def products(nn):
    return nn.Sequential(
        *(nn.Conv2d(5, 4, 3), nn.ReLU(), nn.Conv2d(4, 4, 3, groups=4), nn.ReLU()),
        *(nn.Conv2d(4, 8, 1), nn.ReLU()),
        *(nn.ConvTranspose2d(8, 3, 4, 2, 1), nn.ReLU(), nn.Linear(8, 7), nn.ReLU()),
        nn.Linear(7, 2),
    )


def padded(nn):
    return nn.Sequential(nn.ZeroPad2d((0, 1, 4, 2)), nn.Conv2d(5, 4, 3, 2, padding=(1, 0)))


def pooled(*window, groups=1):
    def build(nn):
        return nn.Sequential(nn.Conv2d(5, 10, 3, groups=groups), nn.ReLU(), nn.MaxPool2d(*window))

    return build


@pytest.mark.parametrize(
    ("build", "argument", "count"),
    [
        (residual(lambda nn: nn.Identity(), "ReLU"), "addend", 2),
        (residual(lambda nn: nn.BatchNorm2d(5), "Identity"), "addend", 1),
        (residual(lambda nn: nn.AvgPool2d(8), "ReLU"), "addend", 0),  # a broadcast stays apart
        (capped, "ceiling", 2),
        (capped, "shift", 2),
        (products, "gate", 4),
        (padded, "padding", 3),
        (pooled(2), "pooled", 1),
        (pooled(2, groups=5), "no_winograd", 1),
        (pooled(3, 2), "no_winograd", 1),
    ],
)
def test_fused_form(build, argument, count, isa):
    case = Case(build, (5, 8, 8))
    expected = Expected(case)
    expected.check("float32")
    expected.check("float64")
    plan = Passes(case.model()._state).runner.differentiation([(3, 5, 8, 8)], track_inputs=True)
    calls = [*plan.forward_calls, *plan.backward_calls]
    assert "fill" not in [call.target for call in calls]
    assert sum(bool(call.arguments.get(argument)) for call in calls) == count


def test_without_gradients_a_deep_convolution_before_a_pooling_may_take_any_method(isa):
    def build(nn):
        return nn.Sequential(nn.Conv2d(32, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2))

    model, peer = sparkdl.Model(build(sparkdl.nn), (32, 12, 12)), build(torch.nn)
    peer.load_state_dict({name: torch.tensor(each) for name, each in model.state_dict().items()})
    x = np.random.default_rng(0).standard_normal((16, 32, 12, 12), np.float32)
    np.testing.assert_allclose(model.predict(x), peer(torch.tensor(x)).detach(), atol=1e-4)
    calls = Passes(model._state).runner.inference([x.shape]).calls
    assert not any(call.arguments.get(name) for call in calls for name in ("pooled", "no_winograd"))
