"""The forms of element-wise operations, sums, products and normalisation."""

import numpy as np

from sparkdl.interop.writing.writer import Value, Writer, writes
from sparkdl.primitives.activation import Activation, Softmax
from sparkdl.primitives.arithmetic import Binary, Broadcast, Constant, Sum
from sparkdl.primitives.batch_norm import BatchNorm, Standardize
from sparkdl.primitives.dropout import Dropout
from sparkdl.primitives.layer_norm import LayerNorm
from sparkdl.primitives.linear import Linear


@writes(Constant)
def _constant(out: Writer, p: Constant) -> Value:
    return out.constant(np.reshape(p.values, p.shape))


@writes(Binary)
def _binary(out: Writer, p: Binary, a: Value, b: Value) -> Value:
    return out.op(p.operator.capitalize(), a, b)


@writes(Broadcast)
def _broadcast(out: Writer, p: Broadcast, a: Value, b: Value) -> list[Value]:
    return [out.op("Expand", a, out.op("Shape", b)), out.op("Expand", b, out.op("Shape", a))]


@writes(Sum)
def _sum(out: Writer, p: Sum, x: Value) -> Value:
    kind = "ReduceMean" if p.mean else "ReduceSum"
    return out.op(kind, x, out.integers(*p.axes), keepdims=int(p.keep), noop_with_empty_axes=1)


@writes(Activation)
def _activation(out: Writer, p: Activation, x: Value) -> Value:
    match p.function:
        case "relu" | "sigmoid" | "tanh" | "gelu":
            return out.op(p.function.capitalize(), x)
        case "gelu_tanh":
            return out.op("Gelu", x, approximate="tanh")
        case "leaky_relu":
            return out.op("LeakyRelu", x, alpha=p.slope)
        case "relu6":
            return out.op("Clip", x, out.constant(0), out.constant(6))
        case "silu":
            return out.op("Mul", x, out.op("Sigmoid", x))


@writes(Softmax)
def _softmax(out: Writer, p: Softmax, x: Value) -> Value:
    return out.op("LogSoftmax" if p.log else "Softmax", x, axis=p.axis)


@writes(Dropout)
def _dropout(out: Writer, p: Dropout, x: Value) -> Value:
    """It does nothing in inference, but carries the ratio, which ONNX wants below 1."""
    return out.op("Dropout", x, out.constant(p.p)) if np.float32(p.p) < 1 else x


@writes(Linear)
def _linear(out: Writer, p: Linear, x: Value, weight: Value, bias: Value | None) -> Value:
    if len(x.shape) == 2:
        return out.op("Gemm", x, weight, bias, transB=1)
    y = out.op("MatMul", x, out.op("Transpose", weight, perm=[1, 0]))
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
