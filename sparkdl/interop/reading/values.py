"""The values of a graph while it is read: traced tensors, and arrays that are known already."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from sparkdl import graph
from sparkdl.graph import BATCH, Array, Distribution, Parameter, Shape, Size, Sizes, Type, Value
from sparkdl.graph.types import resolved
from sparkdl.language import Tensor, as_tensor
from sparkdl.language.integers import EXACT
from sparkdl.language.recorder import Recorder, current
from sparkdl.language.tensor import dtype_of

# Shape arithmetic is done at each of these batch sizes. The last is far from the others, so that
# a result such as batch // 4 does not pass for a constant.
BATCHES = (1, 2, 257)
LARGEST_IN_JSON = 16  # a larger constant is saved among the model's arrays


class Builder(Recorder):
    """A recorder whose layers are ONNX nodes, and whose parameters come with their values.
    `fixed_batch` is the one batch size that the file was written for, if any."""

    def __init__(self, precision: str, fixed_batch: int | None) -> None:
        self._paths: dict[int, list[str]] = {}
        super().__init__(self._paths, precision)
        self.arrays: dict[str, Array] = {}
        self.fixed_batch = fixed_batch
        self.batches = [fixed_batch or batch for batch in BATCHES]

    def declare(self, name: str, array: Array, statistic: bool) -> Value:
        """A new parameter, under `name` if that is free."""
        stem = name = name.lstrip("%") or "unnamed"
        copies = 0
        while name in self.arrays:
            name = f"{stem}_{(copies := copies + 1)}"
        self.arrays[name] = owner = array.view()
        self._paths[id(owner)] = [name]
        return self.add_parameter(
            owner, Parameter("", array.shape, Distribution("given"), statistic=statistic)
        )


def builder() -> Builder:
    recorder = current()
    assert isinstance(recorder, Builder)
    return recorder


class Known(Tensor):
    """An array for each of `BATCHES`. It enters the graph only if something computes with it."""

    def __init__(self, name: str, arrays: Sequence[Array], trainable: bool = False) -> None:
        self.name, self.arrays, self.trainable = name, arrays, trainable
        self._declared: dict[bool, Value] = {}

    @classmethod
    def of(cls, name: str, array: Array, trainable: bool = False) -> "Known":
        return cls(name, [array] * len(BATCHES), trainable)

    @cached_property
    def _type(self) -> Type:  # type: ignore[override]
        return Type(dtype_of(self.arrays[0]), tuple(_sizes([x.shape for x in self.arrays])))

    @cached_property
    def varies(self) -> bool:
        """Whether it depends on the batch size."""
        first = self.arrays[0]
        return not all(each is first or np.array_equal(each, first) for each in self.arrays)

    def apart(self, name: str) -> "Known":
        """The same values, as another parameter."""
        return Known(name, self.arrays, self.trainable)

    def for_one_row(self, axis: int) -> "Known":
        """With a size of 1 on `axis`, along which the file only repeats it."""
        row = self.arrays[0].take([0], axis)
        if not all(np.array_equal(x, np.broadcast_to(row, x.shape), True) for x in self.arrays):
            raise ValueError("expected a constant that is the same for every row of the batch")
        return Known.of(self.name, row, self.trainable)

    def parameter(self, statistic: bool) -> Tensor:
        if statistic not in self._declared:
            self._declared[statistic] = builder().declare(self.name, constant(self), statistic)
        return Tensor(self._declared[statistic])

    def _value(self, builder: graph.Builder | None = None) -> Value:
        if axes := batch_axes(self.shape):
            return self.for_one_row(axes[0]).expand(self.shape)._value()
        array = constant(self)
        exact = self.dtype != "int64" or ((array >= -EXACT) & (array <= EXACT)).all()
        if self.trainable or (array.size > LARGEST_IN_JSON and exact):
            return as_tensor(self.parameter(statistic=not self.trainable), self.dtype)._value()
        return as_tensor(array)._value()


def constant(value: Tensor, role: str = "an operand") -> Array:
    if known(value, role).varies:
        raise ValueError(f"expected {role} that does not depend on the batch size")
    return known(value, role).arrays[0]


def number(value: Tensor | None, role: str, default: Any = None) -> Any:
    return default if value is None else constant(value, role).item()


def integers(value: Tensor | Sequence[int], role: str) -> list[int]:
    """An operand that older opsets give as an attribute."""
    array = constant(value, role) if isinstance(value, Tensor) else np.array(value, np.int64)
    if array.dtype.kind not in "iu":
        raise ValueError(f"expected {role} to be integers, got {array.dtype}")
    return [int(each) for each in array.ravel()]


def sizes(value: Tensor, role: str) -> list[Any]:
    """A shape that the graph computed: integers, and multiples of the batch size."""
    return _sizes([array.ravel().tolist() for array in known(value, role).arrays])


def known(value: Tensor, role: str) -> Known:
    if not isinstance(value, Known):
        raise ValueError(f"expected {role} to be a constant, got one computed from the data")
    return value


def at_batch(shape: Sizes, batch: int) -> Shape:
    return resolved(shape, {"batch": batch})


def batch_axes(shape: Sequence[Any]) -> list[int]:
    return [axis for axis, size in enumerate(shape) if isinstance(size, Size)]


def aligned(operands: Sequence[Any]) -> list[Any]:
    """A file for one batch size repeats its constants for that many rows. Here they broadcast."""
    given = [x for x in operands if x is not None]
    backs = {axis - x.ndim for x in given for axis in batch_axes(x.shape)}
    for back in backs if builder().fixed_batch else ():
        operands = [
            x.for_one_row(back)
            if isinstance(x, Known) and x.ndim >= -back and x.shape[back] > 1
            else x
            for x in operands
        ]
    return list(operands)


def for_every_row(operands: Sequence[Tensor]) -> list[Tensor]:
    """`aligned`, and then stretched to the batch, as a class token is before it is joined."""
    parts = aligned(operands)
    for i, size in {i: x.shape[i] for x in parts for i in batch_axes(x.shape)}.items():
        parts = [
            x if x.shape[i] == size else x.expand(*x.shape[:i], size, *x.shape[i + 1 :])
            for x in parts
        ]
    return parts


def _sizes(lists: Sequence[Sequence[int]]) -> list[Any]:
    result = []
    for seen in zip(*lists, strict=True):
        size = seen[0] if len(set(seen)) == 1 else BATCH * seen[0]
        if seen != tuple(at_batch((size,), batch)[0] for batch in BATCHES):
            raise ValueError("expected sizes that are constants, or multiples of the batch size")
        result.append(size)
    return result
