"""Arithmetic flushes subnormal numbers to zero, and leaves the caller's own mode alone."""

import numpy as np
import pytest

from sparkdl import _kernels, optim
from tests.kernels.case import Call
from tests.kernels.harness import run
from tests.optim.buffers import Buffers, Parameter

each_dtype = pytest.mark.parametrize("dtype", ["float32", "float64"])


def scaled(machine, dtype, value, factor, threads=1):
    """The distinct products, from enough work that every thread takes some."""
    x = np.full((64, 1, 1, 16_387), value, dtype)
    call = Call({"x": x, "rows": [0, 0, factor], "columns": [0, 0, 1]}, {"y": x})
    sets = machine.instruction_sets()
    return np.unique([run(machine, "resample", call, isa, dtype, threads)["y"] for isa in sets])


@each_dtype
@pytest.mark.parametrize("threads", [1, 3])
def test_subnormal_inputs_and_results_are_zero(machine, dtype, threads):
    least = np.finfo(dtype).smallest_normal
    assert scaled(machine, dtype, least / 4, 1024, threads) == [0]
    assert scaled(machine, dtype, least, 0.25, threads) == [0]
    assert scaled(machine, dtype, least * 4, 0.25, threads) == [least]


@pytest.mark.parametrize("threads", [1, 3])
def test_the_caller_keeps_its_subnormal_numbers(threads):
    scaled(_kernels, "float32", 1, 1, threads)
    quarter = np.finfo("float32").smallest_normal / np.float32(4)
    assert quarter.view(np.uint32) == 1 << 21


def test_a_caller_that_flushes_goes_on_flushing():
    torch = pytest.importorskip("torch")
    assert torch.set_flush_denormal(True)
    try:
        scaled(_kernels, "float32", 1, 1)
        quarter = np.finfo("float32").smallest_normal / np.float32(4)
    finally:
        torch.set_flush_denormal(False)
    assert quarter.view(np.uint32) == 0


@each_dtype
def test_a_copy_keeps_every_bit(isa, dtype):
    a = np.arange(1, 36).reshape(5, 7) * np.finfo(dtype).smallest_subnormal
    for source in (a, a.T, a[:, ::2]):
        call = Call({"a": source}, {"out": source})
        assert np.array_equal(run(_kernels, "copy", call, isa, dtype, 1)["out"], source)


def first_step(optimizer, gradient):
    buffers = Buffers(optimizer, [Parameter("weight", gradient.shape)], "float32")
    before = buffers.weights["weight"].copy()
    assert buffers.apply(1, 0.01, {"weight": gradient}, denominator=1)
    return before - buffers.weights["weight"]


@pytest.mark.parametrize(
    ("kind", "largest"), [(optim.Adam, 0.01), (optim.RMSprop, 0.1), (optim.Adagrad, 0.01)]
)
def test_a_gradient_whose_square_is_flushed_takes_no_larger_a_step(isa, kind, largest):
    steps = first_step(kind(eps=1e-37), np.geomspace(1e-36, 1, 200, dtype=np.float32))
    assert steps.max() == pytest.approx(largest, rel=1e-4)


def test_a_norm_counts_the_squares_that_float32_would_flush(isa):
    gradient = np.linspace(-1, 1, 5000, dtype=np.float32)
    lars = optim.LARS(weight_decay=0, trust_coefficient=1)
    np.testing.assert_allclose(
        first_step(lars, gradient * np.float32(1e-25)), first_step(lars, gradient), atol=1e-6
    )
