from dataclasses import dataclass

from sparkdl.graph import Emitter, Ending, Primitive, Type, View, broadcast


def require_bias(bias: Type | None, size: int) -> None:
    if bias is not None and bias.shape != (size,):
        raise ValueError(f"expected a bias of shape ({size},), got {bias.shape}")


@dataclass(frozen=True)
class MatMul(Primitive, name="matmul"):
    """a @ b + bias, for (..., rows, depth) and (..., depth, columns). Leading axes broadcast."""

    takes_epilogue = True

    def infer(self, a: Type, b: Type, bias: Type | None = None) -> Type:
        if min(a.rank, b.rank) < 2:
            raise ValueError(f"expected operands of 2 or more axes, got {a.shape} and {b.shape}")
        if a.shape[-1] != b.shape[-2]:
            raise ValueError(f"expected {b.shape[-2]} input features, got {a.shape[-1]}")
        require_bias(bias, b.shape[-1])
        return Type("float", (*broadcast(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1]))

    def flops(self, result: Type, *operands: Type) -> int:
        return int(2 * result.size * operands[0].shape[-1])

    def lower(self, emit: Emitter, a: View, b: View, bias: View | None = None) -> View:
        out = y = emit.result()
        if b.rank == 2:  # one tall product packs `b` once
            out = y.reshape(-1, y.shape[-1])
            a = emit.reshaped(a, (out.shape[0], a.shape[-1]))
        a, b = (x.broadcast((*out.shape[:-2], *x.shape[-2:])) for x in (a, b))
        bias = bias and emit.dense(bias)
        emit.call("matmul", Ending("out", programs=True), a=a, b=b, bias=bias, out=out)
        return y
