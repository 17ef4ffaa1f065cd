"""Changing a tensor, as in `x.add_(y)` or `x[:, 0] = y`. The tensor then stands for a new value.

In PyTorch its views would change with it. Ours would not, so a tensor that has any is refused.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from sparkdl.graph import Builder
from sparkdl.language.conditions import where
from sparkdl.language.indexing import spelled_out
from sparkdl.language.making import full_like, zeros_like
from sparkdl.language.missing import users_line
from sparkdl.language.movement import pinned
from sparkdl.language.recorder import Recorder
from sparkdl.language.tensor import FUNCTIONS, Operand, Tensor, as_tensor, dtype_of, method_named


def _become(x: Tensor, result: Tensor) -> Tensor:
    problem, builder = "", Builder.current()
    if type(x) is not Tensor or (isinstance(builder, Recorder) and not x._is_of(builder)):
        problem = "a tensor that the module holds"
    elif any(each() is not x and each() is not None for each in x._sharing):
        problem = "a view, or a tensor that has one,"
    elif (result.dtype, result.shape) != (x.dtype, x.shape):
        problem = f"{x} into {result}"
    if problem:
        raise ValueError(
            f"cannot change {problem} in place{users_line()}: assign the result to a name, as in "
            "x = x.add(y), or change a clone()"
        )
    x._type = result._value()
    return x


def _in_place(name: str, body: Callable[..., Tensor]) -> None:
    @method_named(f"{name}_")
    def change(input: Tensor, *arguments: Any, **keywords: Any) -> Tensor:
        return _become(input, body(input.clone(), *arguments, **keywords))


for _name in (
    *("add", "sub", "mul", "div", "pow", "neg", "abs", "sqrt", "exp", "log", "floor", "round"),
    *("relu", "sigmoid", "tanh", "clamp", "clamp_min", "clamp_max", "masked_fill", "tril", "triu"),
    *("scatter", "scatter_add"),
):
    _in_place(_name, FUNCTIONS[_name])
_in_place("fill", full_like)
_in_place("zero", zeros_like)


@method_named("__setitem__")
def _assign(input: Tensor, key: Any, value: Operand) -> None:
    """To integers, slices and `...`, or one value to the places where a mask is True."""
    _become(input, _assigned(input.clone(), key, as_tensor(value, input.dtype).clone()))


def _assigned(x: Tensor, key: Any, value: Tensor) -> Tensor:
    if isinstance(key, Tensor | np.ndarray) and dtype_of(key) == "bool" and value.ndim == 0:
        return where(key[(..., *[None] * (x.ndim - key.ndim))], value, x)
    parts = spelled_out(key, x.ndim)
    if not all(isinstance(part, int | np.integer | slice) for part in parts):
        raise ValueError(
            f"expected to assign to integers, slices and ..., or one value to a mask{users_line()}"
            ": use where or scatter"
        )
    value, inside = value.expand_as(x[key]), as_tensor(True)
    for axis, part in enumerate(parts):
        value = value if isinstance(part, slice) else value.unsqueeze(axis)
        if value.shape[axis] != x.shape[axis]:
            source = np.full(x.shape[axis], -1)
            source[part] = np.arange(value.shape[axis]).reshape(source[part].shape)
            x, inside = (
                pinned(x, axis),
                inside & (source >= 0).reshape(-1, *[1] * (x.ndim - axis - 1)),
            )
            value = value if value.shape[axis] == 1 else value.index_select(axis, source)
    return where(inside, value, x)
