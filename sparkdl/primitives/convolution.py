"""Convolution and its transpose. Each is the other's input gradient, so a plan turns both into
`Convolve`, with their windows' places worked out."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from sparkdl import _checks
from sparkdl.graph import Emitter, Ending, Primitive, Shape, Type, View
from sparkdl.primitives.product import require_bias
from sparkdl.primitives.window import (
    CHANNELS_LAST,
    Axis,
    Pair,
    Window,
    kernel_arguments,
    pixels,
    require_images,
)


def _require_operands(x: Type, weight: Type, groups: int, transposed: bool) -> None:
    require_images(x)
    if weight.rank != 4:
        raise ValueError(f"expected a weight of 4 axes, got shape {weight.shape}")
    if weight.shape[0] % _checks.integer("groups", groups):
        raise ValueError(f"expected groups that divide {weight.shape[0]} channels, got {groups}")
    expected = weight.shape[0] if transposed else weight.shape[1] * groups
    if x.shape[1] != expected:
        raise ValueError(f"expected {expected} input channels, got {x.shape[1]}")


@dataclass(frozen=True)
class Convolution(Primitive, name="convolution"):
    """`weight` is (outputs, inputs / groups, height, width)."""

    window: Window
    groups: int = 1

    def infer(self, x: Type, weight: Type, bias: Type | None) -> Type:
        _require_operands(x, weight, self.groups, transposed=False)
        require_bias(bias, weight.shape[0])
        axes = self.window.slide(x.shape[2:], weight.shape[2:])
        return Type("float", (x.shape[0], weight.shape[0], *(axis.output for axis in axes)))

    def flops(self, result: Type, *operands: Type) -> int:
        return int(2 * result.size * operands[1].size // operands[1].shape[0])


@dataclass(frozen=True)
class TransposedConvolution(Primitive, name="transposed_convolution"):
    """`weight` is (inputs, outputs / groups, height, width). The last two axes of `target`, if
    there is one, are the output's size, and `output_padding` is then not used."""

    window: Window
    groups: int = 1
    output_padding: Pair = (0, 0)
    shape_only = (3,)

    def infer(self, x: Type, weight: Type, bias: Type | None, target: Type | None = None) -> Type:
        _require_operands(x, weight, self.groups, transposed=True)
        require_bias(bias, outputs := weight.shape[1] * self.groups)
        size = self.output_size(x.shape[2:], weight.shape[2:], target.shape[1:] if target else None)
        return Type("float", (x.shape[0], outputs, *size))

    def flops(self, result: Type, *operands: Type) -> int:
        return int(2 * operands[0].size * operands[1].size // operands[1].shape[0])

    def output_size(self, image: Pair, taps: Pair, target: Pair | None) -> Pair:
        window = self.window
        if target is None:
            extra = _checks.integers("output_padding", self.output_padding, 2, minimum=0)
            size = window.spread(image, taps, extra)
            if min(size) < 1:
                raise ValueError(
                    f"expected a padding that leaves an output of at least 1x1, got "
                    f"{window.padding}, which gives {size[0]}x{size[1]}"
                )
            return size
        least = most = window.spread(image, taps, (0, 0))
        if isinstance(window.padding, str):
            least = tuple(most[i] - window.stride[i] + 1 for i in range(2))
        else:
            most = tuple(least[i] + max(window.stride[i], window.dilation[i]) - 1 for i in range(2))
        size = target[-2:]
        if len(size) < 2 or not all(least[i] <= size[i] <= most[i] for i in range(2)):
            raise ValueError(f"expected a target size from {least} to {most}, got {size}")
        return size


def _winograd_is_allowed() -> bool:
    setting = os.environ.get("SPARKDL_WINOGRAD") or "1"
    if setting not in ("0", "1"):
        raise ValueError(f"SPARKDL_WINOGRAD: expected 0 or 1, got {setting!r}")
    return setting == "1"


@dataclass(frozen=True)
class Geometry:
    """What the three kernels of one convolution share. `x` is the side that the window slides over.
    With `pooled`, `y` is what follows a max pooling of 2 x 2."""

    axes: tuple[Axis, ...]
    groups: int
    pooled: bool = False

    def call(
        self, emit: Emitter, direction: str, ending: Ending | None, x: View, y: View, **rest: object
    ) -> None:
        rest |= {"x": pixels(x), "y": pixels(y), **kernel_arguments(self.axes)}
        if 1 < self.groups == x.shape[1] == y.shape[1]:
            emit.call(f"depthwise_{direction}", ending, **rest)
        else:
            if not _winograd_is_allowed():
                rest["no_winograd"] = True
            emit.call(f"conv_{direction}", ending, **rest, groups=self.groups, pooled=self.pooled)


@dataclass(frozen=True)
class Convolve(Primitive):
    """From x to y, or if `transposed` from y to x. The second result is a pooling's winners."""

    geometry: Geometry
    transposed: bool = False
    keep_ties: bool = False  # equal windows give equal bits
    relu: bool = False  # of a pooled result
    takes_epilogue = True

    def infer(self, source: Type, weight: Type, bias: Type | None = None) -> Sequence[Type]:
        geometry = self.geometry
        if self.transposed:
            row = (weight.shape[1] * geometry.groups, *(axis.input for axis in geometry.axes))
        else:
            row = (weight.shape[0], *(axis.output >> geometry.pooled for axis in geometry.axes))
        return [Type("float", (source.shape[0], *row))] * 2

    def lower(
        self, emit: Emitter, source: View, weight: View, bias: View | None = None
    ) -> Sequence[View | None]:
        source, target = emit.dense(source, CHANNELS_LAST), emit.result(0, CHANNELS_LAST)
        given = emit.all_dense(weight=weight, bias=bias)
        winner = emit.optional(1, CHANNELS_LAST)
        if self.transposed:
            self.geometry.call(emit, "backward", Ending("x"), target, source, **given)
        elif self.geometry.pooled:
            pooling = {"winner": winner and pixels(winner), "relu": self.relu}
            self.geometry.call(emit, "forward", None, source, target, **given, **pooling)
        else:
            ties = self.keep_ties
            self.geometry.call(
                emit, "forward", Ending("y"), source, target, **given, no_winograd=ties
            )
        return target, winner


@dataclass(frozen=True)
class FilterGradient(Primitive):
    """The gradients of a weight of `shape` and of its bias, summed over the batch."""

    geometry: Geometry
    shape: Shape

    def infer(self, x: Type, dy: Type, winner: Type | None = None) -> Sequence[Type]:
        return Type("float", self.shape), Type("float", self.shape[:1])

    def lower(
        self, emit: Emitter, x: View, dy: View, winner: View | None = None
    ) -> Sequence[View | None]:
        x, dy = emit.dense(x, CHANNELS_LAST), emit.dense(dy, CHANNELS_LAST)
        results = {"weight": emit.result(), "bias": emit.optional(1)}
        winner = winner and pixels(winner)
        self.geometry.call(emit, "weight_gradient", None, x, dy, **results, winner=winner)
        return list(results.values())
