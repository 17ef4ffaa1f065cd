"""A PyTorch module as a model whose inputs are some columns."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from sparkdl import _checks
from sparkdl.data import kinds
from sparkdl.data.schema import column_type, fixed_width
from sparkdl.graph import Shape
from sparkdl.interop import from_torch
from sparkdl.model.inputs import row_shapes
from sparkdl.model.model import Model

if TYPE_CHECKING:
    from sparkdl.interop.pytorch.examples import Kind

Groups = Sequence[tuple[str, ...]]


def imported(
    module: Any,
    groups: Groups,
    schema: pa.Schema,
    input_shape: Any,
    sampled: Callable[[Groups], Sequence[Shape]],
) -> Model:
    """`groups` are the entries of `features`. `sampled` gives their shapes from the rows."""
    from sparkdl.interop.pytorch.examples import arguments_of, example_for

    arguments = arguments_of(module, groups)
    inputs = [each.columns for each in arguments]
    types = [[column_type(schema, name) for name in columns] for columns in inputs]
    if input_shape is None:
        shapes = [*map(_shape, types, sampled(inputs))]
    elif len(shapes := row_shapes(input_shape)) != len(inputs):
        _checks.refuse("input shape", f"one for each of {len(inputs)} inputs", input_shape)
    return from_torch(module, example_for(module, arguments, [*map(_kind, types)], shapes))


def _shape(types: Sequence[pa.DataType], sampled: Shape) -> Shape:
    """A lone number has no axis, as in PyTorch's own batches."""
    lone = len(types) == 1 and fixed_width(types[0]) and not kinds.layout(types[0])[0]
    return () if lone else sampled


def _kind(types: Sequence[pa.DataType]) -> "Kind":
    leaves = [kinds.layout(each)[1] for each in types]
    if any(map(kinds.is_image, leaves)):
        return "image"
    if any(map(kinds.is_text, leaves)):
        return "text"
    if all(map(pa.types.is_boolean, leaves)):
        return "bool"
    whole = all(pa.types.is_integer(each) or pa.types.is_boolean(each) for each in leaves)
    return "int64" if whole else "float"
