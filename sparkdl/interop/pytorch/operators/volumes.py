"""Layers over three axes, run by the kernels for two: the depth is folded into the batch."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from sparkdl import ops
from sparkdl.interop.pytorch.operators.table import OPERATORS, aten
from sparkdl.language import Tensor
from sparkdl.nn import functional

Sides = Sequence[int]


def _three(*arguments: Any) -> Any:
    """Each argument's part for the depth, and its part for the height and the width."""
    whole = [[*each] * 3 if len(each) == 1 else each for each in arguments]
    return [each[0] for each in whole], [tuple(each[1:]) for each in whole]


def slide_in_depth(
    x: Tensor, weight: Tensor, bias: Tensor | None, groups: int, *geometry: Sides
) -> Any:
    """The slices that a filter covers become channels of one image."""
    (stride, padding, dilation), flat = _three(*geometry)
    x = functional.pad(x, (0, 0, 0, 0, padding, padding)) if padding else x
    covered = x[:, :, _taps(x.shape[2], weight.shape[2], stride, dilation)].transpose(1, 2)
    images = covered.flatten(2, 3).flatten(0, 1)
    y = functional.conv2d(images, weight.flatten(1, 2), bias, flat[0], flat[1], flat[2], groups)
    return y.unflatten(0, covered.shape[:2]).transpose(1, 2)


def spread_in_depth(
    x: Tensor, weight: Tensor, bias: Tensor | None, groups: int, *geometry: Sides
) -> Any:
    """Each slice gives an image for each of the filter's, and those that overlap are added."""
    (stride, padding, extra, dilation), flat = _three(*geometry)
    slices, size = x.transpose(1, 2), weight.shape[2]
    y = functional.conv_transpose2d(
        slices.flatten(0, 1), weight.flatten(1, 2), None, flat[0], flat[1], flat[2], groups, flat[3]
    )
    y = y.reshape(*slices.shape[:2], -1, size, *y.shape[2:])
    depth = (x.shape[2] - 1) * stride + (size - 1) * dilation + 1
    kept = np.arange(padding, depth - padding + extra)
    lands = _taps(depth, size, stride, dilation)[..., None] == kept
    y = ops.einsum("ndckhw,dke->ncehw", y, lands)
    return y if bias is None else y + bias.view(-1, 1, 1, 1)


def _taps(depth: int, size: int, stride: int, dilation: int) -> Any:
    starts = np.arange(0, depth - (size - 1) * dilation, stride)
    return starts[:, None] + np.arange(size) * dilation


def _apart(
    function: Callable[..., Tensor], x: Tensor, sides: Sequence[Any], neutral: Sequence[Any]
) -> Tensor:
    """Along the height and the width, and then the depth. With `neutral` sides, `function` leaves
    an axis alone."""
    deep, flat = _three(*sides)
    y = function(x.reshape(x.shape[0], -1, *x.shape[-2:]), *flat)
    sizes = y.shape[2:]
    y = y.reshape(x.shape[0], -1, x.shape[-3], sizes[0] * sizes[1])
    y = function(y, *zip(deep, [y.shape[3] if n is None else n for n in neutral], strict=True))
    return y.reshape(*x.shape[:-3], -1, *sizes)


@aten("max_pool3d_with_indices")
def _max_pool(
    x: Tensor,
    size: Sides,
    stride: Sides = (),
    padding: Sides = (0,),
    dilation: Sides = (1,),
    ceil_mode: bool = False,
) -> Any:
    pool = partial(functional.max_pool2d, ceil_mode=ceil_mode)
    return _apart(pool, x, (size, stride or size, padding, dilation), (1, 1, 0, 1)), None


@aten("avg_pool3d")
def _average_pool(
    x: Tensor,
    size: Sides,
    stride: Sides = (),
    padding: Sides = (0,),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    pool = partial(functional.avg_pool2d, ceil_mode=ceil_mode, count_include_pad=count_include_pad)
    return _apart(pool, x, (size, stride or size, padding), (1, 1, 0))


def _resized(mode: str, x: Tensor, size: Any, *rest: Any) -> Tensor:
    *corners, scales = rest

    def resize(x: Tensor, sides: Any) -> Tensor:
        return functional.interpolate(x, size and sides, None if size else sides, mode, *corners)

    return _apart(resize, x, [size or scales], [None if size else 1.0])


OPERATORS |= {
    "adaptive_avg_pool3d": lambda x, size: _apart(
        functional.adaptive_avg_pool2d, x, [size], [None]
    ),
    "adaptive_max_pool3d": lambda x, size: (
        _apart(functional.adaptive_max_pool2d, x, [size], [None]),
        None,
    ),
    "upsample_nearest3d.vec": partial(_resized, "nearest"),
    "upsample_trilinear3d.vec": partial(_resized, "bilinear"),
}
