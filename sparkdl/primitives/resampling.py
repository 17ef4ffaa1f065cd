"""Linear maps of images that treat the two axes apart: upsampling, and the base of averaging."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache, partial
from typing import Literal

import numpy as np

from sparkdl.graph import Array, Emitter, Primitive, Shape, Type, View
from sparkdl.primitives.window import CHANNELS_LAST, pixels, require_images

Terms = tuple[Array, Array, Array]  # a sparse matrix: outputs, inputs and weights

MOST_TERMS = 2**22  # along one axis


def spans(first: Array, end: Array) -> tuple[Array, Array]:
    """Every pair (i, j) with first[i] <= j < end[i]."""
    counts = end - first
    if counts.sum() > MOST_TERMS:
        raise ValueError(f"expected at most 2**22 taps along a side, got {counts.sum():,} in all")
    owners = np.repeat(np.arange(len(first)), counts)
    return owners, np.arange(len(owners)) - (np.cumsum(counts) - end)[owners]


class Resampling(Primitive, ABC):
    @abstractmethod
    def output_size(self, image: Shape) -> Shape: ...

    @abstractmethod
    def terms(self, image: Shape, i: int) -> Terms:
        """The map along the height (0) or the width (1)."""

    def infer(self, x: Type) -> Type:
        require_images(x)
        image, resized = x.shape[2:], self.output_size(x.shape[2:])
        if max(image + resized) > MOST_TERMS:
            raise ValueError(f"expected sides of at most 2**22, got {image} and {resized}")
        return Type("float", (*x.shape[:2], *resized))

    def flops(self, result: Type, *operands: Type) -> int:
        return int(max(result.size, operands[0].size))

    def lower(self, emit: Emitter, x: View) -> View:
        return self.resample(emit, x, x.shape[2:], transposed=False)

    def resample(self, emit: Emitter, source: View, image: Shape, transposed: bool) -> View:
        out = emit.result(0, CHANNELS_LAST)
        emit.call(
            "resample",
            x=pixels(emit.dense(source, CHANNELS_LAST)),
            y=pixels(out),
            rows=cache(partial(self._triples, image, 0, transposed)),
            columns=cache(partial(self._triples, image, 1, transposed)),
        )
        return out

    def _triples(self, image: Shape, i: int, transposed: bool) -> tuple[float, ...]:
        outputs, inputs, weights = self.terms(image, i)
        if transposed:
            outputs, inputs = inputs, outputs
        table = np.stack([outputs, inputs, weights], axis=1)
        return tuple(table[np.argsort(outputs, kind="stable")].ravel().tolist())


@dataclass(frozen=True)
class ResamplingGradient(Primitive):
    """The transposed map, back to the size `image`."""

    forward: Resampling
    image: Shape

    def infer(self, dy: Type) -> Type:
        return Type("float", (*dy.shape[:2], *self.image))

    def lower(self, emit: Emitter, dy: View) -> View:
        return self.forward.resample(emit, dy, self.image, transposed=True)


@dataclass(frozen=True)
class Upsample(Resampling, name="upsample"):
    """To `size`, or if that is None by `scale`."""

    size: Shape | None
    scale: tuple[float, ...] | None
    mode: Literal["nearest", "bilinear"]
    align_corners: bool = False

    def output_size(self, image: Shape) -> Shape:
        if self.scale and max(self.scale) > MOST_TERMS:
            raise ValueError(f"scale_factor: expected at most 2**22, got {self.scale}")
        scaled = zip(image, self.scale or (1, 1), strict=True)
        size = self.size or tuple(math.floor(length * scale) for length, scale in scaled)
        if len(size) != 2 or min(size) < 1:
            raise ValueError(f"expected an output of at least 1x1, got {size}")
        return size

    def terms(self, image: Shape, i: int) -> Terms:
        length, count = image[i], self.output_size(image)[i]
        # As in PyTorch, the given scale is not used on a side that stays, or doubles by repeats.
        whole = count == length or (count == 2 * length and self.mode == "nearest")
        step = 1 / self.scale[i] if self.scale and not whole else length / count
        outputs = np.arange(count)
        if self.mode == "nearest":
            # PyTorch picks the pixel in single precision, whatever the image's type.
            picked = (outputs.astype(np.float32) * np.float32(step)).astype(np.int64)
            return outputs, np.minimum(picked, length - 1), np.ones(count)
        if self.align_corners:
            positions = outputs * ((length - 1) / max(count - 1, 1))
        else:
            positions = np.clip((outputs + 0.5) * step - 0.5, 0, length - 1)
        below = positions.astype(np.int64)
        inputs = np.concatenate([below, np.minimum(below + 1, length - 1)])
        weights = np.concatenate([1 - (positions - below), positions - below])
        return np.tile(outputs, 2), inputs, weights
