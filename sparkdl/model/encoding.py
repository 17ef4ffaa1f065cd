"""What a model knows of a table: how its columns become an input, and what its outputs mean."""

from dataclasses import dataclass, field
from typing import Literal

Path = tuple[str, ...]  # a column's name, and then those of the members of its structs

# A target's task, as the `problem_type` of transformers.
PROBLEM_TYPES = {
    "classes": "single_label_classification",
    "binary": "multi_label_classification",
    "regression": "regression",
}


@dataclass(frozen=True)
class Scale:
    """Makes two values of number `place` of a column: its distance from `centre` in units of
    `spread`, and its rank, which goes from 0 to 1 in equal steps along the rising `knots`."""

    place: int
    centre: float
    spread: float
    knots: tuple[float, ...]
    gaps: bool  # whether training had any

    def __post_init__(self) -> None:
        if self.place < 0 or not self.spread > 0 or not self.knots:
            raise ValueError("expected a scale with a place, a spread above 0 and knots")


@dataclass(frozen=True)
class Numbers:
    """A column of numbers, times or lists. The parts that never vary have no scale.

    zone: the one whose clock tells a time's hour and day.
    day_first: whether text such as 1/2/2024 is in February.
    length: of every list in training, if they were all alike.
    tags: the words that have a place in a list of text, where they are 0 or 1.
    decimal: the mark in text such as 1,234, which could have either.
    """

    path: Path
    kind: Literal["number", "time", "list", "tags"]
    scales: tuple[Scale, ...]
    zone: str | None = None
    day_first: bool = False
    length: int | None = None
    tags: tuple[str, ...] = ()
    decimal: Literal[".", ","] = field(default=".", metadata={"omit_default": True})

    @property
    def name(self) -> str:
        return ".".join(self.path)

    @property
    def gaps(self) -> bool:
        return any(scale.gaps for scale in self.scales)


@dataclass(frozen=True)
class Categories:
    """A column of categories. Each of `words` has a row of the embedding table, and so has a gap if
    training had `gaps`. The `rare` words were seen once, and share the row of unseen ones."""

    path: Path
    words: tuple[str, ...]
    rare: tuple[str, ...]
    gaps: bool
    text: bool  # or else numbers

    @property
    def name(self) -> str:
        return ".".join(self.path)


@dataclass(frozen=True)
class Encoding:
    """Makes one input of many columns, which it finds by name.

    A row of it has each scale's distance (NaN for a gap), each scale's rank, and each category's
    row in one embedding table. With `draws`, it ends in a number from 0 to 1 that follows from the
    row's place in its shard, and that decides which member of an ensemble holds the row out.

    The table begins with the row of each column's unseen words. Then come, for each column, the
    row of its gaps and those of its words.
    """

    numbers: tuple[Numbers, ...]
    categories: tuple[Categories, ...]
    draws: bool = False

    @property
    def columns(self) -> tuple[Numbers | Categories, ...]:
        return (*self.numbers, *self.categories)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(each.path[0] for each in self.columns))

    @property
    def text_columns(self) -> list[str]:
        """Those whose values count as they are spelt, so that 01 is not 1."""
        return [each.path[0] for each in self.categories if each.text and not each.path[1:]]

    @property
    def scales(self) -> list[Scale]:
        return [scale for each in self.numbers for scale in each.scales]

    @property
    def parts(self) -> int:
        return len(self.scales) + len(self.categories)

    @property
    def width(self) -> int:
        return len(self.scales) + self.parts + self.draws

    @property
    def starts(self) -> list[int]:
        """The table's row for each column's gaps, and last the number of its rows."""
        starts = [len(self.categories)]
        for each in self.categories:
            starts.append(starts[-1] + 1 + len(each.words))
        return starts

    def places(self) -> dict[str, list[int]]:
        """Where each column's values are in a row of the input."""
        scaled = [each.path[0] for each in self.numbers for _ in each.scales]
        found: dict[str, list[int]] = {name: [] for name in self.names}
        for i, name in enumerate([*scaled, *scaled, *(x.path[0] for x in self.categories)]):
            found[name].append(i)
        return found


@dataclass(frozen=True)
class Target:
    """The label columns of a fit, and what the model's one output says of them.

    task: as a loss's.
    dtype: Arrow's name for the type of a predicted class.
    classes: each column's, if the labels are looked up and not read as numbers.
    one_hot: a row marks its class with a 1 among zeros.
    tags: the word of each output, if the label is a list of text.
    decimal: the mark of quantities that came as text.
    """

    names: tuple[str, ...]
    task: Literal["classes", "binary", "regression"]
    dtype: str
    classes: tuple[tuple[str, ...], ...] = ()
    one_hot: bool = False
    tags: tuple[str, ...] = ()
    decimal: Literal[".", ","] | None = None

    @property
    def loss(self) -> str:
        return {"classes": "cross_entropy", "binary": "bce_with_logits"}.get(self.task, "mse")
