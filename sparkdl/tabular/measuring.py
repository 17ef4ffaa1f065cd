"""From one pass over a table to the encoding of its features, and to what its labels are."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from sparkdl.data import DataError, Field, check_schema, kinds, parts
from sparkdl.data.schema import column_type
from sparkdl.data.survey import MOST_WORDS, Extent, Leaf, Survey
from sparkdl.data.times import time_parts, written_day_first
from sparkdl.graph import Array
from sparkdl.model.encoding import Categories, Encoding, Numbers, Scale, Target
from sparkdl.tabular.targets import Output, label_leaves, target_of
from sparkdl.training.inputs.source import Source

KNOTS = 65
MOST_TAGS = 128

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|key|uuid|zip|zipcode|postcode))$|[a-z]I[dD]$")
_INDEX_NAME = re.compile(r"__index_level_\d+__|Unnamed: 0")
_FEWEST_COUNTED = 50  # rows, for whole numbers that never repeat to be more than chance
_RECURRING = 0.1  # the share of its rows whose values must recur, or a column is an id

_IS_ID = "its values hardly ever recur, as with an id or free text"
_IS_VAST = f"it has over {MOST_WORDS:,} values, and few of them are common"
_IS_CONSTANT = "it is the same in every row"


@dataclass(frozen=True)
class Measured:
    """`rows` have a label and a weight above 0. `left_out` gives each unused column's reason."""

    encoding: Encoding
    rows: int
    unlabelled: int
    left_out: dict[str, str]
    target: Target | None
    output: Output | None


def measure(
    source: Source,
    features: Sequence[str],
    *,
    labels: Sequence[str] = (),
    task: str | None = None,
    weight: str | None = None,
    missing: Sequence[str] | None = None,
    keep_ids: bool = False,
    log: Callable[[str], None] = lambda line: None,
) -> Measured:
    """Of the training rows. With `keep_ids`, a word that occurs once has a row of its own.
    `missing` replaces the usual texts that stand for no label."""
    schema = source.schemas[0]
    check_schema(schema, [Field((weight,), (), "float64", "weight")] if weight else [])
    leaves, left_out = _feature_leaves(schema, features)
    first_label = len(leaves)
    survey = source.survey(Survey([*leaves, *label_leaves(schema, labels, missing)], weight))
    if not survey.rows:
        raise DataError(_why_empty(survey, labels, weight))

    found: list[Numbers | Categories] = []
    for i, leaf in enumerate(leaves):
        uses = _LeafReading(survey, i, keep_ids).uses()
        if isinstance(uses, str):
            left_out[leaf.name] = uses
        else:
            found += uses
    found.sort(key=lambda each: each.path)  # so that the order of the columns does not matter
    encoding = Encoding(
        tuple(each for each in found if isinstance(each, Numbers)),
        tuple(each for each in found if isinstance(each, Categories)),
    )
    if encoding.parts > parts.MOST_PARTS:
        raise DataError(
            f"expected features of at most {parts.MOST_PARTS:,} values in a row, got "
            f"{encoding.parts:,}; exclude some columns"
        )
    for name, reason in left_out.items():
        log(f"column {name!r} is left out: {reason}")
    if task is None and all(pa.types.is_dictionary(schema.field(x).type) for x in labels):
        task = "classification"  # of a pandas categorical, however many numbers it has
    target, output = target_of(survey, first_label, task) if labels else (None, None)
    return Measured(encoding, survey.rows, survey.incomplete, left_out, target, output)


def _feature_leaves(schema: pa.Schema, names: Sequence[str]) -> tuple[list[Leaf], dict[str, str]]:
    indexes = (schema.pandas_metadata or {}).get("index_columns", ())
    leaves, left_out = [], {}
    for name in sorted(set(names)):
        column_type(schema, name)
        if name in indexes or _INDEX_NAME.fullmatch(name):
            left_out[name] = "it is a pandas index"
            continue
        for path, kind in parts.members((name,), schema.field(name).type):
            if (found := parts.kind_of(kind)) is None:
                left_out[".".join(path)] = f"its type, {kind}, has no numbers or categories"
                continue
            coded = pa.types.is_dictionary(kind) or _ID_NAME.search(path[-1])
            counted = found in ("text", "tags") or (
                coded and kinds.is_number(kinds.plain_type(kind))
            )
            leaves.append(Leaf(path, found, MOST_WORDS if counted else 0))
    return leaves, left_out


def _why_empty(survey: Survey, labels: Sequence[str], weight: str | None) -> str:
    if survey.incomplete:
        return f"label: expected a value in {', '.join(map(repr, labels))}, but no row has one"
    return "the training data is empty" + f", or every weight in {weight!r} is 0" * bool(weight)


def word_counts(survey: Survey, leaf: int) -> tuple[Counter[str], bool]:
    """Also whether there are gaps. Where there are too many words, these are the sample's."""
    counts = Counter(survey.counts.get(leaf, ()))
    if leaf not in survey.counts:
        sampled = parts.words(survey.sampled(leaf)).to_pylist()
        for word, repeats in zip(sampled, survey.repeats.tolist(), strict=True):
            counts[word] += repeats
    words = Counter({word: n for word, n in counts.items() if word is not None})
    return parts.with_truths_joined(words), None in counts


