"""The forms of reductions, products and normalisation."""

import numpy as np

from sparkdl.interop.writing.writer import Value, Writer, writes
from sparkdl.primitives.movement import Permute
from sparkdl.primitives.normalization import BatchNorm, LayerNorm, Softmax, Standardize
from sparkdl.primitives.product import MatMul
from sparkdl.primitives.reductions import ArgSort, CumulativeSum, Reduce


def _numeric(out: Writer, x: Value) -> Value:
    return out.cast(x, "int64") if x.dtype == "bool" else x


@writes(Reduce)
def _reduce(out: Writer, p: Reduce, x: Value) -> Value:
    if not p.axes:
        return x
    kind, axes = f"Reduce{p.kind.capitalize()}", out.integers(*p.axes)
    y = out.op(kind, _numeric(out, x), axes, keepdims=int(p.keep))
    return out.cast(y, "bool") if x.dtype == "bool" else y


@writes(CumulativeSum)
def _cumulative_sum(out: Writer, p: CumulativeSum, x: Value) -> Value:
    return out.op("CumSum", _numeric(out, x), out.constant(p.axis, np.int64))


@writes(ArgSort)
def _sort(out: Writer, p: ArgSort, x: Value) -> Value:
    count, x = out.result.shape[p.axis], _numeric(out, x)
    if count == 1:
        return out.op("ArgMax" if p.descending else "ArgMin", x, axis=p.axis)
    return out.several(2, "TopK", x, out.integers(count), axis=p.axis, largest=int(p.descending))[1]


@writes(Softmax)
def _softmax(out: Writer, p: Softmax, x: Value) -> Value:
    return out.op("LogSoftmax" if p.log else "Softmax", x, axis=p.axis)


@writes(MatMul)
def _product(out: Writer, p: MatMul, a: Value, b: Value, bias: Value | None = None) -> Value:
    if len(a.shape) == len(b.shape) == 2:
        if b.source.primitive == Permute((1, 0)):
            return out.op("Gemm", a, out.written(b.source.operand()), bias, transB=1)
        return out.op("Gemm", a, b, bias)
    y = out.op("MatMul", a, b)
    return out.op("Add", y, bias) if bias else y


@writes(BatchNorm)
def _batch_norm(out: Writer, p: BatchNorm, x: Value, *given: Value | None) -> Value:
    """ONNX needs all of weight, bias, mean and variance. Its momentum weighs the old value."""
    operands = [
        each or out.constant(np.full(x.shape[1], default))
        for each, default in zip(given, (1, 0, 0, 1), strict=False)
    ]
    return out.several(
        3 if p.always_batch else 1,
        "BatchNormalization",
        x,
        *operands,
        epsilon=p.epsilon,
        momentum=None if p.momentum is None else 1 - p.momentum,
        training_mode=int(p.always_batch),
    )[0]


@writes(Standardize)
def _standardize(
    out: Writer, p: Standardize, x: Value, mean: Value, deviation: Value, known: Value
) -> Value:
    across = (-1, *[1] * (len(x.shape) - 2))
    shift, scale = (out.constant(out.array(each).reshape(across)) for each in (mean, deviation))
    return out.op("Div", out.op("Sub", x, shift), scale)


@writes(LayerNorm)
def _layer_norm(
    out: Writer, p: LayerNorm, x: Value, weight: Value | None, bias: Value | None
) -> Value:
    weight = weight or out.constant(np.ones(p.shape))
    return out.op("LayerNormalization", x, weight, bias, axis=-len(p.shape), epsilon=p.eps)
