import random
import re

import numpy as np
import pytest
import torch
from torch.nn import functional

from sparkdl import ops
from tests.nn.case import Case, network, parameter
from tests.nn.comparison import Expected, assert_close
from tests.nn.test_geometry import pair, same_sides


def in_pytorch(x, taps, stride, padding, data_format):
    if data_format == "NHWC":
        x, taps = x.permute(0, 3, 1, 2), taps.permute(3, 2, 0, 1)
    if padding == "same":
        x, padding = functional.pad(x, same_sides(x.shape[2:], taps.shape[2:], stride)), 0
    weight = taps.transpose(0, 1).reshape(-1, 1, *taps.shape[2:])
    y = functional.conv2d(x, weight, None, stride, padding, groups=x.shape[1])
    return y.permute(0, 2, 3, 1) if data_format == "NHWC" else y


def drawn(seed):
    r = random.Random(seed)
    channels, copies, size = r.choice([1, 2, 5, 17, 35]), r.choice([1, 1, 2, 3]), pair(r, 1, 4)
    image, data_format = pair(r, 4, 9), r.choice(["NHWC", "NCHW"])
    setting = pair(r, 1, 3), r.choice(["same", 0, pair(r, 0, 2)]), data_format
    if data_format == "NHWC":
        row, taps = (*image, channels), (*size, channels, copies)
    else:
        row, taps = (channels, *image), (copies, channels, *size)

    def build(nn):
        convolve = in_pytorch if nn is torch.nn else ops.depthwise_conv2d
        return network(nn, lambda x, w: convolve(x, w, *setting), w=parameter(nn, *taps))

    return Expected(Case(build, row, rows=r.randint(1, 3))), setting


@pytest.fixture(scope="module")
def problems():
    return [drawn(seed) for seed in range(40)]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_on_arrays(problems, dtype, isa):
    for i, (expected, setting) in enumerate(problems):
        given = (*expected.inputs, expected.weights["w"], *expected.seeds)
        x, taps, dy = (np.array(each, dtype, order="CF"[i % 2]) for each in given)
        assert_close(ops.depthwise_conv2d(x, taps, *setting), *expected.outputs, dtype)
        dx = ops.depthwise_conv2d_backprop_input(x.shape, taps, dy, *setting)
        assert_close(dx, *expected.input_gradients, dtype)
        dtaps = ops.depthwise_conv2d_backprop_filter(x, taps.shape, dy, *setting)
        assert_close(dtaps, expected.gradients["w"], dtype)
        np.testing.assert_equal((x, taps, dy), given)


def test_inside_forward_both_operands_have_gradients(problems, isa):
    for expected, _ in problems:
        expected.check("float32")


def test_results_do_not_share_memory():
    first = ops.depthwise_conv2d(IMAGES, TAPS)
    ops.depthwise_conv2d(2 * IMAGES, TAPS)
    np.testing.assert_array_equal(first, np.full((1, 2, 2, 2), 9))


IMAGES, TAPS = np.ones((1, 4, 4, 2)), np.ones((3, 3, 2, 1))
MISTAKES = {
    "filter: expected 2 channels, got 1": lambda: ops.depthwise_conv2d(IMAGES, TAPS[:, :, :1]),
    "input: expected numbers with 4 axes": lambda: ops.depthwise_conv2d(IMAGES[0], TAPS),
    "stride: expected an integer of at least 1": lambda: ops.depthwise_conv2d(IMAGES, TAPS, 0),
    "did you mean 'NCHW'?": lambda: ops.depthwise_conv2d(IMAGES, TAPS, data_format="nchw"),
    "holds a kernel_size of (3, 3)": lambda: ops.depthwise_conv2d(IMAGES[:, :2], TAPS),
    "grad_output: expected shape (1, 2, 2, 2), got (1, 4, 4, 2)": lambda: (
        ops.depthwise_conv2d_backprop_input(IMAGES.shape, TAPS, IMAGES)
    ),
    "expected an input and a filter of 4 axes": lambda: ops.depthwise_conv2d_backprop_filter(
        IMAGES, (3, 3, 2), IMAGES
    ),
    "2**40 elements": lambda: ops.depthwise_conv2d_backprop_input((2**30,) * 4, TAPS, IMAGES),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_bad_input(message):
    with pytest.raises(ValueError, match=re.escape(message)):
        MISTAKES[message]()
