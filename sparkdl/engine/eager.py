"""Running a few calls at once on the caller's arrays, for the functions of `ops`."""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from sparkdl.engine.binding import Binding, Workspace
from sparkdl.engine.cpu import usable_cores
from sparkdl.graph import Array, Emitter, Shape, View


def compute(emit: Emitter, result: View) -> Array:
    """Run what `emit` recorded, and return `result` in memory of its own."""
    return _run(emit, {}, emit.dense(result))


def evaluate(lower: Callable[..., View], arrays: Sequence[Array], *settings: Hashable) -> Array:
    """`lower(emit, *operands, *settings)` on arrays of one dtype. Its calls are kept for the next
    time, but no memory is."""
    shapes = tuple(array.shape for array in arrays)
    emit, operands, result = _recorded(lower, arrays[0].dtype, shapes, settings)
    return _run(emit, dict(zip(operands, arrays, strict=True)), result)


@lru_cache(maxsize=64)
def _recorded(
    lower: Callable[..., View], dtype: np.dtype[Any], shapes: Sequence[Shape], settings: Any
) -> tuple[Emitter, list[View], View]:
    emit = Emitter(dtype, training=False)
    operands = [emit.kept(shape) for shape in shapes]
    return emit, operands, emit.dense(lower(emit, *operands, *settings))


def _run(emit: Emitter, given: dict[View, Array], result: View) -> Array:
    loose = [view.buffer for view in (*given, result)]
    binding = Binding(emit, Workspace(usable_cores()), loose=loose)
    return binding.exchange(partial(binding.run_once, emit.calls), given, [result])[0]
