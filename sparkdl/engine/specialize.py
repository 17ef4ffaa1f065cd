"""Settling what a saved graph leaves open: the mode, and which kernel a heavy operation takes."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from sparkdl.engine.simplify import Simplifier, rewrites
from sparkdl.graph import Node, Value
from sparkdl.language import Tensor, apply, joining
from sparkdl.language.products import dropped
from sparkdl.primitives.attention import Attend, Attention
from sparkdl.primitives.convolution import Convolution, Convolve, Geometry, TransposedConvolution
from sparkdl.primitives.elementwise import Arange, Dropout, Elementwise, Noise, Random
from sparkdl.primitives.embedding import Lengths
from sparkdl.primitives.movement import Pad
from sparkdl.primitives.normalization import BatchNorm, Standardize
from sparkdl.primitives.packing import RowEnds
from sparkdl.primitives.pooling import AdaptiveMaxPool, MaxPool
from sparkdl.primitives.window import CHANNELS_LAST, Window

DEEP = 16  # input channels, from which a faster method saves more than a pass over memory costs

_CHANNELS_FIRST = (0, 3, 1, 2)


class Specializer(Simplifier):
    """`running` names the statistics that this plan moves. `moments` gets what each batch norm
    that has such measures, or None for one that has too few values."""

    def __init__(
        self,
        sizes: Mapping[str, int] | None = None,
        precision: str = "float32",
        training: bool = False,
        running: Collection[str] = (),
    ) -> None:
        super().__init__(sizes, precision)
        self.training, self.running = training, running
        self.moments: list[Value | None] = []
        self.shared: set[Value] = set()  # what has several readers
        self._streams = 0

    def replay_for(
        self, nodes: Sequence[Node], values: dict[str, Value], outputs: Sequence[str]
    ) -> list[Value]:
        readers = Counter([*outputs, *(name for node in nodes for name in node.inputs)])
        with self.active():
            for node in nodes:
                self.replay([node], values)
                if readers[node.outputs[0]] > 1:
                    self.shared.add(values[node.outputs[0]])
        return [values[name] for name in outputs]

    def stream(self) -> int:
        """Of random numbers, which no other node draws."""
        self._streams += 1
        return self._streams

    def noise(self, like: Value) -> Value:
        return self.one(Noise(like.shape, self.stream()))


@rewrites(Random)
def _random(b: Specializer, _: Random, like: Value) -> Value:
    return b.noise(like)


@rewrites(Dropout)
def _dropout(b: Specializer, primitive: Dropout, x: Value) -> Value:
    if not (b.training and primitive.p):
        return x
    return dropped(Tensor(x), Tensor(b.noise(x)), primitive.p)._value()


@rewrites(Attention)
def _attention(b: Specializer, primitive: Attention, *operands: Value) -> Value:
    b.infer(primitive, operands)
    ids, p = operands[3], primitive.p if b.training else 0.0
    attend = Attend(ids.shape[1], p, b.stream() if p else 0)
    return b.one(attend, *operands[:3], b.one(RowEnds(), ids))


@rewrites(Standardize)
def _standardize(b: Specializer, primitive: Standardize, *operands: Value) -> Value:
    b.infer(primitive, operands)
    x, mean, deviation, _ = map(Tensor, operands)
    across = (-1, *[1] * (x.ndim - 2))
    return ((x - mean.reshape(across)) / deviation.reshape(across))._value()


@rewrites(Lengths)
def _lengths(b: Specializer, primitive: Lengths, ids: Value) -> Value:
    b.infer(primitive, [ids])
    counts = apply(Arange(ids.shape[1])).float() + 1
    last: Tensor = (counts * (Tensor(ids) != primitive.padding)).amax(1)
    return last._value()


@rewrites(BatchNorm)
def _batch_norm(
    b: Specializer, primitive: BatchNorm, *operands: Value | None
) -> list[Value] | None:
    x, weight, bias, mean = operands[:4]
    if not (x and mean and mean.name in b.running):
        return None
    b.infer(primitive, operands)
    if x.size == mean.size:  # one value a channel has no variance, and is treated as in inference
        b.moments.append(None)
        return None
    results = b.add(primitive, [x, weight, bias, None, None])
    b.moments.append(results[2])
    return results


@rewrites(Convolution)
def _convolution(
    b: Specializer, primitive: Convolution, x: Value, weight: Value, bias: Value | None
) -> Value:
    b.infer(primitive, [x, weight, bias])
    window, pad = primitive.window, x.primitive
    if isinstance(pad, Pad) and len(pad.before) == 2 and not isinstance(window.padding, str):
        sides = map(sum, zip(window.padding, pad.before + pad.after, strict=True))
        x, window = x.operand(), replace(window, padding=tuple(sides))
    axes, groups = window.slide(x.shape[2:], weight.shape[2:]), primitive.groups
    outputs, depth = weight.shape[:2]
    if depth == 1 and 1 < groups < outputs:
        # Repeating each channel leaves one filter a channel, which the depthwise kernels take.
        repeated = Tensor(x).permute(CHANNELS_LAST).repeat_interleave(outputs // groups, 3)
        x, groups = repeated.permute(_CHANNELS_FIRST)._value(), outputs
    return b.one(Convolve(Geometry(tuple(axes), groups)), x, weight, bias)


@rewrites(TransposedConvolution)
def _transposed(b: Specializer, primitive: TransposedConvolution, *operands: Value) -> Value:
    size, (x, weight, bias) = b.infer(primitive, operands)[0].shape, operands[:3]
    axes = (primitive.window.axis(i - 2, size[i], x.shape[i], weight.shape[i]) for i in (2, 3))
    return b.one(Convolve(Geometry(tuple(axes), primitive.groups), True), x, weight, bias)


@rewrites(MaxPool)
def _max_pool(b: Specializer, pool: MaxPool, x: Value) -> list[Value]:
    """There is less to rectify after a pooling. One that halves an image runs in the kernel of the
    convolution before it, a few images at a time."""
    b.infer(pool, [x])
    if x.primitive == Elementwise("relu") and x not in b.shared:
        x, pool = x.operand(), replace(pool, relu=True)
    convolve = x.primitive
    if isinstance(convolve, Convolve) and not (convolve.transposed or x in b.shared):
        geometry = convolve.geometry
        even = not (geometry.pooled or x.shape[2] % 2 or x.shape[3] % 2)
        halves = even and (pool.size, pool.window) == ((2, 2), Window((2, 2)))
        faster_apart = x.operand().shape[1] >= DEEP and not x.tracked
        if halves and geometry.groups == 1 and not faster_apart:
            return b.add(Convolve(replace(geometry, pooled=True), relu=pool.relu), x.operands)
        # The pooling sends the whole gradient to its winner, so rounding must not pick that.
        x = b.one(replace(convolve, keep_ties=x.tracked), *x.operands)
    return b.add_as_is(pool, [x])


@rewrites(AdaptiveMaxPool)
def _adaptive_max_pool(b: Specializer, primitive: AdaptiveMaxPool, x: Value) -> Value:
    b.infer(primitive, [x])
    length, count = x.shape[3], primitive.width
    if length % count == 0:
        size = (1, length // count)
        return b.one(MaxPool(size, Window(size)), x)
    spans = [(i * length // count, -(-(i + 1) * length // count)) for i in range(count)]
    shares = [Tensor(x)[..., start:stop] for start, stop in spans]
    largest = [apply(MaxPool((1, share.shape[3]), Window()), share) for share in shares]
    return joining.cat(largest, 3)._value()