class _LeafReading:
    """Decides what one leaf of a survey is."""

    def __init__(self, survey: Survey, i: int, keep_ids: bool) -> None:
        self._survey, self._i, self._keep_ids = survey, i, keep_ids
        self._leaf, self._sample = survey.leaves[i], survey.sampled(i)

    def uses(self) -> Sequence[Numbers | Categories] | str:
        """Or the reason to leave it out."""
        leaf, survey = self._leaf, self._survey
        if leaf.kind == "text":
            return self._text()
        if leaf.kind == "tags":
            return self._tags()
        extent = survey.extent(self._i)
        if leaf.kind == "number":
            values = parts.numbers(self._sample)
            if leaf.most_words and _are_whole(values):
                return self._categories()
            return self._number(values, extent)
        matrix, _ = leaf.matrix(self._sample)
        if leaf.kind == "time":
            return self._numbers(
                "time", matrix, extent, zone=getattr(self._sample.type, "tz", None)
            )
        lengths = survey.lengths.get(self._i, set())
        length = int(min(lengths)) if len(lengths) == 1 else None
        return self._numbers("list", matrix, extent, length=length)

    def _text(self) -> Sequence[Numbers | Categories] | str:
        """Text that spells whole numbers may be a quantity or a code, so it is taken as both."""
        counts, _ = word_counts(self._survey, self._i)
        words = parts.without_gaps(pa.array(sorted(counts), pa.large_string())).to_pylist()
        if (day_first := written_day_first(words)) is not None:
            matrix = time_parts(self._sample, None, day_first)
            return self._numbers("time", matrix, None, day_first=day_first)
        if len(words) < 3 or _ID_NAME.search(self._leaf.path[-1]) or not parts.are_numbers(words):
            return self._categories()
        decimal = parts.decimal_mark(words, f"column {self._leaf.name!r}")
        values = parts.numbers(self._sample, decimal)
        number = self._number(values, None, decimal)
        if isinstance(number, str) or not _are_whole(values):
            return number
        categories = self._categories()
        return number if isinstance(categories, str) else [*number, *categories]

    def _tags(self) -> list[Numbers] | str:
        counts = self._survey.counts.get(self._i)
        counts = counts or Counter(parts.tags(self._sample)[0].to_pylist())
        ranked = sorted((-n, word) for word, n in counts.items() if word is not None and n > 1)
        if not (tags := tuple(word for _, word in ranked[:MOST_TAGS])):
            return _IS_ID
        return self._numbers("tags", parts.tagged(self._sample, tags), None, tags=tags)

    def _categories(self) -> list[Categories] | str:
        counts, gaps = word_counts(self._survey, self._i)
        if len(counts) + gaps < 2:
            return _IS_CONSTANT
        words = sorted(word for word, count in counts.items() if count > 1 or self._keep_ids)
        if sum(counts[word] for word in words) < _RECURRING * counts.total():
            return _IS_ID if self._i in self._survey.counts else _IS_VAST
        rare, text = sorted(counts.keys() - set(words)), self._leaf.kind == "text"
        return [Categories(self._leaf.path, tuple(words), tuple(rare), gaps, text)]

    def _number(
        self, values: Array, extent: Extent | None, decimal: str = "."
    ) -> list[Numbers] | str:
        """Whole numbers that never repeat, though they lie close together, number the rows. Those
        that span less than the rows must repeat, even if a sample shows none that does."""
        rows = self._survey.rows
        whole = rows >= _FEWEST_COUNTED and _are_whole(values)
        close = whole and 0.9 * rows <= np.ptp(values) < 4 * rows
        distinct = close and len(np.unique(values)) == self._survey.repeats.sum()
        if distinct and not self._keep_ids:
            return "it numbers the rows, as an id does"
        return self._numbers("number", values[None], extent, decimal=decimal)

    def _numbers(
        self, kind: Any, matrix: Array, extent: Extent | None, **details: Any
    ) -> list[Numbers] | str:
        """Without an `extent`, the sample stands for all rows."""
        rows = self._survey.rows if extent else matrix.shape[1]
        extent = extent or Extent.of(matrix)
        gaps = extent.present < rows
        if kind == "time":  # whose first part tells of the gaps
            gaps = gaps & (np.arange(len(gaps)) == 0)
        scales = []
        for place in np.flatnonzero((extent.low < extent.high) | (gaps & (extent.present > 0))):
            values = matrix[place] if place < len(matrix) else np.full(matrix.shape[1], np.nan)
            ends = extent.low[place], extent.high[place]
            found = _scale(values, self._survey.repeats, ends)
            scales.append(Scale(int(place), *found, bool(extent.present[place] < rows)))
        if not scales:
            return _IS_CONSTANT
        return [Numbers(self._leaf.path, kind, tuple(scales), **details)]


def _are_whole(values: Array) -> bool:
    known = values[~np.isnan(values)]
    return bool(np.isfinite(known).all() and (known == np.rint(known)).all())


def _scale(
    values: Array, repeats: Array, ends: tuple[float, float]
) -> tuple[float, float, tuple[float, ...]]:
    """The median, the distance between the quartiles, and knots at evenly spaced quantiles."""
    finite = np.isfinite(values)
    distinct, which = np.unique(values[finite], return_inverse=True)
    bounds = np.array(ends if ends[0] <= ends[1] else (0.0, 0.0))
    if not len(distinct):
        quantiles = bounds[:1].repeat(KNOTS)
    else:
        below = np.bincount(which, repeats[finite]).cumsum()
        quantiles = distinct[np.searchsorted(below, np.linspace(0, below[-1], KNOTS))]
    knots = np.union1d(distinct if len(distinct) <= KNOTS else quantiles, bounds)
    # Where most rows have one value, ever more of the tails is taken in. Halves cannot overflow.
    halves = [quantiles[-1 - i] / 2 - quantiles[i] / 2 for i in (KNOTS // 4, KNOTS // 16, 1)]
    half = next(filter(None, [*halves, bounds[1] / 2 - bounds[0] / 2, 0.5]))
    return float(quantiles[KNOTS // 2]), 2 * min(float(half), 1e307), tuple(knots.tolist())
