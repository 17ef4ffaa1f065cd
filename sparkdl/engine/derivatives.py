"""The derivative of every primitive that a specialised graph has, written in the language.

A rule takes the primitive, its results' gradients, its results, and its operands. It gives a
gradient or None for each operand. One that was broadcast is summed back by the caller.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from sparkdl.engine.specialize import DEEP
from sparkdl.graph import Primitive, Shape
from sparkdl.language import Tensor, apply, apply_all
from sparkdl.language.conditions import where
from sparkdl.language.elementwise import elementwise
from sparkdl.language.movement import sliced
from sparkdl.primitives import convolution, embedding, indexing, movement, normalization, pooling
from sparkdl.primitives.attention import Attend, AttendGradient
from sparkdl.primitives.contrastive import InBatchCrossEntropy
from sparkdl.primitives.elementwise import CEILINGS, Elementwise
from sparkdl.primitives.ensemble import Ensemble
from sparkdl.primitives.int8 import SCORES_ONLY, Int8MatMul
from sparkdl.primitives.packing import PoolTokens, PoolTokensGradient, Unpack, UnpackGradient
from sparkdl.primitives.product import MatMul
from sparkdl.primitives.recurrent import Recurrent, RecurrentGradient
from sparkdl.primitives.reductions import CumulativeSum, Reduce
from sparkdl.primitives.registered import Registered, RegisteredGradient
from sparkdl.primitives.resampling import Resampling, ResamplingGradient
from sparkdl.primitives.window import Window

Tensors = Sequence[Tensor]
Gradients = Sequence[Tensor | None]
Rule = Callable[..., Gradients]
R = TypeVar("R", bound=Rule)

_RULES: dict[type, Rule] = {}


def rule_for(primitive: Primitive) -> Rule:
    return next(_RULES[kind] for kind in type(primitive).__mro__ if kind in _RULES)


def _derives(kind: type) -> Callable[[R], R]:
    def register(rule: R) -> R:
        _RULES[kind] = rule
        return rule

    return register


def _tracked(x: Tensor | None) -> bool:
    return x is not None and x._value().tracked


def _share(g: Tensor, a: Tensor, b: Tensor, loses: Tensor) -> Tensor:
    return where(loses, 0.0, where(a == b, g * 0.5, g))


# For each operand, from the result's gradient g, the result y and the operands. A function that is
# constant between its steps is absent.
_ELEMENTWISE: dict[str, Sequence[Callable[..., Tensor] | None]] = {
    "neg": [lambda g, y, x: -g],
    "abs": [lambda g, y, x: g * x.sign()],
    "sqrt": [lambda g, y, x: g / (2 * y)],
    "exp": [lambda g, y, x: g * y],
    "expm1": [lambda g, y, x: g * (y + 1)],
    "log": [lambda g, y, x: g / x],
    "log1p": [lambda g, y, x: g / (x + 1)],
    "sin": [lambda g, y, x: g * x.cos()],
    "cos": [lambda g, y, x: -g * x.sin()],
    "erf": [lambda g, y, x: g * (-(x * x)).exp() * (2 / math.sqrt(math.pi))],
    "normal_cdf": [lambda g, y, x: g * (x * x * -0.5).exp() * (1 / math.sqrt(2 * math.pi))],
    "tanh": [lambda g, y, x: g * (1 - y * y)],
    "sigmoid": [lambda g, y, x: g * (1 - y) * y],
    "relu": [lambda g, y, x: elementwise("relu_gradient", y, g)],
    "relu6": [lambda g, y, x: elementwise("relu6_gradient", y, g)],
    "add": [lambda g, y, a, b: g, lambda g, y, a, b: g],
    "sub": [lambda g, y, a, b: g, lambda g, y, a, b: -g],
    "mul": [lambda g, y, a, b: g * b, lambda g, y, a, b: g * a],
    "div": [lambda g, y, a, b: g / b, lambda g, y, a, b: -g * (y / b)],
    "pow": [
        lambda g, y, a, b: where(b == 0, 0.0, g * (b * a ** (b - 1))),
        lambda g, y, a, b: g * where((a == 0) & (b >= 0), 0.0, y * a.log()),
    ],
    "remainder": [lambda g, y, a, b: g, lambda g, y, a, b: -g * (a // b)],
    "maximum": [
        lambda g, y, a, b: _share(g, a, b, a < b),
        lambda g, y, a, b: _share(g, a, b, b < a),
    ],
    "minimum": [
        lambda g, y, a, b: _share(g, a, b, b < a),
        lambda g, y, a, b: _share(g, a, b, a < b),
    ],
    "where": [None, lambda g, y, c, a, b: where(c, g, 0.0), lambda g, y, c, a, b: where(c, 0.0, g)],
}


@_derives(Elementwise)
def _elementwise(p: Elementwise, dy: Tensors, y: Tensors, *operands: Tensor) -> Gradients:
    pairs = zip(_ELEMENTWISE.get(p.function, ()), operands, strict=False)
    return [rule(dy[0], y[0], *operands) if rule and _tracked(x) else None for rule, x in pairs]


@_derives(Reduce)
def _reduce(p: Reduce, dy: Tensors, y: Tensors, x: Tensor) -> Gradients:
    g = dy[0].reshape(kept := p.kept(x.shape))
    if p.kind in ("sum", "mean"):
        return [(g * p.scale(x.shape)).expand(x.shape)]
    chosen = (x == y[0].reshape(kept)).float()
    return [chosen * (g / chosen.sum(p.axes, keepdim=True))]


@_derives(Ensemble)
def _ensemble(_: Ensemble, dy: Tensors, y: Tensors, result: Tensor, members: Tensor) -> Gradients:
    return [None, (dy[0] / members.shape[1]).unsqueeze(1).expand(members.shape)]


@_derives(CumulativeSum)
def _cumulative_sum(p: CumulativeSum, dy: Tensors, y: Tensors, x: Tensor) -> Gradients:
    return [dy[0].flip(p.axis).cumsum(p.axis).flip(p.axis)]


@_derives(MatMul)
def _matmul(
    _: MatMul, dy: Tensors, y: Tensors, a: Tensor, b: Tensor, bias: Tensor | None = None
) -> Gradients:
    # The input's gradient is last, so that what follows it can be its epilogue.
    db = _summed_product(a, dy[0], b) if _tracked(b) else None
    da = None
    if _tracked(a):
        whole = a.shape[:-2] == dy[0].shape[:-2] and (b.ndim == 2 or not _is_transposed(a))
        da = dy[0] @ b.mT if whole else _summed_product(dy[0].mT, b.mT, a)
    return [da, db, None if bias is None else dy[0]]


@_derives(Int8MatMul)
def _int8_matmul(*_: object) -> Gradients:
    raise ValueError(SCORES_ONLY)


def _is_transposed(x: Tensor) -> bool:
    made = x._value().primitive
    return isinstance(made, movement.Permute) and made.order[-2] == x.ndim - 1


def _summed_product(p: Tensor, q: Tensor, like: Tensor) -> Tensor:
    """p.mT @ q, summed over the leading axes along which `like` was broadcast. Those join the axis
    that the product adds up anyway. The result lies in memory as `like` does."""
    rank = max(p.ndim, q.ndim)
    lead: Shape = (*[1] * (rank - like.ndim), *like.shape[:-2])
    p, q = (x.reshape(*[1] * (rank - x.ndim), *x.shape) for x in (p, q))
    summed = [axis for axis, size in enumerate(lead) if size == 1]
    first = rank - 2 - len(summed)
    p, q = (x.movedim(summed, range(first, rank - 2)).flatten(first, -2) for x in (p, q))
    if _is_transposed(like):
        return (q.mT @ p).reshape(*like.shape[:-2], q.shape[-1], p.shape[-1]).mT
    return (p.mT @ q).reshape(like.shape)


@_derives(movement.Reshape)
def _reshape(_: Any, dy: Tensors, y: Tensors, x: Tensor) -> Gradients:
    return [dy[0].reshape(x.shape)]


@_derives(movement.Expand)
def _expand(_: Any, dy: Tensors, y: Tensors, x: Tensor) -> Gradients:
    return dy


@_derives(movement.Permute)
def _permute(p: movement.Permute, dy: Tensors, y: Tensors, x: Tensor) -> Gradients:
    return [dy[0].permute([p.order.index(axis) for axis in range(x.ndim)])]


@_derives(movement.Slice)
def _slice(p: movement.Slice, dy: Tensors, y: Tensors, x: Tensor) -> Gradients:
    if x.shape == y[0].shape:
        return [apply(p, dy[0])]
    return [apply(movement.Unslice(p.axis % x.ndim, x.shape[p.axis], (p.taken(x.shape),)), dy[0])]


@_derives(movement.Concatenate)
def _concatenate(p: movement.Concatenate, dy: Tensors, y: Tensors, *parts: Tensor) -> Gradients:
    gradients, end = [], 0
    for part in parts:
        gradients.append(sliced(dy[0], p.axis, end, end := end + part.shape[p.axis]))
    return gradients


@_derives(movement.Pad)
def _pad(p: movement.Pad, dy: Tensors, y: Tensors, x: Tensor) -> Gradients:
    g = dy[0]
    for axis, places in p.inside(x.shape).items():
        g = sliced(g, axis, places.start, places.stop)
    return [g]


@_derives(indexing.Take)
def _take(p: indexing.Take, dy: Tensors, y: Tensors, x: Tensor, index: Tensor) -> Gradients:
    """As that of an embedding, whose table is `x` with the indexed axis first."""
    axis, table = p.axis % x.ndim, x.movedim(p.axis, 0)
    shape = (table.shape[0], math.prod(table.shape[1:]))
    rows = dy[0].movedim(range(axis, axis + index.ndim), range(index.ndim)).reshape(-1, shape[1])
    gradient = embedding.TableGradient(embedding.Embedding(None), shape)
    summed = apply(gradient, index.flatten() % shape[0], rows, None)
    return [summed.reshape(table.shape).movedim(0, axis)]


@_derives(indexing.Gather)
def _gather(p: indexing.Gather, dy: Tensors, y: Tensors, x: Tensor, index: Tensor) -> Gradients:
    return [apply(indexing.ScatterAdd(p.axis % x.ndim, x.shape[p.axis]), dy[0], index)]


@_derives(embedding.TableLookup)
def _lookup(p: Any, dy: Tensors, y: Tensors, ids: Tensor, table: Tensor) -> Gradients:
    winner = y[1] if p.pooling == "max" else None
    return [None, apply(embedding.TableGradient(p, table.shape), ids, dy[0], winner)]


@_derives(Attend)
def _attend(p: Attend, dy: Tensors, y: Tensors, *operands: Tensor) -> Gradients:
    return apply_all(AttendGradient(p), dy[0], *operands)


@_derives(PoolTokens)
def _pool_tokens(p: PoolTokens, dy: Tensors, y: Tensors, x: Tensor, ids: Tensor) -> Gradients:
    return [apply(PoolTokensGradient(p.kind), dy[0], x, ids)]


@_derives(Unpack)
def _unpack(_: Unpack, dy: Tensors, y: Tensors, x: Tensor, ids: Tensor) -> Gradients:
    return [apply(UnpackGradient(x.shape[0]), dy[0], ids)]


@_derives(normalization.Softmax)
def _softmax(p: normalization.Softmax, dy: Tensors, y: Tensors, x: Tensor) -> Gradients:
    return [apply(normalization.SoftmaxGradient(p.axis % x.ndim, p.log), dy[0], y[0])]


@_derives(InBatchCrossEntropy)
def _in_batch(_: Any, dy: Tensors, y: Tensors, queries: Tensor, items: Tensor, *rest: Any) -> Any:
    """Each row's factor goes to the vectors, which are far smaller than the logits."""
    factors = dy[0][:, None]
    return [(y[1] @ items) * factors, y[1].T @ (queries * factors)]


