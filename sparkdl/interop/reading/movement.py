"""The rules of the operators that read shapes and rearrange values."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparkdl.graph import BATCH, Shape, Size, axis_of, broadcast
from sparkdl.interop.reading.rules import reads, require, table
from sparkdl.interop.reading.values import (
    Known,
    at_batch,
    batch_axes,
    builder,
    for_every_row,
    integers,
    number,
    sizes,
)
from sparkdl.language import Tensor, joining, making
from sparkdl.language.movement import sliced
from sparkdl.nn import functional as F

_PADDINGS = {"constant": "constant", "reflect": "reflect", "edge": "replicate", "wrap": "circular"}


def _shapes(x: Tensor) -> list[Shape]:
    """A file for one batch size sees that size alone, since its constants assume it."""
    return [at_batch(x.shape, batch) for batch in builder().batches]


@reads("Reshape")
def _reshape(x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    wanted = sizes(shape, "a shape")
    if not allowzero:
        wanted = [x.shape[axis] if size == 0 else size for axis, size in enumerate(wanted)]
    return _reshaped(x, wanted)


def _reshaped(x: Tensor, wanted: list[Any]) -> Tensor:
    batch = builder().fixed_batch
    if batch and batch_axes(x.shape) and not batch_axes(wanted):
        wanted = _with_free_batch(x.shape, wanted, batch)
    return x if tuple(wanted) == x.shape else x.reshape(wanted)


def _with_free_batch(shape: Sequence[Any], wanted: list[Any], batch: int) -> list[Any]:
    """A file for one batch size spells that size out. It is on the axis of `wanted` that has as
    many values before it as the batch axis of `shape` has."""
    (own,) = batch_axes(shape)
    whole = at_batch(tuple(shape), batch)
    rest = math.prod(whole) // (math.prod(size for size in wanted if size != -1) or 1)
    settled = [rest if size == -1 else size for size in wanted]
    before = math.prod(whole[:own])
    for axis, size in enumerate(settled):
        fits = size % batch == 0 if own == 0 else size == whole[own]
        if fits and math.prod(settled[:axis]) == before:
            return [*settled[:axis], BATCH * (size // batch), *settled[axis + 1 :]]
    if before > 1:  # a later Reshape could not tell whose rows lie where
        raise ValueError(
            f"expected the batch to stay apart from the axes before it in {shape}, got "
            f"{tuple(wanted)}: export with a free batch size"
        )
    return wanted


@reads("Flatten")
def _flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    cut = axis if axis == x.ndim else axis_of(axis, x.ndim)
    if builder().fixed_batch and any(batch_axes(x.shape)):
        return _reshaped(x, [math.prod(_shapes(x)[0][:cut]), -1])
    x = x.flatten(cut) if cut < x.ndim else x.unsqueeze(-1)
    return x if cut == 1 else x.flatten(0, cut - 1) if cut else x.unsqueeze(0)


@reads("Unsqueeze")
def _unsqueeze(x: Tensor, axes: Tensor) -> Tensor:
    listed = integers(axes, "axes")
    for axis in sorted([axis_of(axis, x.ndim + len(listed)) for axis in listed]):
        x = x.unsqueeze(axis)
    return x


@reads("Squeeze")
def _squeeze(x: Tensor, axes: Tensor | None = None) -> Tensor:
    if axes is None:
        listed = [axis for axis, size in enumerate(_shapes(x)[-1]) if size == 1]
    else:
        listed = integers(axes, "axes")
    if any(x.shape[x._row_axis(axis)] != 1 for axis in listed):
        raise ValueError(f"expected axes {listed} to have size 1, got shape {x.shape}")
    return x.squeeze(listed)


@reads("Concat")
def _concat(*given: Tensor, axis: int) -> Tensor:
    parts = for_every_row([x for x in given if 0 not in x.shape])
    return parts[0] if len(parts) == 1 else joining.cat(parts, axis)


def _part(x: Tensor, axis: int, start: int, stop: int, step: int) -> Tensor:
    """`start` and `stop` count as in Python, and may lie far outside the axis."""
    size = x.shape[x._axis(axis)]
    endless = 2**31 - 1 if isinstance(size, Size) and not builder().fixed_batch else 0
    if (start, step) == (0, 1) and stop >= max(endless, _shapes(x)[0][axis]):
        return x
    x._row_axis(axis)
    return sliced(x, axis, max(start, -size), stop, max(-size, min(step, size)))


@reads("Slice")
def _slice(
    x: Tensor, starts: Tensor, ends: Tensor, axes: Tensor | None = None, steps: Tensor | None = None
) -> Tensor:
    first = integers(starts, "starts")
    for cut in zip(
        integers(range(len(first)) if axes is None else axes, "axes"),
        first,
        integers(ends, "ends"),
        integers([1] * len(first) if steps is None else steps, "steps"),
        strict=True,
    ):
        x = _part(x, *cut)
    return x


@reads("Expand")
def _expand(x: Tensor, shape: Tensor) -> Tensor:
    wanted = sizes(shape, "a shape")
    if batch := builder().fixed_batch:
        own = [*[1] * len(wanted), *_shapes(x)[0]][x.ndim :]
        wanted = [1 if a == b else a for a, b in zip(wanted, own, strict=True)]
        if batch > 1 and wanted[:1] == [batch] and not batch_axes(x.shape):
            wanted[0] = BATCH
    return x.expand(broadcast(x.shape, tuple(wanted)))


@reads("Pad")
def _pad(
    x: Tensor,
    pads: Tensor,
    constant_value: Tensor | None = None,
    axes: Tensor | None = None,
    *,
    mode: str = "constant",
) -> Tensor:
    require("mode", mode, *_PADDINGS)
    listed = integers(range(x.ndim) if axes is None else axes, "axes")
    sides = np.zeros((2, x.ndim), np.int64)
    sides[:, listed] = np.reshape(integers(pads, "pads"), (2, len(listed)))
    if mode != "constant" and sides.min() < 0 < sides.max():
        raise ValueError(f"runtimes disagree on a crop together with a padding by {mode!r}")
    changed = [x._row_axis(axis) for axis in np.flatnonzero(sides.any(0))]
    value = number(constant_value, "a value") if mode == "constant" else None
    amounts = sides.T[changed[0] :][::-1].ravel().tolist() if changed else []
    return F.pad(x, amounts, _PADDINGS[mode], value) if changed else x


@reads("DepthToSpace")
def _depth_to_space(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    require("mode", mode, "DCR", "CRD")
    if mode == "DCR":
        x = x.unflatten(1, (blocksize**2, -1)).transpose(1, 2).flatten(1, 2)
    blocks = x.unflatten(1, (-1, blocksize, blocksize))
    return blocks.permute(0, 1, 4, 2, 5, 3).flatten(4).flatten(2, 3)


@reads("SpaceToDepth")
def _space_to_depth(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    require("mode", mode, "DCR", "CRD")
    blocks = x.unflatten(3, (-1, blocksize)).unflatten(2, (-1, blocksize))
    return blocks.permute(0, *(3, 5, 1) if mode == "DCR" else (1, 3, 5), 2, 4).flatten(1, 3)


@reads("Constant")
def _constant(
    *,
    value: Any = None,
    value_float: float | None = None,
    value_floats: list[float] | None = None,
    value_int: int | None = None,
    value_ints: list[int] | None = None,
) -> Tensor:
    plain = value_float, value_floats, value_int, value_ints
    types = np.float32, np.float32, np.int64, np.int64
    given = [np.array(x, kind) for x, kind in zip(plain, types, strict=True) if x is not None]
    return Known.of("constant", given[0] if value is None else value)


table(
    Identity=lambda x: x,
    Shape=lambda x, *, start=0, end=None: Known(
        "shape", [np.array(shape[start:end], np.int64) for shape in _shapes(x)]
    ),
    Size=lambda x: Known("size", [np.array(math.prod(shape), np.int64) for shape in _shapes(x)]),
    ConstantOfShape=lambda shape, *, value=0.0: making.full(
        sizes(shape, "a shape"), np.ravel(value)[0]
    ),
    Transpose=lambda x, *, perm=None: x.T if perm is None else x.permute(perm),
    Split=lambda x, split=None, *, axis=0, num_outputs: (
        x.chunk(num_outputs, axis) if split is None else x.split(integers(split, "split"), axis)
    ),
    Tile=lambda x, repeats: x.repeat(sizes(repeats, "repeats")),
)
