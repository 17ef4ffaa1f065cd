"""Every case in `cases/` meets every check here."""

import importlib
import pkgutil
import zlib

import numpy as np
import pytest

from sparkdl import _kernels
from tests.kernels import cases
from tests.kernels.case import CASES
from tests.kernels.harness import place, run

for family in pkgutil.iter_modules(cases.__path__):
    importlib.import_module(f"{cases.__name__}.{family.name}")

DRAWS = 24
# Of the largest expected magnitude, since a long sum's error does not shrink with its result.
TOLERANCES = {"float32": 1e-5, "float64": 1e-12}

each_kernel = pytest.mark.parametrize("kernel", sorted(CASES))


def calls(kernel, count=DRAWS):
    for number, draw in enumerate(CASES[kernel]):
        for seed in range(count):
            rng = np.random.default_rng([zlib.crc32(kernel.encode()), number, seed])
            yield f"case {number}, seed {seed}", draw(rng)


def test_every_kernel_has_a_case():
    assert sorted(_kernels.kernel_names()) == sorted(CASES)


@each_kernel
def test_matches_its_reference(machine, kernel):
    for label, call in calls(kernel):
        for isa in machine.instruction_sets():
            for dtype, tolerance in TOLERANCES.items():
                for threads in (1, 3):
                    for name, result in run(machine, kernel, call, isa, dtype, threads).items():
                        expected = np.asarray(call.expected[name])
                        scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
                        close = np.isclose(result, expected, 0, tolerance * scale, equal_nan=True)
                        assert close.all(), (
                            f"{name} ({label}, {isa}, {dtype}, {threads} threads): "
                            f"expected {expected[~close][:4]}, got {result[~close][:4]}"
                        )


@each_kernel
def test_the_bits_do_not_depend_on_the_threads(machine, kernel):
    for label, call in calls(kernel):
        for isa in machine.instruction_sets():
            alone = run(machine, kernel, call, isa, "float32", 1)
            for threads in (2, 3, 8):
                for name, result in run(machine, kernel, call, isa, "float32", threads).items():
                    same = result.tobytes() == alone[name].tobytes()
                    assert same, f"{name} ({label}, {isa}, {threads} threads)"


@pytest.mark.parametrize(
    "kernel", [name for name in sorted(CASES) if any(call.gradients for _, call in calls(name, 4))]
)
def test_matches_finite_differences(machine, kernel):
    rng, step = np.random.default_rng(0), 1e-6
    for label, call in calls(kernel, 6):
        results = [
            run(machine, kernel, call, isa, "float64", 1) for isa in machine.instruction_sets()
        ]
        for name, (function, point) in call.gradients.items():
            direction = rng.standard_normal(point.shape)
            rise = function(point + step * direction) - function(point - step * direction)
            for result in results:
                terms = result[name].reshape(point.shape) * direction
                error = abs(terms.sum() - rise / (2 * step))
                assert error <= 1e-6 * (1 + np.linalg.norm(terms)), f"{name} ({label})"


def test_every_gradient_kernel_meets_finite_differences():
    for kernel in CASES:
        if kernel.endswith(("_gradient", "_backward", "_loss")):
            assert any(call.gradients for _, call in calls(kernel, 4)), kernel


def spoiled(call, name, array):
    """Forms of one array that a kernel must refuse."""
    yield array.astype(np.float64 if array.dtype == np.float32 else np.float32)
    if array.ndim and name not in call.any_size:
        yield np.zeros((len(array) + 8, *array.shape[1:]), array.dtype)
        yield array[:0]
    if name in call.expected:
        yield as_read_only(array)


def as_read_only(array):
    view = array.view()
    view.flags.writeable = False
    return view


@each_kernel
def test_refuses_wrong_arrays(kernel, isa):
    for _, call in calls(kernel, 3):
        arguments, memory = place(call, "float32")
        for name in memory:
            for wrong in spoiled(call, name, arguments[name]):
                with pytest.raises(ValueError, match=f"kernel {kernel}: "):
                    _kernels.Program(isa, "float32", 1).add(kernel, **arguments | {name: wrong})
