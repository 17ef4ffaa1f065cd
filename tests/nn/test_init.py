"""Initial values are distributed as PyTorch's are."""

import numpy as np
import pytest
import torch

from sparkdl import Model, nn


def assert_alike(ours, theirs):
    """Kolmogorov and Smirnov's distance, at a level that chance passes once in 10,000."""
    ours, theirs = np.sort(ours, None), np.sort(theirs.detach().numpy(), None)
    points = np.concatenate([ours, theirs])
    gaps = np.searchsorted(ours, points, "right") - np.searchsorted(theirs, points, "right")
    assert np.abs(gaps).max() / ours.size < 2.23 * np.sqrt(2 / ours.size)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("constant", [0.25]),
        ("zeros", []),
        ("ones", []),
        ("uniform", []),
        ("uniform", [-3, 2]),
        ("normal", [1, 0.5]),
        ("xavier_uniform", []),
        ("xavier_normal", [2]),
        ("kaiming_uniform", [5**0.5]),
        ("kaiming_uniform", [0, "fan_out", "tanh"]),
        ("kaiming_normal", []),
        ("kaiming_normal", [0, "fan_out", "linear"]),
        ("orthogonal", [2]),
    ],
)
def test_an_initializer(name, arguments):
    torch.manual_seed(0)
    layer = nn.Conv2d(40, 200, (2, 3), weight_init=getattr(nn.init, name)(*arguments))
    weight = Model(layer, (40, 3, 3)).state_dict()["weight"]
    assert_alike(weight, getattr(torch.nn.init, f"{name}_")(torch.empty(weight.shape), *arguments))


IMAGE = [(6, 5, 5)]


@pytest.mark.parametrize(
    ("build", "shapes"),
    [
        (lambda nn: nn.Linear(5, 4000), IMAGE),
        (lambda nn: nn.Conv2d(6, 4000, (2, 3), groups=2), IMAGE),
        (lambda nn: nn.ConvTranspose2d(6, 4000, (2, 3), groups=2), IMAGE),
        (lambda nn: nn.ConvTranspose1d(6, 4000, 3, groups=2), [(6, 5)]),
        (lambda nn: nn.BatchNorm2d(6), IMAGE),
        (lambda nn: nn.Sequential(nn.GroupNorm(2, 6), nn.RMSNorm(5), nn.PReLU(6)), IMAGE),
        (lambda nn: nn.InstanceNorm2d(6, affine=True), IMAGE),
        (lambda nn: nn.Bilinear(3, 12, 4000), [(3,), (12,)]),
        (lambda nn: nn.TransformerDecoderLayer(96, 2, 200, batch_first=True), [(2, 96)] * 2),
        (
            lambda nn: nn.MultiheadAttention(400, 2, 0, True, True, False, 20, 900, True),
            [(2, 400), (2, 20), (2, 900)],
        ),
    ],
)
def test_the_defaults(build, shapes):
    torch.manual_seed(0)
    theirs = build(torch.nn).state_dict()
    for name, ours in Model(build(nn), shapes).state_dict().items():
        assert_alike(ours, theirs[name])
        assert np.ptp(ours) > 0 or ours.flat[0] == theirs[name].flatten()[0]


@pytest.mark.parametrize("shape", [(5, 9), (9, 5)])
def test_orthogonal(shape):
    layer = nn.Linear(*shape, weight_init=nn.init.orthogonal(3))
    weight = Model(layer, shape[:1], dtype="float64").state_dict()["weight"]
    np.testing.assert_allclose(np.linalg.svd(weight)[1], 3)


def test_bilinear_makes_an_upsampling():
    layer = nn.ConvTranspose2d(2, 2, 4, 2, 1, groups=2, bias=False, weight_init=nn.init.bilinear())
    x = np.random.default_rng(0).standard_normal((2, 5, 6))
    ours, plain = (
        Model(each, x.shape).predict(x)[:, 1:-1, 1:-1]
        for each in (layer, nn.Upsample(scale_factor=2, mode="bilinear"))
    )
    np.testing.assert_allclose(ours, plain, atol=1e-6)
