"""Giving a table's model rows for the categories that a later fit brings."""

from dataclasses import replace

from sparkdl.data import check_schema
from sparkdl.data.parts import GAP_WORDS, kind_of, members
from sparkdl.data.survey import MOST_WORDS, Leaf, Survey
from sparkdl.model import Model, state_to_fit
from sparkdl.model.encoding import Categories, Encoding
from sparkdl.model.model import replace_state
from sparkdl.model.state import State
from sparkdl.tabular.measuring import word_counts
from sparkdl.training.inputs.fields import Columns, input_fields
from sparkdl.training.inputs.source import Source

_TABLE = "columns.words.weight"  # of the default network


def grow_vocabularies(model: Model, source: Source, columns: Columns) -> None:
    """A new word's row starts as that of unseen words, so no prediction changes until it trains.
    Any other model is left as it is."""
    state = state_to_fit(model)
    encoding = next(iter(state.description.encodings), None)
    table = next((each for each in state.graph.parameters if each.name == _TABLE), None)
    if not (encoding and table and table.trainable):
        return
    field, schema = input_fields(state.description, columns.features)[0], source.schemas[0]
    check_schema(schema, [field])
    names, leaves = dict(zip(encoding.names, field.columns, strict=True)), []
    for each in encoding.categories:
        path = (names[each.path[0]], *each.path[1:])
        kind = dict(members(path[:1], schema.field(path[0]).type)).get(path)
        leaves.append(
            Leaf(path, "number" if kind and kind_of(kind) == "number" else "text", MOST_WORDS)
        )
    survey = source.survey(Survey(leaves, next(iter(columns.weight), None)))
    if not survey.rows:
        return
    grown = replace(
        encoding, categories=tuple(_grown(x, survey, i) for i, x in enumerate(encoding.categories))
    )
    if grown == encoding:
        return
    rows = _old_rows(encoding, grown)
    larger = replace(table, shape=(len(rows), *table.shape[1:]))
    parameters = tuple(larger if each is table else each for each in state.graph.parameters)
    graph = replace(state.graph, parameters=parameters)
    changed = State(replace(state.description, graph=graph, encodings=(grown,)))
    arrays = state.arrays()
    changed.load(arrays | {_TABLE: arrays[_TABLE][rows]}, strict=True)
    replace_state(model, changed)


def _grown(column: Categories, survey: Survey, leaf: int) -> Categories:
    """A word needs two rows of this fit, so that the same data again changes nothing."""
    counts, gaps = word_counts(survey, leaf)
    fresh = sorted(counts.keys() - {*column.words, *GAP_WORDS})
    words = [word for word in fresh if counts[word] > 1][: max(0, MOST_WORDS - len(column.words))]
    rare = sorted({*column.rare, *fresh} - set(words))[:MOST_WORDS]
    return replace(
        column, words=(*column.words, *words), rare=tuple(rare), gaps=column.gaps or gaps
    )


def _old_rows(old: Encoding, new: Encoding) -> list[int]:
    """The row of the old table that each row of the new one starts as."""
    rows = list(range(len(old.categories)))
    columns = zip(old.categories, new.categories, old.starts, strict=False)
    for i, (before, after, start) in enumerate(columns):
        rows.append(start if before.gaps else i)
        rows += range(start + 1, start + 1 + len(before.words))
        rows += [i] * (len(after.words) - len(before.words))
    return rows
