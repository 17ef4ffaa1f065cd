"""The type of each column of a CSV file, from a tally of its cells."""

import re
import reprlib
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, fields

import pyarrow as pa
import pyarrow.compute as pc

from sparkdl.data.notation import OTHER_MARK, WHOLE, Notation, matching, number_pattern, truths
from sparkdl.files.csv_layout import Layout
from sparkdl.files.errors import SettingNeeded
from sparkdl.files.spec import Kind, SourceSpec

_DOUBLE_DIGITS = 15  # that a double always keeps
_FEW_SPELLINGS = 100
_TOTAL = re.compile("(?i)((grand )?totals?|sum|summe|gesamt):?")
_FEW_STRAYS = 0.25  # for each number in a column


@dataclass(frozen=True)
class ColumnType:
    kind: Kind
    marks: tuple[str | None, ...] = (None,)  # the decimal marks to try

    @property
    def arrow(self) -> pa.DataType:
        types = {"number": pa.float64(), "long": pa.decimal128(38), "boolean": pa.bool_()}
        return types.get(self.kind, pa.string())


@dataclass(frozen=True)
class Tally:
    """Counts of a column's cells that are not missing, and examples. Tallies of parts add up."""

    cells: int = 0
    numbers: int = 0  # with either decimal mark
    points: int = 0  # numbers if it is a point
    commas: int = 0
    whole: int = 0  # nothing but digits
    long: int = 0
    padded: int = 0  # with zeros in front
    fractions: int = 0
    truths: int = 0
    strays: int = 0  # neither numbers, nor truths, nor what stands for no number
    stray: str = ""
    point_in_doubt: str = ""  # such as 1.234
    comma_in_doubt: str = ""
    total: str = ""  # a last cell such as "Total"
    spellings: frozenset[str] = frozenset()  # of a label's numbers, until they are many

    def __add__(self, other: "Tally") -> "Tally":
        def joined(a: object, b: object) -> object:
            if isinstance(a, frozenset) and isinstance(b, frozenset):
                return a if len(a) > _FEW_SPELLINGS else a | b
            return a + b if isinstance(a, int) and isinstance(b, int) else a or b

        names = [each.name for each in fields(self)]
        return Tally(*(joined(getattr(self, x), getattr(other, x)) for x in names))  # type: ignore[arg-type]

    @classmethod
    def of(cls, text: pa.Array, notation: Notation, label: bool) -> "Tally":
        last = "".join(text[-1:].to_pylist())
        counted = pc.value_counts(text.filter(pc.invert(notation.is_missing(text))))
        text, counts = counted.flatten()
        bare = notation.without_units(text)
        point, comma = (matching(bare, number_pattern(mark)) for mark in ".,")
        number, whole = pc.or_(point, comma), matching(text, WHOLE)
        truth = truths(text).is_valid()
        stray = pc.invert(pc.or_(number, truth))
        if pc.any(stray).as_py():
            stray = pc.and_not(stray, notation.is_no_number(text))

        def count(*masks: pa.Array) -> int:
            chosen = masks[0] if len(masks) == 1 else pc.and_(*masks)
            return int(pc.sum(counts.filter(chosen), min_count=0).as_py())

        def example(mask: pa.Array) -> str:
            return "".join(text.filter(mask)[:1].to_pylist())[:200]

        both, digits = pc.and_(point, comma), pc.binary_length(pc.ascii_ltrim(text, "-"))
        return cls(
            cells=int(pc.sum(counts, min_count=0).as_py()),
            numbers=count(number),
            points=count(point),
            commas=count(comma),
            whole=count(whole),
            long=count(whole, pc.greater(digits, _DOUBLE_DIGITS)),
            padded=count(whole, pc.and_(pc.starts_with(text, "0"), pc.greater(digits, 1))),
            fractions=count(number, matching(bare, "[.,]0*[1-9]")),
            truths=count(truth),
            strays=count(stray),
            stray=example(stray),
            point_in_doubt=example(pc.and_(both, pc.match_substring(bare, "."))),
            comma_in_doubt=example(pc.and_(both, pc.match_substring(bare, ","))),
            total=last if _TOTAL.fullmatch(last) else "",
            spellings=frozenset(bare.filter(number)[: label * (_FEW_SPELLINGS + 1)].to_pylist()),
        )

    @property
    def long_ids(self) -> bool:
        return self.long > 0 and self.whole == self.numbers


