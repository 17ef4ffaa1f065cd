"""Which columns to learn from and what to predict, judged from their profiles."""

import math
import reprlib
from collections.abc import Sequence
from dataclasses import dataclass, field

from sparkdl.graph import Shape
from sparkdl.spark.profile import Profile

FEW_VALUES = 20  # A label of no more whole numbers than this is a class.
MOST_CLASSES = 10_000
MOST_CATEGORIES = 100_000
MOST_SKIPPED = 1 / 3  # of the rows, for their missing values
LONGEST_SIDE = 64  # pixels, that larger images are shrunk to
FEWEST_WORDS = 3  # in a sentence, on average
FEW_TEXTS = 1000  # No more than this, if they recur, are categories however long they are.
FEW_COLUMNS = 3  # Beside more than this, sentences are taken for remarks.


@dataclass(frozen=True)
class Proposal:
    """It has an `image`, or `texts`, or else `categories` or `numbers` or both."""

    rows: int
    label: Profile
    classes: int  # 0 for a quantity
    image: Profile | None
    categories: list[Profile]
    numbers: list[Profile]
    left_out: dict[str, str]  # each column's reason
    texts: list[Profile] = field(default_factory=list)  # one column, or a pair

    @property
    def inputs(self) -> list[list[Profile]]:
        groups = self.texts, self.categories, self.numbers
        return [[self.image]] if self.image else [group for group in groups if group]

    @property
    def features(self) -> list[str]:
        return [each.name for group in self.inputs for each in group]

    @property
    def incomplete(self) -> list[Profile]:
        return [each for group in (*self.inputs, [self.label]) for each in group if each.missing]

    @property
    def shapes(self) -> list[Shape]:
        if self.image and self.image.kind == "image":
            channels, *sides = self.image.shape
            scale = min(1, LONGEST_SIDE / max(sides))
            return [(channels, *(max(1, round(side * scale)) for side in sides))]
        # A column on its own keeps its axes, and joined ones are flattened.
        return [
            group[0].shape
            if len(group) == 1 and group[0].shape
            else (sum(math.prod(each.shape) for each in group),)
            for group in self.inputs
        ]

    def findings(self) -> list[str]:
        """Lines for the user. Names are quoted, so none can end a line or a comment."""
        target = f"one of {self.classes:,} classes" if self.classes else "a quantity"
        lines = [f"{self.rows:,} rows. The label {self.label.name!r} is {target}."]
        groups = {"Images": [self.image] if self.image else []}
        groups |= {"Sentences": self.texts, "Categories": self.categories, "Numbers": self.numbers}
        lines += [
            f"{title}: {_listed([repr(each.name) for each in group])}"
            for title, group in groups.items()
            if group
        ]
        lines += [f"Left out {name!r}: {reason}" for name, reason in self.left_out.items()]
        if counts := [f"{each.missing:,} in {each.name!r}" for each in self.incomplete]:
            lines.append(f"Rows with a missing or unreadable value are skipped: {_listed(counts)}")
        return lines


def propose(rows: int, label: Profile, others: Sequence[Profile], task: str | None) -> Proposal:
    if rows == label.missing:
        raise ValueError(f"--label: expected rows with a value in {label.name!r}, got none")
    classes = _classes(label, rows, task)
    left_out = {each.name: reason for each in others if (reason := _objection(each, rows))}
    usable = [each for each in others if each.name not in left_out]
    usable.sort(key=lambda each: each.missing)
    while sum(each.missing for each in usable) > MOST_SKIPPED * rows:
        worst = usable.pop()
        left_out[worst.name] = f"{worst.missing:,} of its values are missing"
    usable = [each for each in others if each.name not in left_out]
    texts = _sentences(others, rows, needed=not usable)
    usable = [each for each in usable if each not in texts]
    if texts and len(usable) <= FEW_COLUMNS and not any(map(_is_image, usable)):
        longest = sorted(texts, key=lambda each: -each.words)[:2]
        reason = "the encoder takes the sentences alone; --exclude those to learn from the rest"
        left_out |= {each.name: reason for each in usable}
        left_out |= {each.name: "the encoder takes the two longest texts" for each in texts}
        texts = [each for each in texts if each in longest]
        for each in texts:
            del left_out[each.name]
        return Proposal(rows, label, classes, None, [], [], left_out, texts)
    reason = "it holds sentences; --exclude the other columns to learn from them"
    left_out |= {each.name: reason for each in texts}
    if not usable:
        reasons = "".join(f"\n  {name!r}: {why}" for name, why in list(left_out.items())[:8])
        raise ValueError(f"expected a column to learn from beside the label, got none{reasons}")
    if image := next(filter(_is_image, usable), None):
        reason = "the network takes the images alone"
        left_out |= {each.name: reason for each in usable if each is not image}
        return Proposal(rows, label, classes, image, [], [], left_out)
    categories = [each for each in usable if each.distinct is not None]
    numbers = [each for each in usable if each.distinct is None]
    return Proposal(rows, label, classes, None, categories, numbers, left_out)


def _classes(label: Profile, rows: int, task: str | None) -> int:
    title = f"--label: {reprlib.repr(label.name)}"
    if label.distinct is None or (label.kind == "text" and task == "regression"):
        expected = "numbers" if task == "regression" else "numbers or text"
        raise ValueError(f"{title}: expected {expected}, one to a row, got {label.type}")
    if label.distinct < 2:
        raise ValueError(f"{title}: expected values that differ, got the same in every row")
    few = label.whole and label.distinct <= min(FEW_VALUES, max(2, rows // 2))
    if task == "regression" or not (task or few or label.kind == "text"):
        return 0
    if label.distinct > MOST_CLASSES or _mostly_unique(label, rows):
        raise ValueError(
            f"{title}: expected at most {MOST_CLASSES:,} classes that recur, got "
            f"{label.distinct:,} values in {rows:,} rows; a quantity must be a plain number"
        )
    return label.distinct


def _objection(each: Profile, rows: int) -> str | None:
    if each.kind == "other":
        return f"it holds {each.type!r}"
    if each.distinct == 1:
        return "it has only one value"
    if _mostly_unique(each, rows):
        return "most rows have a value of their own"
    if (each.distinct or 0) > MOST_CATEGORIES:
        return f"it has more than {MOST_CATEGORIES:,} different values"
    return None


def _mostly_unique(each: Profile, rows: int) -> bool:
    return (each.distinct or 0) > max(2, (rows - each.missing) / 2)


def _sentences(others: Sequence[Profile], rows: int, needed: bool) -> list[Profile]:
    """Words with capitals may be names or addresses, so they count only if nothing else serves."""
    varied = [
        each
        for each in others
        if each.kind == "text" and each.missing <= MOST_SKIPPED * rows
        if _mostly_unique(each, rows) or (each.distinct or 0) > FEW_TEXTS
    ]
    prose = [each for each in varied if each.common_words >= FEWEST_WORDS]
    return prose or [each for each in varied if needed and each.words >= FEWEST_WORDS]


def _is_image(each: Profile) -> bool:
    return each.kind == "image" or (len(each.shape) == 3 and each.shape[0] in (1, 3, 4))


def _listed(items: Sequence[str], most: int = 8) -> str:
    return ", ".join(items[:most]) + f" and {len(items) - most:,} more" * (len(items) > most)
