"""A CSV file's batches of text as typed columns, and the first cell that is wrong."""

import reprlib
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sparkdl.data.notation import NO_TEXT, WHOLE, Notation, matching, truths
from sparkdl.files.csv_layout import Layout
from sparkdl.files.csv_rows import TextRows, file_name, text_batch, without_last_empty_rows
from sparkdl.files.csv_types import ColumnType, Tally, column_types
from sparkdl.files.errors import BadRow, ColumnError, SettingNeeded
from sparkdl.files.spec import SourceSpec

CELLS = " cells as written"  # no header's name starts with a space

Batches = Iterable[pa.RecordBatch]
# Applies a function to the batches of each part of the files, wherever they are.
Scan = Callable[[Callable[[Batches], Any]], Iterable[Any]]

_UNDECODABLE = "\ufffd"
_TEXT = ColumnType("text")
_EXPECTED = {"number": "a number", "long": "an id's digits", "boolean": "true or false"}


@dataclass(frozen=True)
class CsvReading:
    """The wanted columns get their `types`, and the others stay text."""

    layout: Layout
    notation: Notation
    types: dict[str, ColumnType]
    guessed_encoding: bool
    gaps: bool
    keep_cells: bool
    keep_empty: bool

    @classmethod
    def of(
        cls, source: SourceSpec, layout: Layout, first_rows: Sequence[list[str]], scan: Scan
    ) -> "CsvReading":
        """Settles the types, and refuses a wrong cell while its text is still known."""
        notation = Notation(source.all_rows, source.csv.missing)
        tally = partial(_tallies, layout, notation, source.gaps and source.all_rows)
        parts = scan(tally) if source.all_rows else [tally([text_batch(layout, first_rows, "")])]
        tallies = dict.fromkeys(layout.wanted.names, Tally())
        for part in parts:
            tallies = {name: each + part[name] for name, each in tallies.items()}
        with located(source.location):
            types = column_types(tallies, layout, source)
        guessed = source.csv.encoding is None
        empty = source.keep_cells and (source.gaps or source.sentences)  # which can be scored
        reading = cls(layout, notation, types, guessed, source.gaps, source.keep_cells, empty)
        for fault in () if source.skip_invalid else filter(None, scan(reading.first_fault)):
            raise BadRow(fault)
        return reading

    @property
    def schema(self) -> pa.Schema:
        fields = [(name, self.types.get(name, _TEXT).arrow) for name in self.layout.names]
        cells = pa.struct([(f"c{i}", pa.string()) for i in range(len(fields))])
        return pa.schema(fields + [(CELLS, cells)] * self.keep_cells)

    def typed(self, batches: Batches) -> Iterator[pa.RecordBatch]:
        schema = self.schema
        for batch in without_last_empty_rows(batches) if self.keep_empty else batches:
            rows = TextRows.of(self.layout, batch, self.keep_empty)
            fitting = rows.fitting
            arrays = [
                pc.if_else(fitting, self._values(name, text), None)
                if name in self.types
                else _unless_empty(text)
                for name, text in rows.named
            ]
            if self.keep_cells:
                cells = [_unless_empty(text) for _, text in rows.named]
                arrays.append(pa.StructArray.from_arrays(cells, fields=list(schema.types[-1])))
            yield pa.RecordBatch.from_arrays(arrays, schema=schema)

    def first_fault(self, batches: Batches) -> str | None:
        delimiter = self.layout.delimiter
        for batch in batches:
            rows = TextRows.of(self.layout, batch)
            for row, fault in self._faults(rows):
                shown = delimiter.join(text[row].as_py() for text in rows.cells).rstrip(delimiter)
                return f"{file_name(rows.files[row])}: {fault}\nThe row starts {shown[:120]!r}."
        return None

    def _values(self, name: str, text: pa.Array) -> pa.Array:
        column = self.types[name]
        if column.kind == "number":
            return self.notation.numbers(text, column.marks)
        if column.kind == "boolean":
            return truths(text)
        if column.kind == "sentences":  # Text from the web has such marks of its own.
            lost = pc.and_(pc.match_substring(text, _UNDECODABLE), self.guessed_encoding)
        elif column.kind == "long":
            lost = pc.or_(self.notation.is_missing(text), pc.invert(matching(text, WHOLE)))
        else:
            lost = pc.or_(self.notation.is_missing(text), pc.match_substring(text, _UNDECODABLE))
        if name in self.layout.wanted.labels and self.notation.lenient:
            text = _composed(text)
        return pc.if_else(lost, NO_TEXT, text).cast(column.arrow)

    def _faults(self, rows: TextRows) -> Iterator[tuple[int, str]]:
        """The first faulty row of each column, and what is wrong with it."""
        if (row := pc.index(rows.fitting, False).as_py()) >= 0:
            expected = f"{len(self.layout.header)} cells, as in the header"
            remedy = f"quote each cell that holds a {self.layout.delimiter!r}"
            yield row, f"expected {expected}, got more; {remedy}"
        labelled = _labelled(self.layout, self.notation, rows)
        for name, text in rows.named:
            if name not in self.types:
                continue
            kind, wrong = self.types[name].kind, self._values(name, text).is_null()
            if self.gaps and wrong.true_count:
                is_gap = self.notation.is_missing if kind == "text" else self.notation.is_no_number
                wrong = pc.and_(pc.and_not(wrong, is_gap(text)), labelled)
            if (row := pc.index(wrong, True).as_py()) >= 0:
                yield row, f"column {name!r}: {self._problem(kind, text[row].as_py())}"

    def _problem(self, kind: str, cell: str) -> str:
        expected = _EXPECTED.get(kind, "some text")
        problem = f"expected {expected}, got {reprlib.repr(cell) if cell else 'an empty cell'}"
        if _UNDECODABLE in cell:
            encoding = self.layout.encoding
            return f"{problem}; the file is not all {encoding}, so set data.csv.encoding"
        for mark in ".," if kind == "number" else "":
            if self.notation.numbers(pa.array([cell]), mark).null_count == 0:
                return f'{problem}; if the decimal mark is "{mark}", say so in data.csv.decimal'
        return problem + "; if that stands for a gap, list it in data.csv.missing" * self.gaps