def column_types(
    tallies: Mapping[str, Tally], layout: Layout, source: SourceSpec
) -> dict[str, ColumnType]:
    """Of the wanted columns."""
    wanted = layout.wanted
    kinds = dict(source.known(wanted) if source.known else {})
    if not source.all_rows:
        kinds = {name: kind for name, kind in kinds.items() if kind == "text"}
    features = set(wanted.features)
    kinds |= dict.fromkeys(features if source.sentences else (), "sentences")
    for name, tally in tallies.items():
        label = name in wanted.labels and name not in features
        if name in kinds or not (label or (name in features and source.categories)):
            kind = kinds.get(name, "number")
        elif source.all_rows:
            kind = _kind(name, tally, label, source.label_as_text)
        else:
            kind = "number" if 2 * max(tally.points, tally.commas) > tally.cells else "text"
        kinds[name] = "long" if kind == "number" and tally.long_ids else kind
    numeric = {name: tallies[name] for name in sorted(tallies) if kinds[name] in ("number", "long")}
    marks = _decimal_marks(numeric, layout.delimiter, source)
    return {name: ColumnType(kinds[name], marks.get(name, (".",))) for name in tallies}


def _kind(name: str, tally: Tally, label: bool, label_as_text: bool) -> Kind:
    if tally.total:
        warnings.warn(
            f"column {name!r} ends in {tally.total!r}; if that row holds totals, remove it, or it "
            "will be learnt from",
            stacklevel=2,
        )
    elif 0 < tally.strays <= _FEW_STRAYS * tally.numbers:
        warnings.warn(
            f"column {name!r} is read as text, because of {tally.strays:,} of its {tally.cells:,} "
            f"cells, such as {reprlib.repr(tally.stray)}; if they stand for missing numbers, "
            "list them in data.csv.missing",
            stacklevel=2,
        )
    if tally.strays or not (tally.numbers or tally.truths):
        return "text"
    if not tally.numbers:
        return "boolean"
    if label:
        named = tally.fractions and (label_as_text or _spelt_twice(tally.spellings))
        return "text" if tally.padded or named else "number"
    return "text" if tally.padded and tally.whole == tally.numbers else "number"


def _spelt_twice(spellings: frozenset[str]) -> bool:
    """Where 2.1 and 2.10 both occur among a few values, they name sections, and not amounts."""
    fractions = [each for each in spellings if "." in each.rstrip("0")[:-1]]
    few = len(spellings) <= _FEW_SPELLINGS
    return few and len({each.rstrip("0") for each in fractions}) < len(fractions)


def _decimal_marks(
    tallies: Mapping[str, Tally], delimiter: str, source: SourceSpec
) -> dict[str, tuple[str | None, ...]]:
    """A column's own numbers tell its mark. Where they do not, those of the others do."""
    if source.csv.decimal:
        return dict.fromkeys(tallies, (source.csv.decimal,))
    total = sum(tallies.values(), Tally())
    if not source.all_rows:
        ahead = total.points - total.commas
        mark = _unless_in_doubt(total, delimiter) if not ahead else "." if ahead > 0 else ","
        return dict.fromkeys(tallies, (mark,))
    marks: dict[str, tuple[str | None, ...]] = {}
    for name, tally in tallies.items():
        shown = _marks_shown(tally) or _marks_shown(total)
        mark = shown[0] if len(shown) == 1 else _unless_in_doubt(tally, delimiter) or "."
        marks[name] = (mark, OTHER_MARK[mark]) if len(_marks_shown(tally)) > 1 else (mark,)
    return marks


def _marks_shown(tally: Tally) -> list[str]:
    """Those without which some cell would be no number."""
    return ["."] * (tally.commas < tally.numbers) + [","] * (tally.points < tally.numbers)


def _unless_in_doubt(tally: Tally, delimiter: str) -> str | None:
    """Between commas, a point is a decimal point. Elsewhere 1.234 may be a thousand and more."""
    if cell := tally.comma_in_doubt or (delimiter != "," and tally.point_in_doubt):
        raise SettingNeeded(
            f"cannot tell the decimal mark from numbers such as {cell!r}",
            'data.csv.decimal to "." or ","',
        )
    return None
