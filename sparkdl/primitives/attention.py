"""Attention among the tokens of each packed row. See `packing` for how the rows lie."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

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
    """`Attention` in a plan, on the `Spans` of rows of at most `longest` tokens. The second result
    is the logarithm of each softmax's divisor, from which backward makes the weights again."""

    longest: int
    p: float
    stream: int
    indices = (3,)

    def infer(self, q: Type, k: Type, v: Type, spans: Type) -> Sequence[Type]:
        return Type("float", q.shape), Type("float", (q.shape[1], q.shape[0]))

    def arguments(self, emit: Emitter, q: View, k: View, v: View, spans: View) -> dict[str, object]:
        q, k, v = (x if x.strides[2] == 1 else emit.dense(x) for x in (q, k, v))
        dropout = {"p": self.p, "stream": self.stream, "key": emit.key} if self.p else {}
        return {"q": q, "k": k, "v": v, "spans": spans, "longest": self.longest, **dropout}

    def lower(self, emit: Emitter, *operands: View) -> Sequence[View | None]:
        arguments = self.arguments(emit, *operands)
        y, log_sums = emit.result(), emit.result(1)
        emit.call(_forward, **arguments, y=y, log_sums=log_sums)
        return y, log_sums


@dataclass(frozen=True)
class AttendGradient(Primitive):
    """Takes the result's gradient, then the results and the operands of `forward`."""

    forward: Attend
    indices = (6,)

    def infer(self, dy: Type, *others: Type) -> Sequence[Type]:
        return [Type("float", dy.shape)] * 3

    def lower(
        self, emit: Emitter, dy: View, y: View, log_sums: View, *operands: View
    ) -> Sequence[View]:
        arguments = self.forward.arguments(emit, *operands)
        arguments |= {"dy": emit.dense(dy), "y": y, "log_sums": log_sums}
        dq, dk, dv = map(emit.result, range(3))
        emit.call(_backward, **arguments, dq=dq, dk=dk, dv=dv)
        return dq, dk, dv


def _weights(q, k, spans, p=0.0, stream=0, key=(0,), **_):  # type: ignore[no-untyped-def]
    random = np.random.default_rng([int(key[0]), stream])
    for start, end in spans[spans[:, 1] > spans[:, 0]]:
        scores = np.einsum("ihw,jhw->hij", q[start:end], k[start:end]) / q.shape[2] ** 0.5
        weights = np.exp(scores - scores.max(2, keepdims=True))
        kept = (random.random(scores.shape) >= p) / (1 - p or 1)
        yield slice(start, end), weights / weights.sum(2, keepdims=True), kept


def _forward(v, y, **given):  # type: ignore[no-untyped-def]
    y[...] = 0
    for span, weights, kept in _weights(**given):  # type: ignore[no-untyped-call]
        y[span] = np.einsum("hij,jhw->ihw", weights * kept, v[span])


def _backward(q, k, v, dy, dq, dk, dv, **given):  # type: ignore[no-untyped-def]
    dq[...] = dk[...] = dv[...] = 0
    for span, weights, kept in _weights(q, k, **given):  # type: ignore[no-untyped-call]
        dv[span] = np.einsum("hij,ihw->jhw", weights * kept, dy[span])
        g = np.einsum("ihw,jhw->hij", dy[span], v[span]) * kept
        g = weights * (g - (g * weights).sum(2, keepdims=True)) / q.shape[2] ** 0.5
        dq[span] = np.einsum("hij,jhw->ihw", g, k[span])
        dk[span] = np.einsum("hij,ihw->jhw", g, q[span])
