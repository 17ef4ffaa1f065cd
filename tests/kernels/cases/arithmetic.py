"""Elementwise kernels, whose operands have any strides and may be broadcast."""

import numpy as np

from tests.kernels.case import Call, between, case, coin, normal, pick, positive, scattered, width


def random_shape(rng):
    small = [between(rng, 1, 5) for _ in range(between(rng, 0, 3))]
    return tuple(rng.permutation([*small, width(rng)])) if between(rng, 0, 5) else (9001,)


def collapsed(rng, shape):
    return [pick(rng, n, 1) for n in shape]


def operand(rng, shape, values=normal):
    dense, small = values(rng, *shape), values(rng, *collapsed(rng, shape))
    return pick(rng, dense, dense, scattered(rng, dense), np.broadcast_to(small, shape))


def divisors(rng, *shape):
    return positive(rng, *shape) * rng.choice([-1, 1], shape)


def ties_and_nans(rng, *shape):
    return rng.choice([-1, 0, 1, 2, np.nan], shape)


def elementwise(rng, function, inputs, values=normal):
    shape = random_shape(rng)
    operands = {name: operand(rng, shape, values) for name in "abc"[:inputs]}
    result = np.broadcast_to(function(*operands.values()), shape)
    arguments = operands | {"parameter": 0.25, "accumulate": coin(rng)}
    if arguments["accumulate"]:
        held = normal(rng, *pick(rng, shape, collapsed(rng, shape)))
        summed = tuple(axis for axis, n in enumerate(held.shape) if n == 1)
        arguments["out"] = np.broadcast_to(held, shape)
        result = np.broadcast_to(held + result.sum(summed, keepdims=True), shape)
    elif coin(rng):
        arguments["out"] = scattered(rng, np.full(shape, np.nan))
    return Call(arguments, {"out": result}, any_size=() if inputs else ("out",))


def larger_gradient(a, b, c):
    return np.where(a < b, 0, np.where(a == b, c / 2, c))


for name, function, inputs, values in [
    ("copy", lambda a: a, 1, normal),
    ("fill", lambda: 0.25, 0, normal),
    ("scale", lambda a: a * 0.25, 1, normal),
    ("add", np.add, 2, normal),
    ("add_relu", lambda a, b: np.maximum(a + b, 0), 2, normal),
    ("sub", np.subtract, 2, normal),
    ("mul", np.multiply, 2, normal),
    ("div", np.divide, 2, divisors),
    ("divisor_gradient", lambda a, b, c: -c * a / b**2, 3, divisors),
    ("max", np.maximum, 2, ties_and_nans),
    ("min", np.minimum, 2, ties_and_nans),
    ("larger_gradient", larger_gradient, 3, ties_and_nans),
]:
    case(name, function=function, inputs=inputs, values=values)(elementwise)


@case("divisor_gradient")
def by_divisor(rng):
    a, b, c = divisors(rng, 3, width(rng))
    gradients = {"out": (lambda b: np.vdot(a / b, c), b)}
    return Call({"a": a, "b": b, "c": c}, {"out": -c * a / b**2}, gradients)


@case("larger_gradient")
def by_larger(rng):
    a, b, c = normal(rng, 3, width(rng))
    gradients = {"out": (lambda a: np.vdot(np.maximum(a, b), c), a)}
    return Call({"a": a, "b": b, "c": c}, {"out": larger_gradient(a, b, c)}, gradients)
