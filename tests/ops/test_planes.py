import re

import numpy as np
import pytest

from sparkdl import ops
from tests.nn.comparison import assert_close


def correlate(x, kernel, stride):
    windows = np.lib.stride_tricks.sliding_window_view(x, kernel.shape)
    return np.einsum("ijkl,kl->ij", windows[:: stride[0], :: stride[1]], kernel, dtype=float)


def plain(x, kernel, stride, mode, flip):
    kernel = kernel[::-1, ::-1] if flip else kernel
    if mode == "valid":
        return correlate(x, kernel, stride)
    spread = np.zeros((np.array(x.shape) - 1) * stride + 1)
    spread[:: stride[0], :: stride[1]] = x
    return correlate(np.pad(spread, [(k - 1, k - 1) for k in kernel.shape]), kernel, (1, 1))


def some_view(random, shape, dtype):
    """Whole, offset, strided, reversed or transposed."""
    base = random.standard_normal((2 * max(shape) + 1,) * 2).astype(dtype)
    views = [base[: shape[0], : shape[1]].copy(), base[1:, 1:], base[::2, 1::2], base[::-1], base.T]
    return views[random.integers(5)][: shape[0], : shape[1]]


def draws(dtype):
    random = np.random.default_rng(0)
    for _ in range(40):
        size, stride = random.integers(1, 7, 2), tuple(random.choice([1, 1, 2, 3], 2))
        x = some_view(random, size + random.integers(0, (9, 70)), dtype)
        x.flags.writeable = False
        yield random, x, some_view(random, size, dtype), stride, random.choice([1, 0.25, -2])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_each_mode_equals_the_plain_sum(dtype, isa):
    for random, x, kernel, stride, alpha in draws(dtype):
        setting = stride, random.choice(["valid", "full"]), random.random() < 0.5
        expected = alpha * plain(x, kernel, *setting)
        assert_close(ops.conv2d_plane(x, kernel, *setting, alpha), expected, dtype)
        out = some_view(random, expected.shape, dtype)
        expected += out
        assert ops.conv2d_plane(x, kernel, *setting, alpha, out) is out
        assert_close(out, expected, dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_kernels_gradient_equals_the_plain_sum(dtype, isa):
    for random, x, kernel, stride, alpha in draws(dtype):
        dy = some_view(random, correlate(x, kernel, stride).shape, dtype)
        expected = alpha * correlate(x, plain(dy, np.ones((1, 1)), stride, "full", False), (1, 1))
        assert_close(ops.conv2d_plane_grad_kernel(x, dy, stride, alpha), expected, dtype)
        out = some_view(random, expected.shape, dtype)
        expected += out
        assert ops.conv2d_plane_grad_kernel(x, dy, stride, alpha, out) is out
        assert_close(out, expected, dtype)


def test_out_may_overlap_the_input():
    x = np.arange(20.0).reshape(4, 5)
    expected = x[1:, 1:] + correlate(x, np.ones((2, 2)), (1, 1))
    np.testing.assert_array_equal(ops.conv2d_plane(x, np.ones((2, 2)), out=x[1:, 1:]), expected)


def test_lists_and_mixed_types_give_float64():
    assert_close(ops.conv2d_plane([[1, 2, 3]], np.float32([[1, -2]])), [[-3, -4]], "float64")


PLANE = np.ones((4, 4))


@pytest.mark.parametrize(
    ("message", "arguments"),
    [
        ("input: expected numbers with 2 axes", {"input": np.ones(4)}),
        ("input: expected an array of numbers", {"input": [[1], [1, 2]]}),
        ("none of them empty, got float64 of shape (0, 4)", {"kernel": PLANE[:0]}),
        ("fits the input (4, 4), got (1, 5)", {"kernel": np.ones((1, 5))}),
        ("stride: expected an integer of at least 1, got 0", {"stride": (1, 0)}),
        ("mode: expected one of 'valid', 'full', got 'F'", {"mode": "F"}),
        ("alpha: expected a finite number, got nan", {"alpha": np.nan}),
        ("out: expected shape (1, 1), got (4, 4)", {"out": PLANE}),
        ("out: expected a writable array of floats", {"out": np.zeros((1, 1), int)}),
        ("expected an output of at most 2**31 elements", {"stride": 10**6, "mode": "full"}),
    ],
)
def test_bad_input(message, arguments):
    with pytest.raises(ValueError, match=re.escape(message)):
        ops.conv2d_plane(**{"input": PLANE, "kernel": PLANE} | arguments)


def test_a_gradient_that_does_not_fit():
    with pytest.raises(ValueError, match=r"fits the input \(4, 4\) at stride \(2, 2\), got \(3, 4"):
        ops.conv2d_plane_grad_kernel(PLANE, PLANE[:3], 2)
