"""Values and gradients where a function has a corner, overflows or is not defined."""

from functools import partial

import numpy as np
import pytest
import torch

from sparkdl import Model, nn
from sparkdl.nn import activations
from tests.nn.case import network

POINTS = np.array([[-1e4, -100, -20, -6, -3, -1, 0, 1, 3, 6, 20, 100, 1e4]])
ELEMENTWISE = sorted(
    {*activations.__all__} & {*nn.functional.__all__} - {"glu", "log_softmax", "prelu", "softmax"}
)
EACH = {"reduction": "none"}


def assert_equals_pytorch(forward, *inputs, dtype="float32"):
    """`forward(F, *inputs)`, and its gradient by the first input."""
    inputs = [np.array(x, dtype) for x in inputs]
    ours = network(nn, partial(forward, nn.functional))
    model = Model(ours, [x.shape[1:] for x in inputs], dtype=dtype)
    given = [torch.tensor(x, requires_grad=True) for x in inputs]
    expected = forward(torch.nn.functional, *given)
    seed = np.random.default_rng(0).uniform(1, 2, expected.shape).astype(dtype)
    expected.backward(torch.tensor(seed))
    np.testing.assert_allclose(model.forward(*inputs), expected.detach(), rtol=1e-6, atol=1e-6)
    gradient = model.backward(seed)
    gradient = gradient[0] if isinstance(gradient, tuple) else gradient
    np.testing.assert_allclose(gradient, given[0].grad, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ELEMENTWISE)
def test_an_activation_at_corners_and_far_out(name, dtype, isa):
    assert_equals_pytorch(lambda F, x: getattr(F, name)(x), POINTS, dtype=dtype)


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_an_activation_keeps_nan(name, isa):
    model = Model(network(nn, getattr(nn.functional, name)), (1,))
    assert np.isnan(model.predict([np.nan])).all()


@pytest.mark.parametrize(
    ("name", "x", "target"),
    [
        ("binary_cross_entropy", [[0, 0, 1, 1, 0, 1e-30]], [[0, 1, 0, 1, 0.5, 1]]),
        ("binary_cross_entropy_with_logits", POINTS, np.resize([0, 1, 0.3], POINTS.shape)),
        ("kl_div", [[-1, -2, 0]], [[0, 1, 0]]),
        ("l1_loss", POINTS, 0 * POINTS),
        ("huber_loss", POINTS, 0 * POINTS),
        ("smooth_l1_loss", POINTS, 0 * POINTS),
    ],
)
def test_a_loss(name, x, target, isa):
    assert_equals_pytorch(lambda F, x, t: getattr(F, name)(x, t, **EACH), x, target)


def test_a_class_that_is_masked_out_costs_nothing():
    scores = [[1, -np.inf, 2], [-np.inf, 0, 1]]
    assert_equals_pytorch(lambda F, x, t: F.cross_entropy(x, t.long(), **EACH), scores, [0, -100])


@pytest.mark.parametrize("label", [-1, 3])
def test_a_label_that_is_no_class_is_refused(label):
    model = Model(network(nn, partial(nn.functional.cross_entropy, **EACH)), [(3,), ()])
    with pytest.raises(ValueError, match=f"got {label}"):
        model.predict(np.ones((1, 3)), [label])


def test_the_first_of_equal_maxima_wins():
    images = np.random.default_rng(0).integers(0, 2, (3, 2, 7, 6))
    assert_equals_pytorch(lambda F, x: F.adaptive_max_pool2d(x, (3, 4)), images)


@pytest.mark.parametrize(
    "build",
    [
        lambda nn: nn.GroupNorm(2, 8),
        lambda nn: nn.InstanceNorm2d(8),
        lambda nn: nn.PixelShuffle(2),
        lambda nn: nn.Sequential(nn.PReLU(8), nn.Dropout2d(), nn.AdaptiveMaxPool2d(2)),
    ],
)
def test_a_layer_serves_images_of_another_size(build):
    x = np.random.default_rng(0).standard_normal((2, 8, 6, 4))
    expected = build(torch.nn).double().eval()(torch.tensor(x)).detach()
    model = Model(build(nn), (8, 3, 5), dtype="float64")
    np.testing.assert_allclose(model.predict(x), expected, rtol=0, atol=1e-11)
