"""The kinds of Arrow column that become tensors, whatever their encoding."""

import pyarrow as pa
import pyarrow.compute as pc

Axes = tuple[int | None, ...]  # None: each row has its own length

_VECTOR = ["type", "size", "indices", "values"]
_IMAGE = ["origin", "height", "width", "nChannels", "mode", "data"]


def plain_type(kind: pa.DataType) -> pa.DataType:
    """The type of `plain(array)`."""
    if pa.types.is_dictionary(kind) or pa.types.is_run_end_encoded(kind):
        return plain_type(kind.value_type)
    if isinstance(kind, pa.BaseExtensionType) and not is_tensor(kind):
        return plain_type(kind.storage_type)
    return kind


def plain(array: pa.Array) -> pa.Array:
    """The same values, without a dictionary, run lengths or an extension's wrapper."""
    if pa.types.is_dictionary(array.type):
        return plain(array.dictionary_decode())
    if pa.types.is_run_end_encoded(array.type):
        return plain(pc.run_end_decode(array))
    if isinstance(array.type, pa.BaseExtensionType) and not is_tensor(array.type):
        return plain(array.storage)
    return array


def is_tensor(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.FixedShapeTensorType)


def is_list(kind: pa.DataType) -> bool:
    return hasattr(kind, "value_field") and not pa.types.is_map(kind)


def is_vector(kind: pa.DataType) -> bool:
    """Spark ML's VectorUDT."""
    return _has_members(kind, _VECTOR)


def is_image(kind: pa.DataType) -> bool:
    """Encoded bytes, or Spark's image struct."""
    return str(kind) in ("binary", "large_binary", "binary_view") or _has_members(kind, _IMAGE)


def is_text(kind: pa.DataType) -> bool:
    return str(kind) in ("string", "large_string", "string_view")


def is_number(kind: pa.DataType) -> bool:
    """A column of nothing but nulls counts too, so that its rows are reported as null."""
    types = pa.types
    tests = types.is_integer, types.is_floating, types.is_decimal, types.is_boolean, types.is_null
    return any(test(kind) for test in tests)


def layout(kind: pa.DataType) -> tuple[Axes, pa.DataType]:
    """The axes of one row, and the type of its innermost values."""
    kind = plain_type(kind)
    if is_tensor(kind):
        order = kind.permutation or range(len(kind.shape))
        return tuple(kind.shape[axis] for axis in order), plain_type(kind.value_type)
    if is_list(kind):
        axes, leaf = layout(kind.value_type)
        return (getattr(kind, "list_size", None), *axes), leaf
    return (), kind


def _has_members(kind: pa.DataType, names: list[str]) -> bool:
    return pa.types.is_struct(kind) and sorted(member.name for member in kind) == sorted(names)
