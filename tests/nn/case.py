"""A network that can be built twice, once of our layers and once of PyTorch's, and its inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

import sparkdl


@dataclass(frozen=True)
class Drawn:
    """An input with rows of `shape`. `draw(random, batch_shape)` gives its values."""

    shape: tuple
    draw: Callable = np.random.Generator.standard_normal


def ids(shape, end, start=0):
    return Drawn(shape, lambda random, size: random.integers(start, end, size))


def between(shape, low, high):
    return Drawn(shape, lambda random, size: random.uniform(low, high, size))


class Case:
    """`build(nn)` is given `sparkdl.nn`, and then `torch.nn` unless `reference(nn)` does that.

    Each input is a row's shape, for normal values, or a `Drawn`.
    """

    def __init__(self, build, *inputs, reference=None, rows=3):
        self.build, self.reference, self.rows = build, reference or build, rows
        self.functions = ()  # the names that it takes from `nn.functional`
        self.inputs = [each if isinstance(each, Drawn) else Drawn(each) for each in inputs]

    def model(self, dtype="float64"):
        shapes = [each.shape for each in self.inputs]
        return sparkdl.Model(self.build(sparkdl.nn), shapes, dtype=dtype)

    def batch(self, random):
        return [exact(each.draw(random, (self.rows, *each.shape))) for each in self.inputs]


def exact(array):
    """Floats that both precisions hold, as float64. Integers are left alone."""
    array = np.asarray(array)
    return array.astype(np.float32).astype(np.float64) if array.dtype.kind == "f" else array


def network(nn, forward, **members):
    """A module with these attributes, which calls `forward(*inputs, **members)`."""

    class Network(nn.Module):
        def __init__(self):
            super().__init__()
            for name, member in members.items():
                setattr(self, name, member)

        def forward(self, *inputs):
            return forward(*inputs, **{name: getattr(self, name) for name in members})

    return Network()


def formula(forward):
    """The `build` of a network with no layers."""
    return lambda nn: network(nn, forward)


def ops(nn):
    """`torch`, or what stands for it."""
    return torch if nn is torch.nn else sparkdl.ops


def parameter(nn, *shape):
    return nn.Parameter(torch.zeros(shape) if nn is torch.nn else shape)


def called(forward, *inputs, reference=None, **members):
    """The case of `forward(F, *inputs, **members)`, where `F` is `nn.functional`. A member is a
    parameter's shape, or an array of constants."""

    def build(nn):
        made = {
            name: parameter(nn, *each) if isinstance(each, tuple) else ops(nn).tensor(each)
            for name, each in members.items()
        }
        return network(nn, partial(forward, nn.functional), **made)

    case = Case(build, *inputs, reference=reference)
    case.functions = forward.__code__.co_names
    return case
