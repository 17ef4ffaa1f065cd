"""How label columns are read: as a built-in loss wants them, or for a function as they are."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from sparkdl import _checks
from sparkdl.data import Field, kinds
from sparkdl.data.schema import column_type, fixed_width
from sparkdl.data.vocabulary import warn_of_lookalikes
from sparkdl.graph import Input
from sparkdl.model.encoding import Target
from sparkdl.model.state import Description, State
from sparkdl.training.inputs.source import Source
from sparkdl.training.objective import Objective

Names = tuple[str, ...]

_SPARKS_TYPES = ("bool", "int8", "int16", "int32", "int64", "float", "double")


def label_type(source: Source, columns: Names) -> Input:
    """Text, booleans and integers are int64, and the rest is float."""
    types = [column_type(source.schemas[0], name) for name in columns]
    layouts = [kinds.layout(kind) for kind in types]
    tests = pa.types.is_integer, pa.types.is_boolean, kinds.is_text
    integer = all(any(test(leaf) for test in tests) for _, leaf in layouts)
    if len(types) == 1 and fixed_width(types[0]) is not None:
        return Input("label", tuple(filter(None, layouts[0][0])), integer)
    return Input("label", source.row_shape(columns), integer)


def label_fields(
    state: State, objective: Objective, labels: Sequence[Names], schema: pa.Schema
) -> list[Field]:
    fields, outputs = [], state.output_shapes
    wanted = [] if objective.of_pairs else objective.labels(outputs)
    for i, (each, columns) in enumerate(zip(wanted, labels, strict=True)):
        loss, dtype = (
            objective.term_of(i).loss,
            "int64" if each.integer else state.description.dtype,
        )
        field = Field(columns, each.shape, dtype, "label", fraction=loss.task == "binary")
        if loss.task == "classes" and (origin := state.description.origin) and not origin.head:
            raise ValueError(
                "model: it gives a vector, and no scores of classes; for a head that does, give "
                "zoo.pretrained their number as classes="
            )
        if loss.task == "classes" or (each.integer and _is_text(field, schema)):
            # A function's text label names the classes of its output, or yes and no for one logit.
            classes = max((*outputs[min(i, len(outputs) - 1)][:1], 2))
            field = replace(field, limits=(classes,), ignore=getattr(loss, "ignore_index", None))
        if target := _table_target(state.description):
            field = _as_in_table(field, target)
        fields.append(field)
    return fields


def _table_target(description: Description) -> Target | None:
    """If it says how the labels are read."""
    target = description.target
    says = target and (target.classes or target.one_hot or target.tags or target.decimal)
    return target if says else None


def _as_in_table(field: Field, target: Target) -> Field:
    if len(field.columns) != len(target.names):
        _checks.refuse("label", f"columns like {list(target.names)}", list(field.columns))
    classes = dict(enumerate(target.classes))
    return replace(field, vocabularies=classes, one_hot=target.one_hot, target=target)


def target_of(
    description: Description, objective: Objective, labels: Sequence[Field], schema: pa.Schema
) -> Target | None:
    """What a fit records of its labels, if the model has one output whose task is known."""
    if len(labels) != 1 or len(description.graph.outputs) != 1:
        return None
    names = labels[0].columns
    if target := _table_target(description):
        return replace(target, names=names)
    task: Any = objective.tasks().get(0, "classes" if labels[0].limits else None)
    dtype = class_dtype([column_type(schema, name) for name in names])
    return task and Target(names, task, "double" if task == "regression" else dtype)


def class_dtype(types: Sequence[pa.DataType]) -> str:
    """Arrow's name for a type that holds the classes of all these columns, and that Spark has."""
    leaves = {kinds.layout(kind)[1] for kind in types}
    if any(map(kinds.is_text, leaves)):
        return "string"
    if len(leaves) == 1 and str(leaf := next(iter(leaves))) in _SPARKS_TYPES:
        return str(leaf)
    whole = all(pa.types.is_integer(leaf) or pa.types.is_boolean(leaf) for leaf in leaves)
    return "int64" if whole else "double"


def with_class_names(
    labels: Sequence[Field],
    description: Description,
    source: Source,
    weight: str | None,
    learn: bool,
) -> tuple[list[Field], Description]:
    """Both, with the names of a text label's classes. Only with `learn` are they the data's."""
    fields = list(labels)
    if _table_target(description):
        return fields, description
    named = [i for i, x in enumerate(fields) if x.limits and _is_text(x, source.schemas[0])]
    if len(named) > 1:
        raise ValueError(
            f"expected text labels in one column at most, got {len(named)}: index them"
        )
    for i in named:
        names = description.class_names or _class_names(fields[i], source, weight, learn)
        description = replace(description, class_names=names)
        fields[i] = replace(fields[i], vocabularies={0: names})
    return fields, description


def _is_text(field: Field, schema: pa.Schema) -> bool:
    kind = schema.types[schema.names.index(field.columns[0])]
    return len(field.columns) == 1 and kinds.is_text(kinds.plain_type(kind))


def _class_names(field: Field, source: Source, weight: str | None, learn: bool) -> Names:
    if not learn:
        raise ValueError(f"{field.title} holds text, but the model has no class_names to match")
    (classes,) = field.limits
    names = sorted(source.distinct(field.columns[0], classes, weight))
    if len(names) > classes:
        raise ValueError(
            f"{field.title}: expected at most {classes} classes, one for each of the network's "
            f"outputs, got more: {', '.join(map(repr, names[:20]))}"
        )
    if not names:
        raise ValueError(
            f"{field.title}: expected labels, but the training data is empty or null"
            + f", or every weight in column {weight!r} is 0" * bool(weight)
        )
    warn_of_lookalikes(names, field.title)
    return tuple(names)
