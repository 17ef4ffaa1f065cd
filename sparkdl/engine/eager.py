"""Running a function of tensors at once, on the caller's arrays."""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from sparkdl.engine.binding import Binding, Workspace
from sparkdl.engine.compiler import Compiler
from sparkdl.engine.cpu import usable_cores
from sparkdl.engine.specialize import Specializer
from sparkdl.graph import Array, Emitter, Shape, View
from sparkdl.language import Tensor

_Compiled = tuple[Emitter, list[View], View]


def compute(function: Callable[..., Tensor], *arrays: Array) -> Array:
    """`function(*tensors)` in float64, for arrays of that or of int64."""
    types = [(array.dtype, array.shape) for array in arrays]
    return _run(_compiled(function, np.float64, types, ()), arrays)


def evaluate(
    function: Callable[..., Tensor], arrays: Sequence[Array], *settings: Hashable
) -> Array:
    """`function(*tensors, *settings)` on floats of one dtype. Its calls are kept for the next time,
    but no memory is."""
    types = tuple((array.dtype, array.shape) for array in arrays)
    return _run(_remembered(function, arrays[0].dtype, types, settings), arrays)


def _compiled(
    function: Callable[..., Tensor],
    precision: DTypeLike,
    types: Sequence[tuple[np.dtype[Any], Shape]],
    settings: Sequence[Hashable],
) -> _Compiled:
    compiler = Compiler(Specializer(precision=np.dtype(precision).name), precision)
    operands = [compiler.input("float" if x.kind == "f" else "int64", shape) for x, shape in types]
    with compiler.builder.active():
        result = function(*map(Tensor, operands), *settings)._value()
    compiler.lower(*compiler.schedule([result]))
    return compiler.emit, [*map(compiler.view, operands)], compiler.dense(result)


_remembered = lru_cache(maxsize=64)(_compiled)


def _run(compiled: _Compiled, arrays: Sequence[Array]) -> Array:
    emit, operands, result = compiled
    whole = result.buffer.array is None and result.size == result.buffer.size
    loose = [view.buffer for view in operands + [result] * whole]
    binding = Binding(emit, Workspace(usable_cores()), [result], loose)
    given = dict(zip(operands, arrays, strict=True))
    return binding.exchange(partial(binding.run_once, emit.calls), given, [result])[0]
