"""Constants, broadcast arithmetic and sums. A smaller operand is never expanded in memory."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sparkdl.graph import Emitter, Gradients, Lowered, Primitive, Rectifiable, Shape, View, axis_of
from sparkdl.primitives.activation import through

Operator = Literal["add", "sub", "mul", "div", "max", "min"]


@dataclass(frozen=True)
class Constant(Primitive, name="constant"):
    shape: Shape
    values: tuple[float, ...]

    def lower(self, emit: Emitter) -> Lowered:
        return emit.constant(np.reshape(self.values, self.shape)), lambda dy: []


@dataclass(frozen=True)
class Binary(Rectifiable, name="binary"):
    operator: Operator

    @property
    def can_rectify(self) -> bool:
        return self.operator == "add"

    def lower(self, emit: Emitter, a: View, b: View) -> Lowered:
        shape = _common_shape(a, b)
        whole = [operand for operand in (a, b) if operand.shape == shape]
        # Channels-last beats the default order, since it is some neighbour's choice.
        order = max(operand.order for operand in whole) if whole else None
        a, b = (emit.dense(each, order) if each.shape == shape else each for each in (a, b))
        y = emit.new(shape, order)
        emit.reduce("add_relu" if self.relu else self.operator, y, shape, a=a, b=b)
        emit.flops += y.size

        def backward(dy: View) -> Gradients:
            if self.relu:
                dy = through(emit, "relu", y, dy)
            elif 0 not in dy.strides:
                dy = emit.dense(dy, order)
            gradients: list[View | None] = []
            for operand, (kernel, operands) in zip((a, b), self._rules(a, b, dy), strict=True):
                if kernel == "copy" and operand.shape == shape:
                    gradients.append(dy)
                else:
                    out = emit.gradient(operand)
                    gradients.append(out and emit.reduce(kernel, out, shape, **operands))
            return gradients

        return y, backward

    def _rules(self, a: View, b: View, dy: View) -> list[tuple[str, dict[str, View | float]]]:
        """For each operand, the kernel that gives its gradient before summing."""
        match self.operator:
            case "add":
                return [("copy", {"a": dy}), ("copy", {"a": dy})]
            case "sub":
                return [("copy", {"a": dy}), ("scale", {"a": dy, "parameter": -1})]
            case "mul":
                return [("mul", {"a": dy, "b": b}), ("mul", {"a": dy, "b": a})]
            case "div":
                return [("div", {"a": dy, "b": b}), ("divisor_gradient", {"a": a, "b": b, "c": dy})]
        first, second = (a, b) if self.operator == "max" else (b, a)
        return [
            ("larger_gradient", {"a": first, "b": second, "c": dy}),
            ("larger_gradient", {"a": second, "b": first, "c": dy}),
        ]


def _common_shape(a: View, b: View) -> Shape:
    try:
        return np.broadcast_shapes(a.shape, b.shape)
    except ValueError:
        raise ValueError(
            f"expected shapes that broadcast, got {a.shape} and {b.shape}, batch axis included"
        ) from None


@dataclass(frozen=True)
class Broadcast(Primitive, name="broadcast"):
    """Both operands, as views of their common shape."""

    def lower(self, emit: Emitter, a: View, b: View) -> Lowered:
        shape = _common_shape(a, b)

        def summed(operand: View, dy: View | None) -> View | None:
            out = dy and emit.gradient(operand)
            return emit.reduce("copy", out, shape, a=dy) if out and dy else None

        outputs = a.broadcast(shape), b.broadcast(shape)
        return outputs, lambda da, db: [summed(a, da), summed(b, db)]


@dataclass(frozen=True)
class Sum(Primitive, name="sum"):
    axes: tuple[int, ...]
    keep: bool
    mean: bool

    def lower(self, emit: Emitter, x: View) -> Lowered:
        axes = sorted({axis_of(axis, x.rank) for axis in self.axes})
        if len(axes) != len(self.axes):
            raise ValueError(f"expected each axis once, got {self.axes}")
        scale = 1 / math.prod(x.shape[axis] for axis in axes) if self.mean else 1
        kept = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
        y = emit.reduce("scale", emit.new(kept, x.order), x.shape, a=x, parameter=scale)
        emit.flops += x.size

        def backward(dy: View) -> Gradients:
            for axis in () if self.keep else axes:
                dy = dy.unsqueeze(axis)
            if self.mean:
                dy = emit.reduce("scale", emit.new(kept, x.order), kept, a=dy, parameter=scale)
            return [dy.broadcast(x.shape)]

        others = [axis for axis in range(x.rank) if self.keep or axis not in axes]
        return y.permute(others), backward
