"""From a model and the column arguments of `fit` to the tensors that each batch needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sparkdl import _checks
from sparkdl.data import Augment, Field, check_schema
from sparkdl.model import centres
from sparkdl.model.encoding import Encoding
from sparkdl.model.state import Description, State
from sparkdl.training.inputs.categories import check_categories, with_vocabularies
from sparkdl.training.inputs.labels import label_fields, target_of, with_class_names
from sparkdl.training.inputs.pairs import with_pair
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
    texts: bool = False  # the features go to a tokenizer

    @classmethod
    def of(
        cls, state: State, features: Any, label: Any, weight: Any, any_labels: bool
    ) -> "Columns":
        """There is a label for each output, or with `any_labels` as many as are named."""
        if weight is not None:
            _checks.instance("weight", weight, str, "a column's name")
        count = len(state.graph.outputs)
        if any_labels:
            count = len(label) if isinstance(label, list | tuple) and label else 1
        return cls(
            grouped("features", features, len(state.graph.inputs), "inputs"),
            [] if label is None else grouped("label", label, count, "outputs"),
            () if weight is None else (weight,),
            texts=any(state.description.tokenizers),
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
        if encoding := description.encodings and description.encodings[i]:
            field = Field(_own(encoding, columns), each.shape, description.dtype, encoding=encoding)
        elif tokenizer := description.tokenizers[i]:
            field = Field(columns, each.shape, "int64", pad=0, tokenizer=tokenizer)
        elif use.longest:  # a sequence's own column stands for its lengths
            limits = (use.longest + 1,)
            field = Field(columns, each.shape, "int64", limits=limits, lengths=columns in padded)
        else:
            dtype = "int64" if each.integer else description.dtype
            words = {v.column: v.values for v in description.vocabularies if v.input == i}
            field = Field(
                columns, each.shape, dtype, limits=use.limits(), vocabularies=words, pad=use.pad()
            )
            field = replace(field, channels_last=use.channels_last, hashed=use.hashed_places())
            if max(words, default=0) >= len(columns):
                raise ValueError(
                    f"{field.title}: expected input {i}'s columns as in training, where number "
                    f"{max(words) + 1} had a vocabulary"
                )
        fields.append(field)
    return centred(fields, description)


def _own(encoding: Encoding, columns: Names) -> Names:
    """By name. Only if none has a name from training do they stand for those in order."""
    names = encoding.names
    renamed = len(columns) == len(names) and set(columns).isdisjoint(names)
    if missing := [] if renamed else sorted(set(names) - set(columns)):
        raise ValueError(f"features: expected the model's columns, but {missing[0]!r} is missing")
    return columns if renamed else names


def centred(fields: Sequence[Field], description: Description) -> list[Field]:
    """`fields`, which begin with the inputs, with the centres of `description` and no others."""
    result = [replace(field, centre={}) for field in fields]
    for i, centre in centres.of_inputs(description).items():
        places = np.flatnonzero(centre)
        values = dict(zip(places.tolist(), centre.ravel()[places].tolist(), strict=True))
        result[i] = replace(fields[i], centre=values)
    return result


def select(source: Source, columns: Columns) -> None:
    for schema in source.schemas:
        known = set(schema.names)
        for name in columns.names():
            if name not in known:
                listed = ", ".join(map(repr, schema.names[:20])) + ", ..." * (len(schema) > 20)
                hint = _checks.nearest(name, schema.names)
                raise ValueError(f"the data has no column {name!r}, only {listed}{hint}")
    source.select(columns.names())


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
    select(source, columns)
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

    labels = label_fields(state, objective, columns.labels, source.schemas[0])
    labels, description = with_class_names(labels, description, source, weight, learn)
    inputs = input_fields(description, columns.features)
    if learn:
        target = target_of(description, objective, labels, source.schemas[0])
        features = tuple(field.columns for field in inputs)
        description = replace(description, features=features, target=target)
    # A class for each step of a sequence is padded along with it, with what its loss ignores.
    steps = {field.shape[:1] for field in inputs if field.padded}
    labels = [replace(f, pad=f.ignore) if f.shape[:1] in steps else f for f in labels]
    fields = _augmented([*inputs, *labels, *weights], augment)
    for schema in source.schemas:
        check_schema(schema, fields)
    return with_pair(fields, state.graph) if objective.of_pairs else fields, description


def _augmented(fields: list[Field], augment: Augment | None) -> list[Field]:
    """Images change together with whatever else has their size, such as a mask."""
    if augment is None:
        return fields
    _checks.instance("augment", augment, Augment, "a sparkdl.Augment")
    images = [f.image for f in fields if f.role == "input" and len(f.shape) in (2, 3)]
    if not images:
        _checks.refuse("augment", "images of shape (C, H, W) or (H, W)", fields[0].shape)
    size = images[0][-2:]
    return [replace(f, augment=augment) if f.image[1:] == size else f for f in fields]
