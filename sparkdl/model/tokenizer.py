"""Texts to a model's input, by Hugging Face's `tokenizers`.

A text model reads int64 rows of `max_length`. A value is 0 for padding, which ends a row, and
otherwise `1 + token_id + SEGMENT * token_type`. Special tokens are included.
"""

import array
import functools
import itertools
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sparkdl import _checks
from sparkdl.graph import Array

SEGMENT = 2**20

_UNSETTLED = 128  # tokens before a break, which the characters after it may change


class Tokens(NamedTuple):
    """Row r has the next `counts[r]` of `values`, and lost some more if `cut[r]`."""

    values: Array
    counts: Array
    cut: Array


@dataclass(frozen=True)
class Tokenizer:
    """`json` is the text of a tokenizer.json, whose own padding and truncation are not used.
    A text that is too long loses its end, or with `keeps_end` its start."""

    json: str = field(repr=False)
    max_length: int
    keeps_end: bool = field(default=False, metadata={"omit_default": True})

    def __post_init__(self) -> None:
        _checks.integer("max_length", self.max_length)

    def encode(self, texts: Sequence[str], seconds: Sequence[str] | None = None) -> Tokens:
        """One row at a time. The library's calls for a batch start a thread for each core of the
        machine, whatever a task was given, and those do not survive a fork."""
        parsed = _parsed(self.json)
        special = parsed.num_special_tokens_to_add(seconds is not None)
        _checks.integer("max_length", self.max_length, special + 1 + (seconds is not None))
        ids, types, counts, cut = array.array("i"), array.array("i"), [], []
        way = -1 if self.keeps_end else 1
        for row in zip(texts) if seconds is None else zip(texts, seconds, strict=True):
            whole = (
                parsed.encode(*row) if self.keeps_end else _far_enough(parsed, row, self.max_length)
            )
            own, kinds = whole.ids, whole.type_ids
            cut.append(len(own) > self.max_length)
            if cut[-1]:
                kept = _kept(whole.sequence_ids[::way], self.max_length - special)[::way]
                own, kinds = (list(itertools.compress(each, kept)) for each in (own, kinds))
            ids.extend(own)
            types.extend(kinds)
            counts.append(len(own))
        values = 1 + np.array(ids, np.int32) + SEGMENT * np.array(types, np.int32)
        return Tokens(values, np.array(counts, np.int64), np.array(cut, bool))

    def padded(self, *columns: object) -> Array:
        """The input for a caller's texts, or for two columns of pairs. A string is one row."""
        lists = [_strings(i, column) for i, column in enumerate(columns)]
        if len({len(each) for each in lists}) > 1:
            found = " and ".join(str(len(each)) for each in lists)
            raise ValueError(f"expected as many first texts as second ones, got {found}")
        tokens = self.encode(*lists)
        if tokens.cut.any():
            warnings.warn(self.cut_message(int(tokens.cut.sum()), len(lists[0])), stacklevel=4)
        rows = np.zeros((len(tokens.counts), self.max_length), np.int64)
        rows[np.arange(self.max_length) < tokens.counts[:, None]] = tokens.values
        return rows[0] if all(isinstance(each, str) for each in columns) else rows

    def cut_message(self, cut: int, rows: int) -> str:
        return (
            f"the text of {cut:,} of {rows:,} rows is longer than max_length "
            f"({self.max_length} tokens), and was cut"
        )


def is_text(given: object) -> bool:
    """Whether a caller's input is meant as strings, and not as ids."""
    if isinstance(given, list | tuple):
        return not given or any(isinstance(each, str) for each in given) or given[0] is None
    return isinstance(given, str) or given is None or np.asarray(given).dtype.kind in "OUT"


def _strings(index: int, given: object) -> list[str]:
    texts = np.atleast_1d(np.asarray(given, dtype=object)).tolist()
    for row, text in enumerate(texts):
        if not isinstance(text, str):
            _checks.refuse(f"input {index}, row {row}", "a string", text)
        try:
            text.encode()
        except UnicodeError as error:
            raise ValueError(f"input {index}, row {row}: expected valid text: {error}") from None
    return list(texts)


@functools.lru_cache(maxsize=4)
def _parsed(json: str) -> Any:
    import tokenizers

    try:
        parsed = tokenizers.Tokenizer.from_str(json)
    except Exception as error:  # the library raises nothing narrower
        raise ValueError(f"the model's tokenizer cannot be read: {error}") from None
    _checks.integer(
        "the tokenizer's number of tokens", parsed.get_vocab_size(), maximum=SEGMENT - 1
    )
    parsed.no_padding()
    parsed.no_truncation()
    return parsed


def _far_enough(parsed: Any, row: Sequence[str], max_length: int) -> Any:
    """The row's tokens. Of a long document it reads only the start, which may be all that is kept.
    The shorter text of a pair is read whole, since which one that is decides how they are cut."""
    characters = 8 * (max_length + _UNSETTLED)
    while broken := [i for i, text in enumerate(row) if len(text) > characters]:
        if len(broken) == 1:
            start = parsed.encode(*(text[:characters] for text in row))
            own, other = map(start.sequence_ids.count, (broken[0], 1 - broken[0]))
            if own > max(max_length, other) + _UNSETTLED:
                return start
        characters *= 4
    return parsed.encode(*row)


def _kept(owners: list[int | None], room: int) -> list[bool]:
    """The tokens that the library's `longest_first` keeps. It also makes every pairing of the
    pieces that it cuts off, which takes the square of the length. Special tokens have no owner."""
    lengths = [owners.count(0), owners.count(1)]
    shorter = int(lengths[0] > lengths[1])
    left = [room - min(lengths[shorter], room // 2)] * 2
    left[shorter] = room - left[shorter]
    kept = []
    for owner in owners:
        kept.append(owner is None or left[owner] > 0)
        if owner is not None:
            left[owner] -= 1
    return kept
