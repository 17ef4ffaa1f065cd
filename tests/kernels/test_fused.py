"""Each instruction by itself, the noise, and the accuracy of long sums."""

import itertools

import numpy as np
import pytest

from sparkdl import _kernels
from tests.kernels.case import Call, rounded
from tests.kernels.expressions import INSTRUCTIONS, OPCODES
from tests.kernels.harness import run
from tests.kernels.test_kernels import calls

SMALL = [0, 1e-42, 1e-30, 1e-8, 0.3, 0.5]
MAGNITUDES = [*SMALL, 1, 1.5, 2, 2.5, 3, 6, 7, 88.5, 104, 1e7, 3e38, np.inf]
EDGES = rounded([np.nan, *MAGNITUDES, *np.negative(MAGNITUDES)])
ULPS = dict.fromkeys(["exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "sigmoid"], 3)
ULPS |= {"erf": 4, "normal_cdf": 4, "pow": 1}
# PyTorch leaves the sign of these zeros to the order of the operands, or of its own steps.
EITHER_ZERO = {"maximum", "minimum", "remainder"}


def operands(arity):
    """Every combination of edges, and then values of every size."""
    rng = np.random.default_rng(arity)
    edges = np.array(list(itertools.product(EDGES[:: 1 + arity // 3], repeat=arity))).T
    powers = [rng.uniform(-reach, reach, (arity, 3000)) for reach in (1, 3, 7, 38)]
    spread = np.hstack([10**power * rng.choice([-1, 1], power.shape) for power in powers])
    right_angles = np.broadcast_to(np.arange(1, 300) ** 2 * np.pi / 2, (arity, 299))
    return rounded(np.hstack([edges, spread, spread.round(), right_angles]))


def flushed(values, dtype):
    """A subnormal number counts as zero, though an instruction that only selects may pass it on."""
    return np.where(np.abs(values) < np.finfo(dtype).tiny, np.copysign(0, values), values)


def stored(machine, isa, dtype, shape, **arguments):
    call = Call(arguments, {"out0": np.empty(shape)})
    return run(machine, "fused", call, isa, dtype, 1)["out0"]


def test_every_instruction_has_a_reference():
    assert list(INSTRUCTIONS) == _kernels.instruction_names()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", INSTRUCTIONS)
@np.errstate(all="ignore")
def test_instruction_matches_its_reference(machine, name, dtype):
    arity, function = INSTRUCTIONS[name]
    values = operands(arity)
    # What floor_divide gives for a large quotient depends on the type that it is computed in.
    read = flushed(values, dtype).astype(dtype if name == "floor_divide" else float)
    expected = flushed(function(*read).astype(dtype), dtype)
    if name in ("remainder", "floor_divide"):  # a subnormal rest makes the division exact
        rest = np.fmod(*read)
        exact = 0 if name == "remainder" else np.rint(np.divide(*read))
        expected = np.where((rest != 0) & (flushed(rest, dtype) == 0), exact, expected)
    # normal_cdf is as accurate as 1 + erf, and sigmoid may give 0 for a subnormal number.
    least = {"normal_cdf": 1, "sigmoid": np.finfo(dtype).tiny / np.finfo(dtype).eps}.get(name, 0)
    allowed = ULPS.get(name, 0) * np.spacing(np.maximum(np.abs(expected), least))
    inputs = {f"in{i}": row for i, row in enumerate(values)}
    code = [OPCODES[name], *range(arity), *[0] * (3 - arity)]
    for isa in machine.instruction_sets():
        result = stored(machine, isa, dtype, expected.shape, **inputs, code=code, results=[arity])
        result = flushed(result, dtype)
        right = (result == expected) | (np.abs(result - expected) <= allowed)
        right &= (np.signbit(result) == np.signbit(expected)) | (name in EITHER_ZERO)
        wrong = ~np.where(np.isnan(expected), np.isnan(result), right)
        assert not wrong.any(), (isa, values.T[wrong][:4], expected[wrong][:4], result[wrong][:4])


def test_a_power_that_float32_holds_is_exact(isa):
    base, exponent = np.mgrid[-11:12, 0:7].astype(float)
    arguments = {"in0": base, "in1": exponent, "code": [OPCODES["pow"], 0, 1, 0], "results": [2]}
    assert np.array_equal(stored(_kernels, isa, "float32", base.shape, **arguments), base**exponent)


def test_constants_may_be_infinite_or_nan(isa):
    for slot, value in enumerate(constants := [np.inf, -np.inf, np.nan]):
        result = stored(_kernels, isa, "float32", 37, constants=constants, results=[slot])
        np.testing.assert_array_equal(result, np.full(37, value))


def test_noise_is_uniform_and_independent(isa):
    size = 1 << 16
    draws = np.array([
        stored(_kernels, isa, "float32", size, key=np.array([key]), streams=[stream], results=[0])
        for key in np.random.default_rng(0).integers(2**63, size=4)
        for stream in range(3)
    ])  # fmt: skip
    counts = np.array([np.histogram(row, 16, (0, 1))[0] for row in draws])
    assert draws.max() < 1
    assert np.abs(counts - size / 16).max() < 5 * np.sqrt(size / 16)
    rows = np.vstack([draws, np.roll(draws, 1, axis=1)])
    assert np.abs(np.corrcoef(rows) - np.eye(len(rows))).max() < 5 / np.sqrt(size)


def execute(kernel, isa, threads=2, **arguments):
    program = _kernels.Program(isa, "float32", threads)
    program.add(kernel, **arguments)
    program.run(np.empty(program.scratch_bytes, np.uint8))


@pytest.mark.parametrize(
    ("shape", "kept"),
    [
        ((2048, 2048), (1, 1)),
        ((2048, 2048), (1, 2048)),
        ((2048, 2048), (2048, 1)),
        ((10_000_000,), (1,)),
        ((1_000_000, 2), (1, 2)),
    ],
)
def test_a_long_mean_is_accurate(isa, shape, kept):
    x, mean = np.full(shape, 0.1, np.float32), np.empty(kept, np.float32)
    out = np.broadcast_to(mean, shape)
    out.flags.writeable = True
    execute("fused", isa, in0=x, out0=out, results=[0], reductions=[1], scales=[mean.size / x.size])
    np.testing.assert_allclose(mean, 0.1, rtol=1e-6)


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (1, 3), (3, 1), (2, 3)])
def test_a_deep_product_is_accurate(isa, rows, columns):
    depth, out = 2_000_000, np.empty((rows, columns), np.float32)
    a, b = np.full((rows, depth), 0.1, np.float32), np.ones((depth, columns), np.float32)
    execute("matmul", isa, a=a, b=b, out=out)
    np.testing.assert_allclose(out, 0.1 * depth, rtol=5e-6)


@pytest.mark.parametrize("kernel", ["fused", "matmul"])
def test_the_bits_do_not_depend_on_the_threads(isa, kernel):
    rng = np.random.default_rng(0)
    for label, call in calls(kernel, 8):
        if "in0" in call.arguments and kernel == "fused":
            # Sums of the cases' own values would be exact in any order.
            (base := call.arguments["in0"]).flags.writeable = True
            base[...] = rng.standard_normal(base.shape)
        first, *others = (run(_kernels, kernel, call, isa, "float32", n) for n in (1, 2, 3))
        np.testing.assert_equal(others, [first, first], label)


def test_an_empty_shape_writes_nothing(isa):
    memory = np.ones((3, 4), np.float32)
    execute("fused", isa, out0=memory[:0], constants=[0], results=[0])
    execute("fill", isa, out=memory[:, :0])
    assert memory.all()


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"code": [len(OPCODES), 0, 0, 0]}, "code is out of range"),
        ({"code": [0, 1, 0, 0]}, "code is out of range"),
        ({"code": [0, 0, 0]}, "four numbers"),
        ({"code": [0, 0, 0, 0] * 257}, "too many"),
        ({"results": [2]}, "results is out of range"),
        ({"results": [0, 0]}, "a slot for each output"),
        ({"reductions": [4]}, "reductions is out of range"),
        ({"streams": [0]}, "key"),
        ({"out0": np.lib.stride_tricks.as_strided(np.ones(1, "f"), (5,), (0,))}, "broadcast"),
        ({f"in{i}": np.ones(5, "f") for i in range(17)}, "in16"),
    ],
)
def test_refuses_a_wrong_expression(isa, change, complaint):
    x = np.ones(5, np.float32)
    with pytest.raises(ValueError, match=complaint):
        execute(
            "fused", isa, **{"in0": x, "out0": x, "code": [0, 0, 0, 0], "results": [1]} | change
        )


def test_a_product_refuses_a_broadcast_output(isa):
    a = np.ones((2, 3, 3), np.float32)
    out = np.lib.stride_tricks.as_strided(np.ones((3, 3), np.float32), a.shape, (0, 12, 4))
    with pytest.raises(ValueError, match="out cannot be broadcast"):
        execute("matmul", isa, a=a, b=a, out=out)