@contextmanager
def located(location: str) -> Iterator[None]:
    """Has an error say which source it is about."""
    try:
        yield
    except ColumnError as error:
        raise ColumnError(error.key, error.reason, location) from None
    except SettingNeeded as error:
        raise SettingNeeded(f"{location}: {error.reason}", error.setting) from None
    except ValueError as error:
        raise ValueError(f"{location}: {error}") from None


def _composed(text: pa.Array) -> pa.Array:
    """With each accent and its letter as one character, as most systems store them."""
    encoded = text.dictionary_encode()
    words = [unicodedata.normalize("NFC", word) for word in encoded.dictionary.to_pylist()]
    return pa.array(words, text.type).take(encoded.indices)


def _unless_empty(text: pa.Array) -> pa.Array:
    return pc.if_else(pc.equal(text, ""), NO_TEXT, text)


def _labelled(layout: Layout, notation: Notation, rows: TextRows) -> pa.Array:
    """A row without a label is not trained on. It may be a footnote, or hold the units."""
    labels = (text for name, text in rows.named if name in layout.wanted.labels)
    return reduce(pc.and_not, map(notation.is_missing, labels), rows.fitting)


def _tallies(layout: Layout, notation: Notation, gaps: bool, batches: Batches) -> dict[str, Tally]:
    tallies = dict.fromkeys(layout.wanted.names, Tally())
    for batch in batches:
        rows = TextRows.of(layout, batch)
        counted = _labelled(layout, notation, rows) if gaps else rows.fitting
        for name, text in rows.named:
            if name in tallies:
                label = name in layout.wanted.labels
                tallies[name] += Tally.of(text.filter(counted), notation, label)
    return tallies
