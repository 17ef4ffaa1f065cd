"""Copies and fills, and the shapes and layouts that every elementwise kernel must take."""

import numpy as np

from tests.kernels.case import Call, between, case, normal, pick, scattered, width


def small_shape(rng):
    small = [between(rng, 1, 5) for _ in range(between(rng, 0, 3))]
    return tuple(rng.permutation([*small, width(rng)]))


def large_shape(rng):
    """Several blocks, cut along any of their three axes."""
    images = (between(rng, 2, 5), pick(rng, 7, 49, 150), width(rng))
    short_rows = (between(rng, 600, 2500), between(rng, 2, 16))
    return pick(rng, (9001,), (3, 2100), (70, 300), short_rows, images, images[::-1])


def random_shape(rng):
    deep = tuple(between(rng, 1, 3) for _ in range(8))
    return pick(rng, (), deep, *[small_shape(rng)] * 3, *[large_shape(rng)] * 4)


def collapsed(rng, shape):
    return [pick(rng, n, 1) for n in shape]


def laid_out(rng, array):
    array = np.array(array, np.float64, order="C")
    return pick(rng, array, array, scattered(rng, array)) if array.ndim else array


def operand(rng, shape, values=normal):
    small = laid_out(rng, values(rng, *collapsed(rng, shape)))
    return pick(rng, laid_out(rng, values(rng, *shape)), np.broadcast_to(small, shape))


def blank(rng, shape):
    return laid_out(rng, np.full(shape, np.nan))


@case("copy")
def copy(rng):
    a = operand(rng, random_shape(rng))
    return Call({"a": a, "out": blank(rng, a.shape)}, {"out": a})


@case("copy")
def transpose(rng):
    a = normal(rng, *large_shape(rng))
    a = a.transpose(rng.permutation(a.ndim))
    return Call({"a": a}, {"out": a})


@case("fill")
def fill(rng):
    shape = random_shape(rng)
    return Call({"out": blank(rng, shape)}, {"out": np.zeros(shape)}, any_size=("out",))


@case("to_float")
def to_float(rng):
    a = rng.integers(-(2**20), 2**20, large_shape(rng))
    return Call({"a": a}, {"out": a.astype(float)})
