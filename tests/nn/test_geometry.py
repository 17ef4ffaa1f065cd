"""Seeded random windows against PyTorch, forward and backward."""

import functools
import random

import numpy as np
import pytest
import torch
from torch.nn import functional

import sparkdl
from sparkdl import nn
from tests.nn.case import Case, Drawn, formula, network
from tests.nn.comparison import Expected

COUNT = 30  # of each kind


def pair(r, low, high):
    return r.randint(low, high), r.randint(low, high)


def channels(r):
    groups = r.choice([1, 1, 1, 2, 3, 19])
    depths = [1, 1, 1, 2, 3] if groups == 19 else [1, 2, 5, 9, 17, 35]
    return groups * r.choice(depths), groups * r.choice(depths), groups


def convolution(r):
    inputs, outputs, groups = channels(r)
    window = pair(r, 1, 5), pair(r, 1, 3), pair(r, 0, 3), r.choice([1, pair(r, 1, 3)])
    arguments = inputs, outputs, *window, groups, r.random() < 0.7
    return Case(lambda nn: nn.Conv2d(*arguments), (inputs, *pair(r, 1, 15)), rows=r.randint(1, 3))


def transposed(r):
    inputs, outputs, groups = channels(r)
    stride, dilation = pair(r, 1, 4), r.choice([(1, 1), pair(r, 1, 3)])
    extra = tuple(r.randrange(max(each)) for each in zip(stride, dilation, strict=True))
    window = pair(r, 1, 5), stride, pair(r, 0, 3), extra
    arguments = inputs, outputs, *window, groups, r.random() < 0.7, dilation
    shape = (inputs, *pair(r, 1, 7))
    return Case(lambda nn: nn.ConvTranspose2d(*arguments), shape, rows=r.randint(1, 3))


