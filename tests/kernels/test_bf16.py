"""Products whose factors are rounded to bfloat16, on every instruction set."""

from dataclasses import replace

import numpy as np
import pytest

from tests.kernels.case import Call, between, normal, pick, scattered
from tests.kernels.cases import convolution, matmul
from tests.kernels.harness import run
from tests.kernels.windows import Window


def to_bf16(values):
    """Eight bits, with ties to even."""
    fraction, exponent = np.frexp(values)
    return np.ldexp(np.round(fraction * 256) / 256, exponent)


def agrees(machine, kernel, call):
    call = replace(call, arguments=call.arguments | {"bf16": True, "no_winograd": True})
    for isa in machine.instruction_sets():
        alone, shared = (run(machine, kernel, call, isa, "float32", n) for n in (1, 3))
        for name, expected in call.expected.items():
            scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
            np.testing.assert_allclose(alone[name], expected, 0, 1e-5 * scale, err_msg=isa)
            assert alone[name].tobytes() == shared[name].tobytes()


def sizes(rng):
    sizes = [between(rng, 16, 40), between(rng, 32, 70), between(rng, 32, 70)]
    axis = pick(rng, 0, 1, 2)
    sizes[axis] = pick(rng, 101, 200, 530, *[4101] * (axis == 1))
    return pick(rng, (), (2,)), sizes


@pytest.mark.parametrize("seed", range(16))
def test_a_matrix_product_is_that_of_the_rounded_factors(machine, seed):
    rng = np.random.default_rng(seed)
    layout = scattered if seed % 4 == 0 else matmul.as_linear_has_it
    a, b = matmul.factors(rng, sizes, layout, normal)
    sums = to_bf16(a) @ to_bf16(b)
    lay_out = matmul.with_contiguous_rows(rng, sums.shape)
    epilogue, out = convolution.finish(rng, sums, "out", lay_out)
    agrees(machine, "matmul", Call({"a": a, "b": b} | epilogue, {"out": out}))


def test_ties_go_to_even_and_what_is_not_finite_stays_so(machine):
    a, b = np.zeros((16, 32)), np.ones((32, 32))
    a[:5, 3] = 1 + 2**-8, 1 + 3 * 2**-8, np.nan, -np.inf, 2.0**127
    expected = np.zeros((16, 32))
    expected[:5] = np.array([1, 1 + 2**-6, np.nan, -np.inf, 2.0**127])[:, None]
    for left in a, np.asfortranarray(a):
        for isa in machine.instruction_sets():
            call = Call({"a": left, "b": b, "bf16": True}, {"out": expected})
            np.testing.assert_array_equal(
                run(machine, "matmul", call, isa, "float32", 1)["out"], expected
            )


def test_a_small_product_is_not_rounded(machine):
    a, b = normal(np.random.default_rng(0), 2, 20, 20)
    agrees(machine, "matmul", Call({"a": a, "b": b}, {"out": a @ b}))


@pytest.mark.parametrize("seed", range(12))
def test_a_convolution_is_that_of_the_rounded_factors(machine, seed):
    rng = np.random.default_rng(seed)
    window = pick(rng, convolution.common_window, Window.random)(rng)
    channels = (pick(rng, 32, 33, 70) for _ in "io")
    images = 2 + 32 // int(np.prod(window.output))
    p = convolution.Problem(rng, window, pick(rng, 1, 1, 2), *channels, images)
    x, y, weight = p.x, p.y, p.weight
    p.x, p.y, p.weight = map(to_bf16, (x, y, weight))

    epilogue, out = convolution.finish(rng, p.forward(p.x, p.weight), "y")
    arguments = {"x": x, "weight": weight} | p.geometry | epilogue
    agrees(machine, "conv_forward", Call(arguments, {"y": out}))
    # The method for few channels, which does not round, may take the others.
    direct = p.groups > 1 or (x.shape == y.shape and x.shape[-1] == 32)
    arguments = {"y": y if direct else p.y, "weight": weight if direct else p.weight} | p.geometry
    agrees(machine, "conv_backward", Call(arguments, {"x": p.backward()}))
    expected = {"weight": p.weight_gradient(), "bias": y.sum((0, 1, 2))}
    agrees(machine, "conv_weight_gradient", Call({"x": x, "y": y} | p.geometry, expected))
