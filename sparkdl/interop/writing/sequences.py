"""The forms of embeddings and recurrent layers."""

import numpy as np
from onnx import TensorProto

from sparkdl.interop import gates
from sparkdl.interop.writing.writer import Value, Writer, writes
from sparkdl.primitives import hashing
from sparkdl.primitives.embedding import Embedding, EmbeddingBag, Lengths
from sparkdl.primitives.recurrent import Recurrent


def _present(out: Writer, ids: Value, padding: int) -> Value:
    return out.cast(out.op("Not", out.op("Equal", ids, out.constant(padding, np.int64))), "float")


def _over_steps(out: Writer, kind: str, x: Value) -> Value:
    return out.op(f"Reduce{kind.capitalize()}", x, out.integers(1), keepdims=0)


@writes(Embedding)
def _embedding(out: Writer, p: Embedding, ids: Value, table: Value) -> Value:
    return out.op("Gather", table, ids)


@writes(EmbeddingBag)
def _bag(out: Writer, p: EmbeddingBag, ids: Value, table: Value) -> Value:
    rows = out.op("Gather", table, ids)
    if p.padding is None:
        return _over_steps(out, p.mode, rows)
    mask, one = out.op("Unsqueeze", _present(out, ids, p.padding), out.integers(2)), out.constant(1)
    rows, count = out.op("Mul", rows, mask), _over_steps(out, "sum", mask)
    if p.mode == "max":
        lowest = out.op("Mul", out.op("Sub", one, mask), out.constant(np.finfo(np.float32).min))
        largest = _over_steps(out, "max", out.op("Add", rows, lowest))
        return out.op("Mul", largest, out.op("Min", count, one))
    total = _over_steps(out, "sum", rows)
    return total if p.mode == "sum" else out.op("Div", total, out.op("Max", count, one))


@writes(hashing.Hash)
def _hash(out: Writer, p: hashing.Hash, ids: Value) -> Value:
    def by(kind: str, x: Value, number: int) -> Value:
        return out.op(kind, x, out.constant(number, np.int64))

    first = by("Mul", by("Mod", ids, hashing.PRIME), hashing.FIRST)
    second = by("Mul", by("Mod", ids, hashing.OTHER_PRIME), hashing.SECOND)
    mixed = by("Mod", out.op("Add", first, second), hashing.PRIME)
    square = by("Mod", out.op("Mul", mixed, mixed), hashing.OTHER_PRIME)
    mixed = by("Mod", out.op("Add", by("Mul", square, hashing.THIRD), mixed), hashing.PRIME)
    if p.padding is None:
        return by("Mod", mixed, p.rows)
    others = by("Mod", by("Add", by("Mod", mixed, p.rows - 1), p.padding + 1), p.rows)
    return out.op("Where", by("Equal", ids, p.padding), ids, others)


@writes(Lengths)
def _lengths(out: Writer, p: Lengths, ids: Value) -> Value:
    places = out.constant(np.arange(1, ids.shape[1] + 1))
    return _over_steps(out, "max", out.op("Mul", _present(out, ids, p.padding), places))


@writes(Recurrent)
def _recurrent(
    out: Writer,
    p: Recurrent,
    x: Value,
    weight_ih: Value,
    weight_hh: Value,
    bias_ih: Value | None = None,
    bias_hh: Value | None = None,
    lengths: Value | None = None,
    *first: Value | None,
) -> list[Value]:
    """The gates are reordered by nodes, which runtimes fold, so the weights keep their names."""
    stacked, hidden = weight_hh.shape
    cuts = gates.rows(gates.OURS[p.cell], gates.THEIRS[p.cell], hidden)

    def one_direction(value: Value) -> Value:
        return out.op("Unsqueeze", value, out.integers(0))

    def reordered(*arrays: Value) -> Value:
        parts = [out.op("Slice", each, *map(out.integers, cut)) for each in arrays for cut in cuts]
        return one_direction(out.op("Concat", *parts, axis=0))

    biases = bias_ih, bias_hh
    y, *last = out.several(
        3 if p.cell == "lstm" else 2,
        p.cell.upper(),
        out.op("Transpose", x, perm=[1, 0, 2]),
        reordered(weight_ih),
        reordered(weight_hh),
        reordered(*(b or out.constant(np.zeros(stacked)) for b in biases)) if any(biases) else None,
        lengths and out.op("Cast", lengths, to=TensorProto.INT32),
        *(state and one_direction(state) for state in first),
        hidden_size=hidden,
        direction="reverse" if p.reverse else "forward",
        linear_before_reset=1 if p.cell == "gru" else None,
    )
    last = [out.op("Squeeze", state, out.integers(0)) for state in last]
    for i, state in enumerate(first):
        if lengths and state:  # ONNX Runtime ends an empty sequence with zeros, not as it began
            empty = out.op("Relu", out.op("Sub", out.constant(1), lengths))
            kept = out.op("Mul", state, out.op("Unsqueeze", empty, out.integers(1)))
            last[i] = out.op("Add", last[i], kept)
    return [out.op("Transpose", out.op("Squeeze", y, out.integers(1)), perm=[1, 0, 2]), *last]