@_derives(normalization.LayerNorm)
def _layer_norm(p: Any, dy: Tensors, y: Tensors, x: Tensor, weight: Any, bias: Any) -> Gradients:
    return apply_all(normalization.LayerNormGradient(p.shape), dy[0], x, y[1], weight)


@_derives(normalization.BatchNorm)
def _batch_norm(_: Any, dy: Tensors, y: Tensors, x: Tensor, *state: Tensor | None) -> Gradients:
    fixed, arriving = state[2] is not None, dy[0]._value()
    for function, ceiling in CEILINGS.items():
        if arriving.primitive == Elementwise(f"{function}_gradient"):
            rectified, g = arriving.operand(0), Tensor(arriving.operand(1))
            if rectified.operand() is y[0]._value() and g.shape == x.shape:
                gradient = normalization.BatchNormGradient(fixed, ceiling)
                return apply_all(gradient, g, x, y[1], state[0], y[3])
    return apply_all(normalization.BatchNormGradient(fixed), dy[0], x, y[1], state[0], None)


@_derives(convolution.Convolve)
def _convolve(
    p: convolution.Convolve, dy: Tensors, y: Tensors, x: Tensor, weight: Tensor, bias: Any = None
) -> Gradients:
    g, geometry = dy[0], p.geometry
    if p.transposed:
        dweight = apply(convolution.FilterGradient(geometry, weight.shape), g, x)
        return [apply(convolution.Convolve(geometry), g, weight), dweight, g.sum((0, 2, 3))]
    if geometry.pooled:
        if not _tracked(x) and x.shape[1] < DEEP:
            return [
                None,
                *apply_all(convolution.FilterGradient(geometry, weight.shape), x, g, y[1]),
            ]
        halving = Window((2, 2)).slide(tuple(axis.output for axis in geometry.axes), (2, 2))
        g = apply(pooling.MaxPoolGradient(tuple(halving)), g, y[1])
        geometry = replace(geometry, pooled=False)
    filters = apply_all(convolution.FilterGradient(geometry, weight.shape), x, g)
    return [apply(convolution.Convolve(geometry, transposed=True), g, weight), *filters]


@_derives(pooling.MaxPool)
def _max_pool(p: pooling.MaxPool, dy: Tensors, y: Tensors, x: Tensor) -> Gradients:
    return [apply(pooling.MaxPoolGradient(p.axes(x.shape)), dy[0], y[1])]


@_derives(Resampling)
def _resampling(p: Resampling, dy: Tensors, y: Tensors, x: Tensor) -> Gradients:
    return [apply(ResamplingGradient(p, x.shape[2:]), dy[0])]


@_derives(Recurrent)
def _recurrent(p: Recurrent, dy: Gradients, y: Tensors, *operands: Tensor | None) -> Gradients:
    lengths = operands[5] if len(operands) > 5 else None
    found = apply_all(RecurrentGradient(p), *operands[:3], lengths, y[-1], *dy[:-1])
    return [*found[:5], None, *found[5:]]


@_derives(Registered)
def _registered(p: Registered, dy: Tensors, y: Tensors, *operands: Tensor) -> Gradients:
    return apply_all(RegisteredGradient(p), dy[0], *operands)
