from dataclasses import dataclass, field

from sparkdl.graph import Emitter, Gradients, Lowered, Rectifiable, View
from sparkdl.primitives.activation import through


def require_bias(bias: View | None, size: int) -> None:
    if bias is not None and bias.shape != (size,):
        raise ValueError(f"expected a bias of shape ({size},), got {bias.shape}")


@dataclass(frozen=True)
class Product(Rectifiable):
    """A primitive that multiplies by weights. Where one alone reads another's relu, fusion moves
    that relu's gradient into the reader's kernel: the reader `gates`, and the other is `gated`."""

    gates: bool = field(default=False, kw_only=True)
    gated: bool = field(default=False, kw_only=True)

    def before_relu(self, emit: Emitter, y: View, dy: View) -> View:
        return through(emit, "relu", y, dy) if self.relu and not self.gated else dy


@dataclass(frozen=True)
class Linear(Product, name="linear"):
    """y = x @ weight.T + bias, over the last axis."""

    def lower(self, emit: Emitter, x: View, weight: View, bias: View | None) -> Lowered:
        outputs, inputs = weight.shape
        if x.rank < 2 or x.shape[-1] != inputs:
            got = x.shape[-1] if x.rank > 1 else "none"
            raise ValueError(f"expected {inputs} input features, got {got}")
        require_bias(bias, outputs)
        rows = emit.dense(x).reshape(-1, inputs)
        y = emit.new((rows.shape[0], outputs))
        emit.call(
            "matmul",
            a=rows,
            b=weight.transpose(),
            bias=bias and emit.dense(bias),
            out=y,
            relu=self.relu,
        )
        emit.flops += 2 * y.size * inputs

        def backward(dy: View) -> Gradients:
            dy = self.before_relu(emit, y, emit.dense(dy).reshape(*y.shape))
            if dweight := emit.gradient(weight):
                dweight = dweight if dweight.is_dense() else emit.new(weight.shape)
                emit.call("matmul", a=dy.transpose(), b=rows, out=dweight)
            if dbias := emit.gradient(bias):
                emit.reduce("copy", dbias, y.shape, a=dy)
            if dx := emit.gradient(rows):
                emit.call("matmul", a=dy, b=weight, out=dx, gate=rows if self.gates else None)
            return [dx and dx.reshape(*x.shape), dweight, dbias]

        return y.reshape(*x.shape[:-1], outputs), backward
