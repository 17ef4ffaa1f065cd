"""What a batch needs from a table, as plain values that travel to the workers."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparkdl import _checks
from sparkdl.data.encoder import Encoder
from sparkdl.data.vocabulary import Lookup
from sparkdl.model.encoding import Encoding, Target
from sparkdl.model.tokenizer import Tokenizer

LARGEST_ROW = 2**26  # values in one row of one field
LARGEST_SHIFT = 256

_NOUNS = {"input": "features", "label": "labels", "weight": "weights"}


@dataclass(frozen=True)
class Augment:
    """Random changes to training images, drawn again each epoch from the fit's seed.

    `flip` mirrors half of the images left to right. `pad` adds that many zeros on every side and
    crops back to the size at a random place. An input and its label get the same draw.
    """

    flip: bool = False
    pad: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "flip", _checks.flag("flip", self.flip))
        object.__setattr__(self, "pad", _checks.integer("pad", self.pad, 0, LARGEST_SHIFT))


@dataclass(frozen=True)
class Field:
    """One tensor of every batch, of shape (rows, *shape).

    columns: several are flattened and joined, in order.
    dtype: "float32", "float64" or "int64". Integers never pass through a float.
    role: "input", "label" or "weight". Weights may not be negative.
    limits: int64 values lie in [0, limit), with one limit for all elements or one for each.
    ignore: a value that is allowed outside the limits.
    vocabularies: a position in `columns` to its values. A label's value i is class i. An input's
        value i is id i + 1, and id 0 stands for every other value.
    pad: fills a lone list column up to shape[0].
    lengths: the tensor is the length of the list column instead of its values.
    fraction: the values lie in [0, 1].
    centre: a place in the flattened row to what is taken from its value before that is narrowed.
    channels_last: the shape is an image's (H, W, C).
    omits_zeros: a row that has 0 here is left out, whatever else it holds. This is for weights.
    hashed: the places in the flattened row that take any integer, or text as a hash of it.
    tokenizer: makes the values from a column of strings, or from two that are a pair.
    encoding: makes the values from a table's columns, one for each of its names.
    one_hot: the columns mark one of `limits[0]` classes with a 1 among zeros.
    target: says how a table's labels are read where they are text.
    """

    columns: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: str
    role: str = "input"
    limits: tuple[int, ...] = ()
    ignore: int | None = None
    vocabularies: Mapping[int, tuple[str, ...]] = field(default_factory=dict, hash=False)
    pad: int | float | None = None
    lengths: bool = False
    augment: Augment | None = None
    fraction: bool = False
    centre: Mapping[int, float] = field(default_factory=dict, hash=False)
    omits_zeros: bool = False
    channels_last: bool = False
    hashed: frozenset[int] = frozenset()
    tokenizer: Tokenizer | None = None
    encoding: Encoding | None = field(default=None, hash=False, repr=False)
    one_hot: bool = False
    target: Target | None = field(default=None, hash=False, repr=False)
    # One for each vocabulary. They outlast the reading of a batch, and end with the field.
    lookups: Mapping[int, Lookup] = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        _checks.choice("dtype", self.dtype, ("float32", "float64", "int64"))
        _checks.choice("role", self.role, _NOUNS)
        if not self.columns:
            _checks.refuse(self.noun, "at least one column", self.columns)
        if not 0 < self.size <= LARGEST_ROW:
            _checks.refuse(self.title, f"a shape of 1 to {LARGEST_ROW:,} values", self.shape)
        if len(self.limits) not in (0, 1, self.size):
            _checks.refuse(self.title, f"one limit or {self.size} of them", self.limits)
        if self.augment is not None and len(self.shape) not in (2, 3):
            _checks.refuse("augment", "images of shape (C, H, W) or (H, W)", self.shape)
        shared = {id(words): Lookup(words) for words in self.vocabularies.values()}
        lookups = {position: shared[id(words)] for position, words in self.vocabularies.items()}
        object.__setattr__(self, "lookups", lookups)

    @cached_property
    def encoder(self) -> Encoder | None:
        return Encoder(self.encoding, self.columns) if self.encoding else None

    @property
    def marks(self) -> "Field":
        """The zeros and ones of a field that is `one_hot`."""
        return replace(self, shape=self.limits, dtype="float32", limits=(), one_hot=False)

    def centre_row(self) -> NDArray[Any]:
        row = np.zeros(self.size)
        row[list(self.centre)] = list(self.centre.values())
        return row

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def image(self) -> tuple[int, ...]:
        """The shape as (C, H, W)."""
        return (self.shape[2], *self.shape[:2]) if self.channels_last else (1, *self.shape)[-3:]

    def channels_first(self, batch: NDArray[Any]) -> NDArray[Any]:
        """A view of a batch of images as (N, C, H, W)."""
        return np.moveaxis(batch, 3, 1) if self.channels_last else batch.reshape(-1, *self.image)

    @property
    def padded(self) -> bool:
        return self.pad is not None and len(self.columns) == 1 and bool(self.shape)

    @property
    def noun(self) -> str:
        return _NOUNS[self.role]

    @property
    def title(self) -> str:
        """How a message about all of the columns begins."""
        if len(self.columns) == 1:
            return f"column {self.columns[0]!r}"
        more = f" and {len(self.columns) - 8} more" if len(self.columns) > 8 else ""
        return f"columns {', '.join(map(repr, self.columns[:8]))}{more}"
