"""What can be known of the columns before training: from their types, and from a sample."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from sparkdl import _checks
from sparkdl.data import images, kinds
from sparkdl.data.cells import flatten
from sparkdl.data.faults import DataError, Faults
from sparkdl.data.fields import Field
from sparkdl.data.label_texts import plain_schema
from sparkdl.data.vocabulary import can_look_up

_NAMES_SHOWN = 20


def check_schema(schema: pa.Schema, fields: Sequence[Field]) -> None:
    """Refuses a missing column, a type that cannot serve, and a width that no row can match."""
    for field in fields:
        for name in field.columns if field.encoder or field.target else ():
            column_type(schema, name)
        if field.target:
            check_schema(plain_schema(schema, field), [replace(field, target=None)])
            continue
        if field.encoder:
            field.encoder.check(schema)
            continue
        field = field.marks if field.one_hot else field
        if reads_text(schema, field):
            _check_texts(schema, field)
            continue
        for position in range(len(field.columns)):
            _check_type(column_type(schema, field.columns[position]), field, position)
        if not field.lengths:
            _check_widths(schema, field)


def reads_text(schema: pa.Schema, field: Field) -> bool:
    """A text model also takes one column of ids that are made already."""
    axes, leaf = kinds.layout(column_type(schema, field.columns[0]))
    ids = len(field.columns) == 1 and bool(axes) and kinds.is_number(leaf)
    return field.tokenizer is not None and not ids


def row_shape(batch: pa.RecordBatch, columns: Sequence[str]) -> tuple[int, ...]:
    """The commonest shape among a sample's rows. Scalars and joined columns give one axis."""
    shapes = [_commonest_shape(batch, name) for name in columns]
    if len(shapes) == 1 and shapes[0]:
        return shapes[0]
    return (sum(map(math.prod, shapes)),)


def column_type(schema: pa.Schema, name: str) -> pa.DataType:
    found = schema.get_all_field_indices(name)
    if len(found) > 1:
        raise DataError(f"column {name!r}: the data has {len(found)} of that name; rename one")
    if not found:
        names = schema.names
        more = f" and {len(names) - _NAMES_SHOWN} more" if names[_NAMES_SHOWN:] else ""
        listed = ", ".join(map(repr, names[:_NAMES_SHOWN])) + more
        raise DataError(
            f"column {name!r} is missing: the data has {listed or 'no columns'}"
            + _checks.nearest(name, names)
        )
    return kinds.plain_type(schema.field(found[0]).type)


def fixed_width(kind: pa.DataType) -> int | None:
    """The number of values in a row, if the type settles it."""
    axes = kinds.layout(kind)[0]
    if None in axes or kinds.is_vector(kind) or kinds.is_image(kind):
        return None
    return math.prod(axis for axis in axes if axis is not None)


def shape_problem(shape: tuple[int, ...], field: Field) -> str | None:
    """Why a row of this shape cannot fill the field that has it as its only column."""
    size, given, wanted = math.prod(shape), _squeeze(shape), _squeeze(field.shape)
    if size == field.size and (len(given) <= 1 or given == wanted):
        return None
    if field.padded and shape:
        if shape[0] > field.shape[0]:
            return f"expected a list of at most {field.shape[0]}, got one of {shape[0]}"
        if shape[0] == 0 or _squeeze(shape[1:]) == _squeeze(field.shape[1:]):
            return None
        return f"expected a list of items of shape {field.shape[1:]}, got shape {shape}"
    if len(given) <= 1:
        return width_problem(str(size), field)
    hint = ""
    if given[-1:] + given[:-1] == wanted:
        hint = "; move the last axis to the front, since channels come first"
    return f"expected shape {field.shape}, got {shape}{hint}"


def width_problem(found: str, field: Field) -> str:
    shape = f" for shape {field.shape}" if len(field.shape) > 1 else ""
    return f"expected {field.size} value{'s' * (field.size > 1)} in a row{shape}, got {found}"


def _check_texts(schema: pa.Schema, field: Field) -> None:
    if len(field.columns) > 2:
        raise DataError(
            f"{field.title}: expected one column of text, or two for pairs, got "
            f"{len(field.columns)}; join them first"
        )
    for name in field.columns:
        if not (kinds.is_text(kind := column_type(schema, name)) or pa.types.is_null(kind)):
            raise DataError(f"column {name!r}: expected one string in each row, got type {kind}")


def _check_type(kind: pa.DataType, field: Field, position: int) -> None:
    title = f"column {field.columns[position]!r}"
    axes, leaf = kinds.layout(kind)
    if field.lengths:
        if not axes:
            raise DataError(f"{title}: expected lists, to take their lengths, got type {kind}")
    elif position in field.vocabularies:
        if not can_look_up(leaf):
            raise DataError(f"{title}: expected text or numbers as categories, got type {kind}")
    elif field.hashed and kinds.is_text(leaf):
        pass  # its place may not be known until the rows are read
    elif kinds.is_image(kind):
        if len(field.columns) > 1:
            raise DataError(f"{title}: images cannot be joined; give them an input of their own")
        if len(field.shape) not in (2, 3) or field.image[0] not in images.MODES:
            raise DataError(
                f"{title}: images need a shape (C, H, W) with 1, 3 or 4 channels, or (H, W), "
                f"got {field.shape}"
            )
    elif not (kinds.is_number(leaf) or kinds.is_vector(kind)):
        advice = "cast it to numbers, or leave it out"
        if kinds.is_text(leaf):
            advice = (
                "cast it if it holds numbers, or encode its text as numbers "
                "(with StringIndexer, for example); for sentences, take a model from zoo.pretrained"
            )
        raise DataError(f"{title}: expected numbers as {field.noun}, got type {kind}; {advice}")


def _check_widths(schema: pa.Schema, field: Field) -> None:
    types = [column_type(schema, name) for name in field.columns]
    widths = [width for width in map(fixed_width, types) if width is not None]
    problem = None
    if len(widths) < len(types):
        if sum(widths) > field.size:
            problem = width_problem(f"at least {sum(widths)}", field)
    elif len(types) == 1:
        axes = kinds.layout(types[0])[0]
        problem = shape_problem(tuple(axis for axis in axes if axis is not None), field)
    elif sum(widths) != field.size:
        problem = width_problem(str(sum(widths)), field)
    if problem:
        raise DataError(f"{field.title}: {problem}")


def _commonest_shape(batch: pa.RecordBatch, name: str) -> tuple[int, ...]:
    kind = column_type(batch.schema, name)
    if fixed_width(kind) is not None:
        return tuple(axis for axis in kinds.layout(kind)[0] if axis is not None)
    if not batch.num_rows:
        raise DataError(f"column {name!r}: the data has no rows to take a shape from")
    faults = Faults(batch)
    report = faults.about(f"column {name!r}")
    if kinds.is_image(kind):
        shapes = images.shapes_of(batch.column(name), report)
        # One colour image is enough, since grey loses nothing as RGB.
        channels = max((shape[0] for shape in shapes), default=1)
        shapes = [(channels, *shape[1:]) for shape in shapes]
    else:
        found = flatten(batch.column(name), report).shapes
        shapes = list(map(tuple, found[faults.valid & found.all(axis=1)].tolist()))
    if shapes:
        return Counter(shapes).most_common(1)[0][0]
    if faults.valid.all():
        raise DataError(f"column {name!r}: expected values to take a shape from, got empty lists")
    raise DataError(faults.message(None))


def _squeeze(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(axis for axis in shape if axis != 1)
