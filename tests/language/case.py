"""An expression that runs both in our language and in PyTorch."""

import functools

import torch

import sparkdl
from tests.nn.case import Case, network, ops

ROW = (4, 3, 5)


def F(ops):
    return (torch if ops is torch else sparkdl).nn.functional


class Formula(Case):
    """`forward(ops, *inputs)` is given `sparkdl.ops`, and then `torch`. Inputs are as for a `Case`,
    and `ROW` unless they are given.

    An input that is only a shape also takes ties, and infinities and NaN unless `finite`. With
    `loose`, the gradients at those last are not compared: where PyTorch has a formula of its own
    for one, it may be NaN in other places.
    """

    def __init__(self, forward, *inputs, finite=False, loose=False):
        inputs = inputs or [ROW] * (forward.__code__.co_argcount - 1)
        super().__init__(lambda nn: network(nn, functools.partial(forward, ops(nn))), *inputs)
        self.forward, self.finite, self.loose = forward, finite, loose
        self.free = [isinstance(each, tuple) for each in inputs]
