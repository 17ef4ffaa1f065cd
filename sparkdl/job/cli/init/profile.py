"""What each column of a source holds, as far as that decides the kind of network."""

import math
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkdl.data import DataError, kinds
from sparkdl.data.vocabulary import warn_of_lookalikes
from sparkdl.graph import Shape
from sparkdl.job.rows import SourceFrame
from sparkdl.tabular.targets import MOST_CLASSES
from sparkdl.training.inputs.source import Source

Kind = Literal["number", "text", "array", "image", "other"]

SAMPLE = 2000  # rows

# In scripts that have no spaces, a word is taken to be two characters.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{2}"
_WORD, _COMMON_WORD = (rf"{_UNSPACED}|\s{first}" for first in (r"\p{L}", r"[\p{Ll}\p{Lo}]"))
_CHARACTERS_COUNTED = 1000


@dataclass(frozen=True)
class Profile:
    """The label's `distinct` and `whole` are of all rows, and the other figures of a sample.
    `words` is the mean count in the start of a text, and `common_words` of those that have no
    capital, as a name has."""

    name: str
    kind: Kind
    type: str
    missing: int = 0
    distinct: int | None = None
    shape: Shape = ()
    whole: bool = False
    mean: float = 0.0
    deviation: float = 0.0
    words: float = 0.0
    common_words: float = 0.0


def profiles(rows: SourceFrame) -> tuple[Profile, list[Profile]]:
    """Of the label, and of the features."""
    names = rows.columns.names
    with closing(rows.source()) as source:
        source.select(names)
        types = {name: source.schemas[0].field(name).type for name in names}
        found = [Profile(name, _kind(kind), str(kind)) for name, kind in types.items()]
        *others, label = found
        sampled = [x.name for x in found if x.kind == "text" or (x is label and x.kind == "number")]
        sample = source.sample(sampled, SAMPLE) if sampled else None
        others = [_feature(each, source, sample) for each in others]
    return (_label(label, rows, sample) if label.name in sampled else label), others


def label_values(rows: SourceFrame) -> set[str]:
    """As text. It stops once they are too many for classes."""
    with closing(rows.source()) as source:
        source.select(rows.columns.labels)
        return set(source.distinct(rows.columns.labels[0], MOST_CLASSES + 1, None))


def _kind(kind: pa.DataType) -> Kind:
    axes, leaf = kinds.layout(kind)
    if kinds.is_image(kind):
        return "image"
    if kinds.is_vector(kind) or (axes and kinds.is_number(leaf)):
        return "array"
    return "text" if kinds.is_text(kind) else "number" if kinds.is_number(kind) else "other"


def _label(each: Profile, rows: SourceFrame, sample: pa.Table) -> Profile:
    values = label_values(rows)
    if each.kind == "text" or each.type == "bool":
        warn_of_lookalikes(values, f"column {each.name!r}")
        return replace(each, distinct=len(values), whole=True)
    numbers = [number for number in map(float, values) if math.isfinite(number)]
    each = replace(each, distinct=len(numbers), whole=all(map(float.is_integer, numbers)))
    sampled = np.asarray(sample[each.name].cast(pa.float64(), safe=False))
    if len(sampled := sampled[np.isfinite(sampled)]):
        each = replace(each, mean=float(sampled.mean()), deviation=float(sampled.std()) or 1.0)
    return each


def _feature(each: Profile, source: Source, sample: pa.Table) -> Profile:
    if each.kind in ("array", "image"):
        with suppress(DataError):  # bytes that are no images, or lists that are all empty
            return replace(each, shape=source.row_shape([each.name]))
        return replace(each, kind="other")
    if each.kind != "text":
        return each
    texts = sample[each.name].cast(pa.string()).combine_chunks()  # Each chunk compiles the pattern.
    starts = pc.utf8_slice_codeunits(texts.filter(pc.not_equal(texts, "")), 0, _CHARACTERS_COUNTED)
    spaced = pc.binary_join_element_wise("", starts, " ")
    words, common = (pc.mean(pc.count_substring_regex(spaced, x)) for x in (_WORD, _COMMON_WORD))
    return replace(
        each,
        missing=texts.null_count,
        distinct=len(pc.unique(texts.drop_null())),
        words=words.as_py() or 0.0,
        common_words=common.as_py() or 0.0,
    )
