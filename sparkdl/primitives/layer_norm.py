import math
from dataclasses import dataclass

from sparkdl import _checks
from sparkdl.graph import Emitter, Gradients, Lowered, Primitive, Shape, View


@dataclass(frozen=True)
class LayerNorm(Primitive, name="layer_norm"):
    """Normalises over the last axes, which have `shape`, as `weight` and `bias` do."""

    shape: Shape
    eps: float

    def __post_init__(self) -> None:
        _checks.number("eps", self.eps, minimum=0)

    def lower(self, emit: Emitter, x: View, weight: View | None, bias: View | None) -> Lowered:
        if x.shape[1:][-len(self.shape) :] != self.shape:
            raise ValueError(f"expected rows that end in the shape {self.shape}")
        for name, each in (("weight", weight), ("bias", bias)):
            if each and each.shape != self.shape:
                raise ValueError(f"expected a {name} of shape {self.shape}, got {each.shape}")
        rows = emit.dense(x).reshape(-1, math.prod(self.shape))
        weight, bias = weight and emit.dense(weight), bias and emit.dense(bias)
        y, stats = emit.new(x.shape), emit.new((rows.shape[0], 2))
        shared = {"x": rows, "weight": weight, "stats": stats}
        emit.call("layer_norm", **shared, bias=bias, y=y, epsilon=self.eps)
        emit.flops += 7 * x.size

        def backward(dy: View) -> Gradients:
            dx, dweight, dbias = map(emit.gradient, (rows, weight, bias))
            outputs = {"dx": dx, "dweight": dweight, "dbias": dbias}
            emit.call("layer_norm_backward", **shared, dy=emit.dense(dy), **outputs)
            return [dx and dx.reshape(*x.shape), dweight, dbias]

        return y, backward
