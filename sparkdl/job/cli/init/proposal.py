"""Which columns to learn from and what to predict, judged from their profiles."""

import reprlib
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from sparkdl.graph import Shape
from sparkdl.job.cli.init.profile import SAMPLE, Profile
from sparkdl.model.encoding import Encoding
from sparkdl.tabular.measuring import Measured
from sparkdl.tabular.targets import FEW_VALUES, MOST_CLASSES

MOST_MISSING = 1 / 3  # of the rows, in a column of sentences
LONGEST_SIDE = 64  # pixels, that larger images are shrunk to
FEWEST_WORDS = 3  # in a sentence, on average
FEW_COLUMNS = 3  # Beside more than this, sentences are taken for remarks.

# From the names of some columns to their encoding, and the reasons of those that it leaves out.
Measure = Callable[[list[str]], tuple[Encoding, dict[str, str]]]


@dataclass(frozen=True)
class Proposal:
    """It has an `image`, or `texts`, or else the `encoding` of a table."""

    rows: int
    label: Profile
    classes: int  # 0 for a quantity
    features: list[str]
    left_out: dict[str, str]  # each column's reason
    image: Profile | None = None
    texts: list[Profile] = field(default_factory=list)  # one column, or a pair
    encoding: Encoding | None = None
    several: tuple[str, ...] = ()  # the label's columns, if a row has several labels

    @property
    def image_shape(self) -> Shape:
        assert self.image
        channels, *sides = self.image.shape
        scale = min(1, LONGEST_SIDE / max(sides)) if self.image.kind == "image" else 1
        return (channels, *(max(1, round(side * scale)) for side in sides))

    def findings(self) -> list[str]:
        """Lines for the user. Names are quoted, so none can end a line or a comment."""
        target = f"one of {self.classes:,} classes" if self.classes else "a quantity"
        lines = [f"{self.rows:,} rows. The label {self.label.name!r} is {target}."]
        if self.several:
            kind = "classes" if self.classes else "quantities"
            lines = [f"{self.rows:,} rows. Each has several {kind}, in {_listed(self.several)}."]
        lines += [f"{title}: {_listed(names)}" for title, names in self._groups().items() if names]
        return lines + [f"Left out {name!r}: {reason}" for name, reason in self.left_out.items()]

    def _groups(self) -> dict[str, list[str]]:
        if not self.encoding:
            return {"Images" if self.image else "Sentences": self.features}
        numbers, categories = self.encoding.numbers, self.encoding.categories
        groups = {
            "Categories": {each.path[0] for each in categories},
            "Numbers": {each.path[0] for each in numbers if each.kind != "time"},
            "Dates": {each.path[0] for each in numbers if each.kind == "time"},
            "With gaps, which the network learns from": {
                *(each.path[0] for each in numbers if each.gaps),
                *(each.path[0] for each in categories if each.gaps),
            },
        }
        return {title: [x for x in self.features if x in names] for title, names in groups.items()}


def propose(
    rows: int, label: Profile, others: Sequence[Profile], task: str | None, measure: Measure
) -> Proposal:
    chosen = Proposal(rows, label, _classes(label, rows, task), [], {})
    names = [each.name for each in others]
    if image := next(filter(_is_image, others), None):
        left_out = {x: "the network takes the images alone" for x in names if x != image.name}
        return replace(chosen, features=[image.name], left_out=left_out, image=image)
    encoding, left_out = measure(names)
    usable = [*filter(set(encoding.names).__contains__, names)]
    texts = _sentences(others, min(rows, SAMPLE), needed=not usable)
    usable = [name for name in usable if name not in [each.name for each in texts]]
    if texts and len(usable) <= FEW_COLUMNS:
        longest = sorted(texts, key=lambda each: -each.words)[:2]
        reason = "the encoder takes the sentences alone; --exclude those to learn from the rest"
        left_out |= dict.fromkeys(usable, reason)
        left_out |= {each.name: "the encoder takes the two longest texts" for each in texts}
        texts = [each for each in texts if each in longest]
        for each in texts:
            del left_out[each.name]
        return replace(chosen, features=[x.name for x in texts], left_out=left_out, texts=texts)
    reason = "it holds sentences; --exclude the other columns to learn from them"
    left_out |= {each.name: reason for each in texts}
    _require_features(usable, left_out)
    return replace(chosen, features=usable, left_out=left_out, encoding=encoding)


def propose_table(measured: Measured, names: Sequence[str]) -> Proposal:
    """For several labels in a row, which only a table's network takes."""
    assert measured.target
    assert measured.output
    usable = [*filter(set(measured.encoding.names).__contains__, names)]
    _require_features(usable, measured.left_out)
    labels, rows = measured.target.names, measured.rows + measured.unlabelled
    label, classes = Profile(labels[0], "array", "list"), len(measured.output.class_names or ())
    chosen = Proposal(rows, label, classes, usable, measured.left_out)
    return replace(chosen, encoding=measured.encoding, several=labels)


def _require_features(usable: Sequence[str], left_out: dict[str, str]) -> None:
    if not usable:
        reasons = "".join(f"\n  {name!r}: {why}" for name, why in list(left_out.items())[:8])
        raise ValueError(f"expected a column to learn from beside the label, got none{reasons}")


def _classes(label: Profile, rows: int, task: str | None) -> int:
    title = f"--label: {reprlib.repr(label.name)}"
    if label.distinct == 0:
        raise ValueError(f"--label: expected rows with a value in {label.name!r}, got none")
    if label.distinct is None or (label.kind == "text" and task == "regression"):
        expected = "numbers" if task == "regression" else "numbers or text"
        got = textwrap.shorten(label.type, 80)
        remedy = '; from pandas, write JSON with orient="records"' * got.startswith("struct<0:")
        raise ValueError(f"{title}: expected {expected}, one to a row, got {got}{remedy}")
    if label.distinct < 2:
        raise ValueError(f"{title}: expected values that differ, got the same in every row")
    few = label.whole and label.distinct <= min(FEW_VALUES, max(2, rows // 2))
    if task == "regression" or not (task or few or label.kind == "text"):
        return 0
    if label.distinct > MOST_CLASSES or _mostly_unique(label, rows):
        more = " or more" * (label.distinct > MOST_CLASSES)
        raise ValueError(
            f"{title}: expected at most {MOST_CLASSES:,} classes that recur, got "
            f"{label.distinct:,}{more} values in {rows:,} rows; a quantity must be a plain number"
        )
    return label.distinct


def _mostly_unique(each: Profile, rows: int) -> bool:
    return (each.distinct or 0) > max(2, (rows - each.missing) / 2)


def _sentences(others: Sequence[Profile], rows: int, needed: bool) -> list[Profile]:
    """Words with capitals may be names or addresses, so they count only if nothing else serves."""
    varied = [
        each
        for each in others
        if each.kind == "text" and each.missing <= MOST_MISSING * rows
        if _mostly_unique(each, rows)
    ]
    prose = [each for each in varied if each.common_words >= FEWEST_WORDS]
    return prose or [each for each in varied if needed and each.words >= FEWEST_WORDS]


def _is_image(each: Profile) -> bool:
    return each.kind == "image" or (len(each.shape) == 3 and each.shape[0] in (1, 3, 4))


def _listed(names: Sequence[str], most: int = 8) -> str:
    more = f" and {len(names) - most:,} more" * (len(names) > most)
    return ", ".join(map(repr, names[:most])) + more
