"""The values of a graph while it is read: traced tensors, and arrays that are known already."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sparkdl.graph import Array, Distribution, Parameter, Shape
from sparkdl.nn.recorder import Recorder, Rows, current
from sparkdl.nn.tensor import Tensor, as_tensor

# Shape arithmetic is done at each of these batch sizes. The last is far from the others, so that
# a result such as batch // 4 does not pass for a constant.
BATCHES = (1, 2, 257)
LARGEST_IN_JSON = 16  # a larger constant is saved among the model's arrays


class Builder(Recorder):
    """A recorder whose layers are ONNX nodes, and whose parameters come with their values."""

    def __init__(self) -> None:
        self._paths: dict[int, list[str]] = {}
        super().__init__(self._paths)
        self.arrays: dict[str, Array] = {}
        self.fixed_batch: int | None = None  # if the file was written for one batch size

    def enter(self, name: str, operator: str) -> None:
        self._layer = name, operator

    def declare(self, name: str, array: Array, statistic: bool) -> str:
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
        self._declared: dict[bool, str] = {}

    @classmethod
    def of(cls, name: str, array: Array, trainable: bool = False) -> "Known":
        return cls(name, [array] * len(BATCHES), trainable)

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(_sizes([array.shape for array in self.arrays]))

    @property
    def varies(self) -> bool:
        """Whether it depends on the batch size."""
        first = self.arrays[0]
        return not all(each is first or np.array_equal(each, first) for each in self.arrays)

    def apart(self, name: str) -> "Known":
        """The same values, as another parameter."""
        return Known(name, self.arrays, self.trainable)

    def as_statistic(self) -> Tensor:
        return Tensor(self._parameter(statistic=True))

    def _value(self) -> str:
        if self.trainable or constant(self).size > LARGEST_IN_JSON:
            return self._parameter(statistic=not self.trainable)
        return as_tensor(constant(self))._value()

    def _parameter(self, statistic: bool) -> str:
        if statistic not in self._declared:
            self._declared[statistic] = builder().declare(self.name, constant(self), statistic)
        return self._declared[statistic]


def constant(value: Tensor, role: str = "an operand") -> Array:
    if _known(value, role).varies:
        raise ValueError(f"expected {role} that does not depend on the batch size")
    return _known(value, role).arrays[0]


def integers(value: Tensor | Sequence[int], role: str) -> list[int]:
    """An operand that older opsets give as an attribute."""
    array = constant(value, role) if isinstance(value, Tensor) else np.array(value, np.int64)
    if array.dtype.kind not in "iu":
        raise ValueError(f"expected {role} to be integers, got {array.dtype}")
    return [int(each) for each in array.ravel()]


def sizes(value: Tensor, role: str) -> list[Any]:
    """A shape that the graph computed: integers, and multiples of the batch size."""
    return _sizes([array.ravel().tolist() for array in _known(value, role).arrays])


def at_batch(shape: Sequence[int | Rows], batch: int) -> Shape:
    return tuple(size.factor * batch if isinstance(size, Rows) else size for size in shape)


def batch_axes(shape: Sequence[int | Rows]) -> list[int]:
    return [axis for axis, size in enumerate(shape) if isinstance(size, Rows)]


def _known(value: Tensor, role: str) -> Known:
    if not isinstance(value, Known):
        raise ValueError(f"expected {role} to be a constant, got one computed from the data")
    return value


def _sizes(lists: Sequence[Sequence[int]]) -> list[int | Rows]:
    result: list[int | Rows] = []
    for seen in zip(*lists, strict=True):
        size = seen[0] if len(set(seen)) == 1 else Rows(seen[0])
        if seen != tuple(at_batch([size], batch)[0] for batch in BATCHES):
            raise ValueError("expected sizes that are constants, or multiples of the batch size")
        result.append(size)
    return result
