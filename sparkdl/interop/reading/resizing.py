"""The rule of Resize."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sparkdl.graph import Array
from sparkdl.interop.reading import values
from sparkdl.interop.reading.rules import reads, require
from sparkdl.language import Tensor, apply
from sparkdl.primitives.resampling import Upsample

LARGEST_SIDE = 2**20

_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
}


@reads("Resize")
def _resize(
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
    *,
    antialias: int = 0,
    axes: Sequence[int] = range(4),
    coordinate_transformation_mode: str = "half_pixel",
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
    # These three, like `roi`, matter only in modes that are refused.
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
) -> Tensor:
    """Upsample's kernel serves if it reads the very pixels that ONNX's formulas name."""
    rule = coordinate_transformation_mode
    rules = "half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"
    require("coordinate_transformation_mode", rule, *rules)
    require("mode", mode, "nearest", "linear")
    require("nearest_mode", nearest_mode, *_ROUNDINGS, "simple")
    require("antialias", antialias, 0)
    require("keep_aspect_ratio_policy", keep_aspect_ratio_policy, "stretch")
    if x.ndim != 4 or any(values.batch_axes(x.shape)):
        raise ValueError(f"expected a batch of images, got shape {x.shape}")
    size, scale = _target(x, scales, sizes, axes)
    corners = mode == "linear" and rule == "align_corners"
    primitive = Upsample(size, scale, "nearest" if mode == "nearest" else "bilinear", corners)
    image, places, served = x.shape[2:], [], True
    for i, count in enumerate(primitive.output_size(image)):
        if count > LARGEST_SIDE:
            raise ValueError(f"expected a side of at most 2**20 pixels, got {count}")
        resized = scale[i] * image[i] if scale else count
        if rule == "align_corners" and resized != count:
            raise ValueError(f"runtimes disagree on the corners of {resized:g} pixels: give sizes")
        theirs = _positions(rule, count, image[i], resized)
        simple = np.ceil if count < image[i] else np.floor  # the one way before opset 11
        if mode == "nearest":  # a scale is in single precision, and so are its ties
            theirs = _ROUNDINGS.get(nearest_mode, simple)(theirs.astype(np.float32))
        outputs, inputs, weights = primitive.terms(image, i)
        ours = np.bincount(outputs, inputs * weights)
        places.append(theirs.clip(0, image[i] - 1))
        served &= np.allclose(ours, places[i], rtol=0, atol=1e-6)
    return apply(primitive, x) if served else _sampled(_sampled(x, 2, places[0]), 3, places[1])


def _sampled(x: Tensor, axis: int, places: Array) -> Tensor:
    """The values at these places, each on the line between its two neighbours."""
    below, above = (x.index_select(axis, to(places).astype(np.int64)) for to in (np.floor, np.ceil))
    share = (places % 1).reshape(-1, *[1] * (3 - axis))
    return below + (above - below) * share if share.any() else below


def _target(
    x: Tensor, scales: Tensor | None, sizes: Tensor | None, axes: Sequence[int]
) -> tuple[tuple[int, ...] | None, tuple[float, ...] | None]:
    """The height and width, or else their scales."""
    wanted: list[Any]
    if sizes is not None and 0 not in sizes.shape:
        wanted, given = list(x.shape), values.sizes(sizes, "sizes")
        unchanged = [wanted[:2], [values.builder().fixed_batch, wanted[1]]]
    elif scales is not None:
        wanted, given = [1.0] * 4, values.constant(scales, "scales").tolist()
        unchanged, sizes = [wanted[:2]], None
    else:
        raise ValueError("expected scales or sizes, got neither")
    for axis, each in zip(axes, given, strict=True):
        wanted[axis] = each
    if wanted[:2] not in unchanged:
        raise ValueError(f"expected only the height and the width to change, got {wanted}")
    if sizes is not None:
        return tuple(wanted[2:]), None
    for side, scale in zip(x.shape[2:], wanted[2:], strict=True):
        count = math.floor(resized := side * scale)
        special = count != resized and count in (1, side)  # some test the size before rounding
        if special or count != math.floor(np.float32(resized)):
            raise ValueError(f"runtimes disagree on scaling {side} pixels by {scale}: give sizes")
    return None, tuple(wanted[2:])


def _positions(rule: str, count: int, length: int, resized: float) -> Array:
    """Where each of `count` output pixels lies in the input."""
    outputs = np.arange(count)
    if rule == "asymmetric":
        return outputs * length / resized
    if rule != "half_pixel" and resized <= 1:
        return np.zeros(count)
    if rule == "align_corners":
        return outputs * (length - 1) / (resized - 1)
    return (outputs + 0.5) * length / resized - 0.5