def pool_window(r):
    size = pair(r, 1, 5)
    return size, pair(r, 1, 4), tuple(r.randint(0, side // 2) for side in size)


def max_pool(r):
    """Few distinct values, so that the first of equals must win."""
    window, dilation, ceil_mode = pool_window(r), pair(r, 1, 2), r.random() < 0.5
    shape = (r.choice([1, 3, 17, 35]), *pair(r, 2, 12))
    tied = Drawn(shape, lambda random, size: random.integers(-3, 3, size) / 2)
    return Case(lambda nn: nn.MaxPool2d(*window, dilation, ceil_mode=ceil_mode), tied)


def average_pool(r):
    arguments = *pool_window(r), r.random() < 0.5, r.random() < 0.5
    return Case(lambda nn: nn.AvgPool2d(*arguments), (r.choice([1, 3, 17, 35]), *pair(r, 1, 12)))


def resizing(r):
    mode = r.choice([{}, {"mode": "bilinear"}, {"mode": "bilinear", "align_corners": True}])
    size, scale = pair(r, 1, 20), tuple(r.choice([0.5, 1, 1.1, 1.5, 2, 2.3, 3]) for _ in range(2))
    builds = [
        lambda nn: nn.Upsample(size, **mode),
        lambda nn: nn.Upsample(scale_factor=scale, **mode),
        lambda nn: nn.AdaptiveAvgPool2d(size),
    ]
    return Case(r.choice(builds), (r.choice([1, 17]), *pair(r, 2, 12)))


def same_sides(image, size, stride):
    """TensorFlow's rule, in the order that `functional.pad` takes."""
    totals = [max(k - (n % s or s), 0) for n, k, s in zip(image, size, stride, strict=True)]
    return [side for total in totals[::-1] for side in (total // 2, total - total // 2)]


def same_convolution(r):
    (inputs, outputs, groups), image = channels(r), pair(r, 1, 9)
    size, stride, dilation = pair(r, 1, 4), pair(r, 1, 3), pair(r, 1, 2)
    sides = same_sides(image, (np.array(size) - 1) * dilation + 1, stride)

    def build(nn):
        padding = 0 if nn is torch.nn else "same"
        layer = nn.Conv2d(inputs, outputs, size, stride, padding, dilation, groups)
        return nn.Sequential(nn.ZeroPad2d(sides) if nn is torch.nn else nn.Identity(), layer)

    return Case(build, (inputs, *image))


def same_transposed(r):
    (inputs, outputs, groups), image = channels(r), pair(r, 1, 5)
    size, stride = pair(r, 1, 5), pair(r, 1, 3)
    left, _, top, _ = same_sides(np.multiply(image, stride), size, stride)
    height, width = np.multiply(image, stride)

    def build(nn):
        if nn is not torch.nn:
            return nn.ConvTranspose2d(inputs, outputs, size, stride, "same", groups=groups)
        extra = tuple(step - 1 for step in stride)
        layer = nn.ConvTranspose2d(inputs, outputs, size, stride, 0, extra, groups)
        layer.register_forward_hook(lambda *call: call[2][..., top:, left:][..., :height, :width])
        return layer

    return Case(build, (inputs, *image))


def same_pool(r):
    image, size, stride, kind = pair(r, 1, 9), pair(r, 1, 5), pair(r, 1, 3), r.randrange(3)
    sides = same_sides(image, size, stride)

    def average(x):
        return functional.avg_pool2d(functional.pad(x, sides), size, stride)

    builds = [
        lambda nn: nn.MaxPool2d(size, stride, "same"),
        lambda nn: nn.AvgPool2d(size, stride, "same"),
        lambda nn: nn.AvgPool2d(size, stride, "same", count_include_pad=False),
    ]
    references = [
        lambda x: functional.max_pool2d(functional.pad(x, sides, value=-np.inf), size, stride),
        average,
        lambda x: average(x) / average(torch.ones_like(x)),
    ]
    return Case(builds[kind], (5, *image), reference=formula(references[kind]))


def to_a_target(r):
    size, stride, image = pair(r, 3, 5), pair(r, 1, 4), pair(r, 1, 5)
    target = [
        (n - 1) * s + k - 2 + r.randrange(s) for n, k, s in zip(image, size, stride, strict=True)
    ]

    def build(nn):
        def forward(x, like, up):
            return up(x, like.shape[2:] if nn is torch.nn else like)

        return network(nn, forward, up=nn.ConvTranspose2d(3, 2, size, stride, 1))

    return Case(build, (3, *image), (4, *target))


def pytorch_accepts(case):
    try:
        inputs = (torch.zeros(1, *each.shape) for each in case.inputs)
        output = case.reference(torch.nn)(*inputs)
        return output.numel() > 0 and bool(output.isfinite().all())
    except RuntimeError:
        return False


@functools.cache
def drawn(kind):
    cases = (kind(random.Random(seed)) for seed in range(COUNT))
    return [Expected(case) if pytorch_accepts(case) else case for case in cases]


KINDS = [convolution, transposed, max_pool, average_pool, resizing, to_a_target]
KINDS += [same_convolution, same_transposed, same_pool]


@pytest.mark.parametrize("kind", KINDS)
def test_equals_pytorch(kind, isa):
    accepted = [each for each in drawn(kind) if isinstance(each, Expected)]
    assert len(accepted) > COUNT / 2
    for expected in accepted:
        expected.check("float32")
        expected.check("float64")


@pytest.mark.parametrize("kind", [convolution, transposed, max_pool, average_pool])
def test_refuses_what_pytorch_refuses(kind):
    refused = [each for each in drawn(kind) if isinstance(each, Case)]
    assert refused
    for case in refused:
        with pytest.raises(ValueError, match=r"network \(\w+2d\): expected"):
            case.model()


def test_other_image_sizes_are_planned_when_they_arrive():
    def build(nn):
        layers = nn.Conv2d(2, 3, 3, 2), nn.MaxPool2d(2, ceil_mode=True), nn.ConvTranspose2d(3, 1, 2)
        return nn.Sequential(*layers, nn.AvgPool2d(2, 1), nn.Upsample(scale_factor=1.5))

    model = sparkdl.Model(build(nn), (2, 8, 8), dtype="float64")
    for image in (5, 12), (20, 7), (5, 12):
        expected = Expected(Case(build, (2, *image)))
        model.load_state_dict(expected.weights)
        np.testing.assert_allclose(model.forward(*expected.inputs), *expected.outputs, atol=1e-12)
        gradient = model.backward(*expected.seeds)
        np.testing.assert_allclose(gradient, *expected.input_gradients, atol=1e-12)


@pytest.mark.parametrize("layers", [["ReLU"], ["ReLU6"], ["MaxPool2d"], ["ReLU", "MaxPool2d"]])
def test_a_nan_is_passed_on(layers, isa):
    def build(nn):
        return nn.Sequential(*(getattr(nn, name)(*[2] * ("Pool" in name)) for name in layers))

    x = np.random.default_rng(0).choice([np.nan, -np.inf, np.inf, -1, 0, 1, 2], (2, 19, 4, 4))
    got = sparkdl.Model(build(nn), x.shape[1:]).predict(x)
    np.testing.assert_array_equal(got, build(torch.nn)(torch.tensor(x)).numpy())
