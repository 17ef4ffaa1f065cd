"""Attention among the tokens of each packed row. See `packing` for how the rows lie."""

from collections.abc import Sequence
from dataclasses import dataclass

from sparkdl import _checks
from sparkdl.graph import TOKENS, Emitter, Primitive, Size, Type, View
from sparkdl.primitives.packing import require_padded


@dataclass(frozen=True)
class Attention(Primitive, name="attention"):
    """softmax(q @ k.T / sqrt(width)) @ v for each row and head, on (tokens, heads, width). In
    training, the weights that the softmax gives are dropped with probability `p`."""

    p: float
    indices = (3,)

    def __post_init__(self) -> None:
        _checks.number("dropout_p", self.p, 0, 1)

    def infer(self, q: Type, k: Type, v: Type, ids: Type) -> Type:
        require_padded(ids)
        packed = q.rank == 3 and (q.shape[0] == TOKENS or not isinstance(ids.shape[0], Size))
        if not (packed and q.shape == k.shape == v.shape):
            raise ValueError(
                "expected a query, key and value of one shape (tokens, heads, width), "
                f"got {q.shape}, {k.shape} and {v.shape}"
            )
        return Type("float", q.shape)

    def flops(self, result: Type, *operands: Type) -> int:
        return int(4 * result.size * operands[3].shape[1])


@dataclass(frozen=True)
class Attend(Primitive):
    """`Attention` in a plan, with the `RowEnds` of rows of at most `longest` tokens."""

    longest: int
    p: float
    stream: int
    indices = (3,)

    def infer(self, q: Type, k: Type, v: Type, ends: Type) -> Type:
        return Type("float", q.shape)

    def arguments(self, emit: Emitter, q: View, k: View, v: View, ends: View) -> dict[str, object]:
        q, k, v = (x if x.strides[2] == 1 else emit.dense(x) for x in (q, k, v))
        dropout = {"p": self.p, "stream": self.stream, "key": emit.key} if self.p else {}
        return {"q": q, "k": k, "v": v, "ends": ends, "longest": self.longest, **dropout}

    def lower(self, emit: Emitter, *operands: View) -> View:
        y = emit.result()
        emit.call("attention", **self.arguments(emit, *operands), y=y)
        return y


@dataclass(frozen=True)
class AttendGradient(Primitive):
    """Takes the result's gradient and the operands of `forward`, and makes the weights again."""

    forward: Attend
    indices = (4,)

    def infer(self, dy: Type, *operands: Type) -> Sequence[Type]:
        return [Type("float", dy.shape)] * 3

    def lower(self, emit: Emitter, dy: View, *operands: View) -> Sequence[View]:
        arguments = self.forward.arguments(emit, *operands)
        dq, dk, dv = map(emit.result, range(3))
        emit.call("attention_backward", **arguments, dy=emit.dense(dy), dq=dq, dk=dk, dv=dv)
        return dq, dk, dv
