from dataclasses import dataclass
from typing import Literal

from sparkdl.graph import Emitter, Gradients, Lowered, Primitive, View, axis_of

Function = Literal["relu", "leaky_relu", "relu6", "sigmoid", "tanh", "silu", "gelu", "gelu_tanh"]

_SLOPE_FROM_OUTPUT = ("relu", "sigmoid", "tanh")


@dataclass(frozen=True)
class Activation(Primitive, name="activation"):
    function: Function
    slope: float = 0.0  # leaky_relu's, below zero

    def lower(self, emit: Emitter, x: View) -> Lowered:
        y = emit.over(x)
        emit.call(self.function, out=y, a=x, parameter=self.slope)
        emit.flops += y.size

        def backward(dy: View) -> Gradients:
            seen = y if self.function in _SLOPE_FROM_OUTPUT else x
            return [through(emit, self.function, seen, dy, self.slope)]

        return y, backward


def through(emit: Emitter, function: str, seen: View, dy: View, slope: float = 0.0) -> View:
    """The gradient before an activation, laid out as the value that forward saw."""
    if 0 not in dy.strides:  # the kernel reads a broadcast at full speed, but no transpose
        dy = emit.dense(dy, seen.order)
    dx = emit.over(dy) if dy.is_dense(seen.order) else emit.like(seen)
    emit.call(f"{function}_gradient", out=dx, a=seen, b=dy, parameter=slope)
    return dx


@dataclass(frozen=True)
class Softmax(Primitive, name="softmax"):
    axis: int
    log: bool

    def lower(self, emit: Emitter, x: View) -> Lowered:
        axis = axis_of(self.axis, x.rank)
        order = [*(other for other in range(x.rank) if other != axis), axis]

        def matrix(view: View) -> View:
            return emit.dense(view, order).permute(order).reshape(-1, x.shape[axis])

        y = emit.new(x.shape, order)
        emit.call("softmax", x=matrix(x), y=matrix(y), log=self.log)
        emit.flops += 3 * y.size

        def backward(dy: View) -> Gradients:
            dx = emit.new(x.shape, order)
            emit.call("softmax_backward", y=matrix(y), dy=matrix(dy), dx=matrix(dx), log=self.log)
            return [dx]

        return y, backward
