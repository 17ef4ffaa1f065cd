"""Every path of the int8 product gives the exact sums."""

import numpy as np
import pytest

from sparkdl import _kernels
from sparkdl.primitives.int8 import DEEPEST
from tests.kernels.case import Call
from tests.kernels.cases.int8_matmul import levels, operands, weights
from tests.kernels.harness import place, run


def assert_exact(machine, x, b, expected):
    arguments = operands(np.random.default_rng(0), x, b, np.ones(b.shape[1]))
    for isa in machine.instruction_sets():
        for vnni in (False, True):
            for dtype in ("float32", "float64"):
                call = Call(arguments | {"vnni": vnni}, {"out": expected})
                found = run(machine, "int8_matmul", call, isa, dtype, 2)["out"]
                np.testing.assert_array_equal(found, expected.astype(dtype), f"{isa}, {vnni=}")


@pytest.mark.parametrize("sizes", [(1, 5, 3), (11, 67, 47), (100, 384, 129), (5, 1537, 96)])
def test_the_sums_are_exact(machine, sizes):
    (rows, depth, columns), rng = sizes, np.random.default_rng(0)
    x, b = levels(rng, rows, depth), weights(rng, depth, columns)
    assert_exact(machine, x, b, x @ b)


def test_the_largest_bytes_at_the_greatest_depth_do_not_saturate(machine):
    x = np.full((2, DEEPEST), [[254.0], [-254.0]])
    pairs = np.array([[64, 64], [-64, -64], [127, 1], [-1, -127], [127, -127], [0, -128]])
    b = np.tile(pairs.T, (DEEPEST // 2, 1))
    assert_exact(machine, x, b, x @ b)


def test_a_deeper_product_is_refused(isa):
    rng, depth = np.random.default_rng(0), DEEPEST + 1
    arguments = operands(rng, np.ones((1, depth)), weights(rng, depth, 1), np.ones(1))
    arguments, _ = place(Call(arguments, {"out": np.ones((1, 1))}), "float32")
    with pytest.raises(ValueError, match="more columns than int32 can sum"):
        _kernels.Program(isa, "float32", 1).add("int8_matmul", **arguments)
