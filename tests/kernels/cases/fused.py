"""Random expressions on any shapes and strides. test_fused.py takes each instruction by itself."""

import numpy as np

from tests.kernels.case import Call, between, case, coin, pick
from tests.kernels.cases.copy import blank, collapsed, operand, random_shape
from tests.kernels.expressions import RandomExpression, quarters

REDUCTIONS = {1: np.sum, 2: np.max, 3: np.min}


def overwritable(arrays):
    return [array for array in arrays if all(array.strides)]


def output(rng, shape, spare):
    """A new array, or one of the inputs in `spare`."""
    return spare.pop(rng.integers(len(spare))) if spare and coin(rng) else blank(rng, shape)


def contiguous(rng, shape, values):
    return np.array(values(rng, *shape))


def long_reduction(rng):
    return pick(rng, (70001,), (9000, 10), (2, 40000), (150, 1100), (30, 3, 700), (2, 2500, 16))


@case("fused", shapes=random_shape, layout=operand, kinds=[0])
@case("fused", shapes=random_shape, layout=contiguous, kinds=[0, 0, 0, 1])
@case("fused", shapes=random_shape, layout=operand, kinds=[0, 1, 1, 2, 3])
def expression(rng, shapes, layout, kinds):
    shape = shapes(rng)
    inputs = [layout(rng, shape, quarters) for _ in range(pick(rng, 0, 1, 2, 2, 3, 5, 16))]
    formula, spare = RandomExpression(rng, shape, inputs), overwritable(inputs)
    kept = collapsed(rng, shape)
    axes = tuple(axis for axis, n in enumerate(kept) if n == 1)
    outputs, expected = {}, {}
    lists = {"results": [], "reductions": [], "scales": []}
    for number in range(pick(rng, 1, 1, 2, 3, 8)):
        name, slot, kind = f"out{number}", formula.slot(rng), pick(rng, *kinds)
        value, scale = formula.values[slot], pick(rng, 1, 0.3) if kind == 1 else 1
        if kind:
            value = REDUCTIONS[kind](value, axes, keepdims=True) * scale
            outputs[name] = np.broadcast_to(blank(rng, kept), shape)
        else:
            outputs[name] = output(rng, shape, spare)
        expected[name] = np.broadcast_to(value, shape)
        for values, entry in zip(lists.values(), (slot, kind, scale), strict=True):
            values.append(entry)
    alone = not inputs and len(outputs) == 1
    return Call(formula.arguments | outputs | lists, expected, any_size=("out0",) * alone)


@case("fused")
def reduction(rng):
    """Long enough to be cut into pieces, and at times with a NaN or an infinity."""
    x = quarters(rng, *long_reduction(rng))
    x.flat[rng.integers(x.size)] = pick(rng, 7, 7, np.nan, np.inf, -np.inf)
    axes = tuple(np.flatnonzero(rng.permutation(x.ndim) < between(rng, 1, x.ndim)))
    kind = between(rng, 1, 3)
    value = REDUCTIONS[kind](x, axes, keepdims=True)
    out, value = (np.broadcast_to(a, x.shape) for a in (blank(rng, value.shape), value))
    arguments = {"in0": x, "out0": out, "results": [0], "reductions": [kind], "scales": [1]}
    return Call(arguments, {"out0": value})
