"""From a model and the column arguments of `fit` to the tensors that each batch needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from sparkdl import _checks
from sparkdl.data import Augment, Field, check_schema, kinds
from sparkdl.graph import Shape
from sparkdl.losses import Loss
from sparkdl.model import centres
from sparkdl.model.state import Description, State
from sparkdl.training.inputs.categories import check_categories, with_vocabularies
from sparkdl.training.inputs.source import Source
from sparkdl.training.inputs.uses import uses_of
from sparkdl.training.objective import Objective

Names = tuple[str, ...]


def grouped(argument: str, given: Any, count: int, noun: str) -> list[Names]:
    """The columns of each of `count` tensors. A list within the list is joined into one."""
    groups = [given] if count == 1 and not _is_one_group(given) else given
    if not isinstance(groups, list | tuple) or len(groups) != count:
        _checks.refuse(argument, f"a column for each of the network's {count} {noun}", given)
    names = [tuple(group) if isinstance(group, list | tuple) else (group,) for group in groups]
    if not all(group and all(isinstance(name, str) for name in group) for group in names):
        _checks.refuse(argument, "a column's name or a list of them", given)
    return names


def _is_one_group(given: Any) -> bool:
    return isinstance(given, list | tuple) and len(given) == 1


@dataclass(frozen=True)
class Columns:
    features: list[Names]
    labels: list[Names]
    weight: Names
    keeps_weightless: bool = False  # rows of weight 0 stay, and their words and classes count

    @classmethod
    def of(cls, state: State, features: Any, label: Any, weight: Any) -> "Columns":
        if weight is not None:
            _checks.instance("weight", weight, str, "a column's name")
        return cls(
            grouped("features", features, len(state.graph.inputs), "inputs"),
            grouped("label", label, len(state.graph.outputs), "outputs"),
            () if weight is None else (weight,),
        )

    def names(self) -> list[str]:
        groups = [*self.features, *self.labels, self.weight]
        return list(dict.fromkeys(name for group in groups for name in group))


def input_fields(description: Description, features: Sequence[Names]) -> list[Field]:
    """The same in training and in scoring."""
    inputs, uses = description.graph.inputs, uses_of(description.graph)
    padded = [columns for columns, use in zip(features, uses, strict=True) if use.pad() is not None]
    fields = []
    for i, (each, use, columns) in enumerate(zip(inputs, uses, features, strict=True)):
        if use.longest:  # a sequence's own column stands for its lengths
            limits = (use.longest + 1,)
            field = Field(columns, each.shape, "int64", limits=limits, lengths=columns in padded)
        else:
            dtype = "int64" if each.integer else description.dtype
            words = {v.column: v.values for v in description.vocabularies if v.input == i}
            field = Field(
                columns, each.shape, dtype, limits=use.limits(), vocabularies=words, pad=use.pad()
            )
            if max(words, default=0) >= len(columns):
                raise ValueError(
                    f"{field.title}: expected input {i}'s columns as in training, where number "
                    f"{max(words) + 1} had a vocabulary"
                )
        fields.append(field)
    return centred(fields, description)


def centred(fields: Sequence[Field], description: Description) -> list[Field]:
    """`fields`, which begin with the inputs, with the centres of `description` and no others."""
    result = [replace(field, centre={}) for field in fields]
    for i, centre in centres.of_inputs(description).items():
        places = np.flatnonzero(centre)
        values = dict(zip(places.tolist(), centre.ravel()[places].tolist(), strict=True))
        result[i] = replace(fields[i], centre=values)
    return result


def prepare(
    state: State,
    objective: Objective,
    source: Source,
    columns: Columns,
    augment: Augment | None,
    learn: bool,
) -> tuple[list[Field], Description]:
    """The fields, checked against the schemas, and the model's description with the names that
    its ids stand for. Only with `learn` are new names taken from the data."""
    description = state.description
    for schema in source.schemas:
        for name in columns.names():
            if name not in schema.names:
                listed = ", ".join(map(repr, schema.names[:20])) + ", ..." * (len(schema) > 20)
                hint = _checks.nearest(name, schema.names)
                raise ValueError(f"the data has no column {name!r}, only {listed}{hint}")
    source.select(columns.names())
    weights = [
        Field((name,), (), description.dtype, "weight", omits_zeros=not columns.keeps_weightless)
        for name in columns.weight
    ]
    check_schema(source.schemas[0], weights)
    weight = None if columns.keeps_weightless else next(iter(columns.weight), None)
    if learn:
        description = with_vocabularies(description, columns.features, source, weight)
    for schema in source.schemas:
        check_categories(description, columns.features, schema)

    outputs = list(zip(objective.losses, state.output_shapes, columns.labels, strict=True))
    labels = [_label_field(loss, shape, names, description.dtype) for loss, shape, names in outputs]
    named = [i for i, field in enumerate(labels) if _holds_class_names(field, source.schemas)]
    if len(named) > 1:
        raise ValueError(
            f"expected text labels in one column at most, got {len(named)}: index them"
        )
    for i in named:
        names = description.class_names or _class_names(labels[i], source, weight, learn)
        description = replace(description, class_names=names)
        labels[i] = replace(labels[i], vocabularies={0: names})

    inputs = input_fields(description, columns.features)
    # A class for each step of a sequence is padded along with it, with what its loss ignores.
    steps = {field.shape[:1] for field in inputs if field.padded}
    labels = [replace(f, pad=f.ignore) if f.shape[:1] in steps else f for f in labels]
    fields = _augmented([*inputs, *labels, *weights], augment)
    for schema in source.schemas:
        check_schema(schema, fields)
    return fields, description


def _label_field(loss: Loss, output: Shape, columns: Names, dtype: str) -> Field:
    shape, integer = loss._target(output)
    if not integer:
        return Field(columns, shape, dtype, "label", fraction=loss.task == "binary")
    return Field(columns, shape, "int64", "label", output[:1], getattr(loss, "ignore_index", None))


def _holds_class_names(field: Field, schemas: Sequence[pa.Schema]) -> bool:
    kind = schemas[0].types[schemas[0].names.index(field.columns[0])]
    return bool(field.limits) and len(field.columns) == 1 and kinds.is_text(kinds.plain_type(kind))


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
    return tuple(names)


def _augmented(fields: list[Field], augment: Augment | None) -> list[Field]:
    """Images change together with whatever else has their size, such as a mask."""
    if augment is None:
        return fields
    _checks.instance("augment", augment, Augment, "a sparkdl.Augment")
    images = [f.shape for f in fields if f.role == "input" and len(f.shape) in (2, 3)]
    if not images:
        _checks.refuse("augment", "images of shape (C, H, W) or (H, W)", fields[0].shape)
    size = images[0][-2:]
    return [replace(f, augment=augment) if f.shape[-2:] == size else f for f in fields]
