"""Vocabularies for the categorical columns of a model's inputs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from sparkdl.data import DataError, kinds
from sparkdl.data.schema import column_type, fixed_width
from sparkdl.data.vocabulary import can_look_up
from sparkdl.model.state import Description, Vocabulary
from sparkdl.training.inputs.source import Source
from sparkdl.training.inputs.uses import EmbeddingTable, uses_of

Features = Sequence[Sequence[str]]  # the columns of each input


@dataclass(frozen=True)
class _Column:
    """One that reaches some `tables`. `place` is its input, and its position in that input."""

    name: str
    place: tuple[int, int]
    leaf: pa.DataType
    tables: set[EmbeddingTable]

    @property
    def categorical(self) -> bool:
        asked = any(table.categorical for table in self.tables)
        return kinds.is_text(self.leaf) or (asked and can_look_up(self.leaf))


def with_vocabularies(
    description: Description, features: Features, source: Source, weight: str | None
) -> Description:
    """A vocabulary that the model has is kept, since its rows were trained for those values."""
    known = {(each.input, each.column) for each in description.vocabularies}
    found: list[Vocabulary] = []
    for group in _sharing_tables(list(_columns(description, features, source.schemas[0]))):
        if all(column.categorical and column.place not in known for column in group):
            values = _values(group, source, weight)
            found += [Vocabulary(*column.place, values) for column in group]
    return replace(description, vocabularies=(*description.vocabularies, *found))


def check_categories(description: Description, features: Features, schema: pa.Schema) -> None:
    """Refuses categories without a vocabulary, and ids where the model expects categories."""
    known = {(each.input, each.column) for each in description.vocabularies}
    for group in _sharing_tables(list(_columns(description, features, schema))):
        named = [column for column in group if column.categorical or column.place in known]
        for column in group:
            if named and not column.categorical:
                raise DataError(
                    f"column {column.name!r}: expected text, since its table's rows stand for the "
                    f"categories of {named[0].name!r}, got type {column.leaf}"
                )
        for column in named:
            if column.place not in known:
                raise DataError(
                    f"column {column.name!r} holds categories, but the model has no vocabulary "
                    "for it: the first fit makes one"
                )


def _columns(description: Description, features: Features, schema: pa.Schema) -> Iterator[_Column]:
    graph = description.graph
    for i, (each, use, names) in enumerate(
        zip(graph.inputs, uses_of(graph), features, strict=True)
    ):
        looked_up = use.tables and not description.tokenizers[i]
        types = [column_type(schema, name) for name in names] if looked_up else []
        for position, span in enumerate(_spans(types, math.prod(each.shape))):
            if tables := use.tables_at(span):
                leaf = kinds.layout(types[position])[1]
                yield _Column(names[position], (i, position), leaf, tables)


def _spans(types: Sequence[pa.DataType], size: int) -> Iterator[slice]:
    """Where in a row each joined column may lie. A list's type does not tell its width."""
    widths = list(map(fixed_width, types))
    for i, width in enumerate(widths):
        before, after = (sum(w or 1 for w in side) for side in (widths[:i], widths[i + 1 :]))
        if width and None not in widths[:i]:
            yield slice(before, before + width)
        elif width and None not in widths[i:]:
            yield slice(size - after - width, size - after)
        else:
            yield slice(before, size - after)


def _sharing_tables(columns: list[_Column]) -> list[list[_Column]]:
    """Columns that meet in a table need one vocabulary, or two values would get the same row."""
    groups: list[list[_Column]] = []
    for column in columns:
        met = [group for group in groups if any(other.tables & column.tables for other in group)]
        groups = [group for group in groups if group not in met]
        groups.append([*(other for group in met for other in group), column])
    return groups


def _values(group: Sequence[_Column], source: Source, weight: str | None) -> tuple[str, ...]:
    names = list(dict.fromkeys(column.name for column in group))
    title = f"column{'s' * (len(names) > 1)} {', '.join(map(repr, names))}"
    room, table = min((_room(t, title), t.name) for column in group for t in column.tables)
    values: set[str] = set()
    for name in names:
        values.update(source.distinct(name, room, weight))
        if len(values) > room:
            raise DataError(
                f"{title}: expected at most {room:,} distinct values, which is what {table} has "
                "rows for, got more; raise num_embeddings, or merge the rare values into one"
            )
    return tuple(sorted(values))


def _room(table: EmbeddingTable, title: str) -> int:
    """Row 0 is for unseen values, and the others up to the padding's for the vocabulary."""
    if table.padding not in (None, 0, table.rows - 1):
        raise ValueError(
            f"{title}: expected {table.name} to have a padding_idx of 0 or -1, which leaves the "
            f"other rows to a vocabulary, got {table.padding}"
        )
    return (table.padding or table.rows) - 1
