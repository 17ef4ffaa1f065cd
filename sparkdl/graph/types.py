"""What is known of a value before it has numbers: its dtype, and its shape in named sizes."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NoReturn

# "float" is the model's float32 or float64. Only the weights of a quantized product are "int8".
DType = Literal["bool", "int8", "int64", "float"]
Sizes = tuple[Any, ...]  # a shape whose sizes are each an int or a Size


@dataclass(frozen=True)
class Size:
    """`factor` times the product of named sizes, which are not known until a plan is made.

    An axis into which others were folded still holds the rows in a known pattern: each has `inner`
    neighbouring places. It is None for an axis that holds no rows yet, and 0 if they are mixed.
    """

    names: tuple[str, ...]
    factor: int = 1
    inner: int | None = field(default=None, compare=False, kw_only=True)

    def at(self, sizes: Mapping[str, int]) -> int:
        return self.factor * math.prod(sizes[name] for name in self.names)

    def __mul__(self, other: Any) -> Any:
        if isinstance(other, Size):
            return Size(tuple(sorted(self.names + other.names)), self.factor * other.factor)
        if isinstance(other, numbers.Integral):
            return Size(self.names, self.factor * int(other))
        return self._unknown(other)

    def __floordiv__(self, other: Any) -> Any:
        return quotient(self, other) or self._unknown(other)

    def __add__(self, other: Any) -> Any:
        if isinstance(other, Size) and other.names == self.names:
            return Size(self.names, self.factor + other.factor)
        return self if type(other) is int and other == 0 else self._unknown(other)

    __rmul__, __radd__ = __mul__, __add__

    def _unknown(self, other: object = 0) -> Any:
        return self.__index__() if isinstance(other, numbers.Number | Size) else NotImplemented

    __sub__ = __rsub__ = __truediv__ = __rtruediv__ = __rfloordiv__ = __mod__ = __pow__ = _unknown
    __lt__ = __le__ = __gt__ = __ge__ = _unknown

    def __index__(self) -> NoReturn:
        raise ValueError(
            f"the {self.names[0]} size is not known while tracing: it can only be multiplied, "
            "and given as part of a shape. In a loss, ops.tensor(size) has its value"
        )

    def __repr__(self) -> str:
        return "*".join([*self.names, *[str(self.factor)] * (self.factor != 1)])


BATCH = Size(("batch",), inner=1)
TOKENS = Size(("tokens",), inner=1)  # of all the rows of a batch, packed end to end


def quotient(whole: Any, part: Any) -> Any:
    """`whole / part` if that is a size whatever the names stand for, and otherwise None."""
    names, factor = (list(whole.names), whole.factor) if isinstance(whole, Size) else ([], whole)
    for name in part.names if isinstance(part, Size) else ():
        if name not in names:
            return None
        names.remove(name)
    factor, left = divmod(factor, least(part))
    return None if left else Size(tuple(names), factor) if names else factor


def least(size: Any) -> int:
    """The size when every name stands for 1."""
    return size.factor if isinstance(size, Size) else int(size)


def resolved(shape: Sizes, sizes: Mapping[str, int]) -> tuple[int, ...]:
    return tuple(size.at(sizes) if isinstance(size, Size) else size for size in shape)


@dataclass(slots=True, eq=False)
class Type:
    dtype: DType
    shape: Sizes

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Any:
        return math.prod(self.shape)


def broadcast(*shapes: Sizes) -> Sizes:
    """The shape to which NumPy's rules stretch all of `shapes`."""
    result = shapes[0]
    for shape in shapes[1:]:
        if not shape or (shape == result and not _lacks_rows(result)):
            continue
        lead = len(result) - len(shape)
        pairs = list(zip((1,) * -lead + result, (1,) * lead + shape, strict=True))
        if any(a != b and a != 1 and b != 1 for a, b in pairs):
            raise ValueError(
                f"expected shapes that broadcast, got {result} and {shape}, batch axis included"
            )
        result = tuple(b if a == 1 or (b != 1 and _lacks_rows((a,))) else a for a, b in pairs)
    return result


def _lacks_rows(shape: Sizes) -> bool:
    return any(isinstance(size, Size) and size.inner is None for size in shape)
