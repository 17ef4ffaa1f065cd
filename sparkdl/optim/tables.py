"""A sparse table's touched rows, side by side, so that the dense kernels serve them too."""

from collections.abc import Sequence

import numpy as np

from sparkdl import _kernels
from sparkdl._memory import aligned_empty
from sparkdl.optim.passes import Array, Block, Parameter


class SparseTable:
    """`buffers` are the flat weights, and then each of the optimizer's states."""

    def __init__(self, parameter: Parameter, buffers: Sequence[Array]) -> None:
        self.parameter = parameter
        span = slice(parameter.offset, parameter.offset + parameter.size)
        self._wholes = [each[span].reshape(parameter.shape[0], -1) for each in buffers]
        self._room: Sequence[Array] = [self._wholes[0][:0]] * (len(buffers) + 1)

    def take(self, program: _kernels.Program, indices: Array, gradient: Array) -> Block:
        """The block has those rows once the program has run, and lasts until the next call."""
        if len(indices) > len(self._room[0]):
            like = self._wholes[0]
            shape = min(2 * len(indices), len(like)), like.shape[1]
            size = shape[0] * shape[1]
            self._room = [aligned_empty(size, like.dtype).reshape(shape) for _ in self._room]
        own, *taken = (each[: len(indices)] for each in self._room)
        np.copyto(own, gradient)
        self._indices = np.ascontiguousarray(indices, np.int64)
        for whole, rows in zip(self._wholes, taken, strict=True):
            program.add("take_rows", table=whole, ids=self._indices, rows=rows)
        self._updated = [own, *taken[1:]]
        return Block(taken[0], own, taken[1:])

    def put(self, program: _kernels.Program) -> None:
        """The program writes the last block's new weights and state to the table."""
        for whole, rows in zip(self._wholes, self._updated, strict=True):
            program.add("put_rows", table=whole, ids=self._indices, rows=rows)
