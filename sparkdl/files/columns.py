"""The columns that a configuration asks for, found among those that a source has."""

import fnmatch
import re
import reprlib
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from sparkdl import _checks
from sparkdl.files.errors import ColumnError


@dataclass(frozen=True)
class ColumnSpec:
    """Names by role. A feature's name may be a pattern, such as `pixel*`."""

    inputs: tuple[tuple[str, ...], ...] = (("features",),)  # the features, in groups
    labels: tuple[str, ...] = ()
    weight: str | None = None

    @property
    def features(self) -> list[str]:
        return [name for group in self.inputs for name in group]

    @property
    def names(self) -> list[str]:
        weights = [] if self.weight is None else [self.weight]
        return list(dict.fromkeys([*self.features, *self.labels, *weights]))

    def among(self, available: Sequence[str], unused: Sequence[str] = ()) -> "ColumnSpec":
        """These columns as the source spells them. Patterns pass over those in `unused`."""
        labels = tuple(_find("data.label", name, available) for name in self.labels)
        weight = None if self.weight is None else _find("data.weight", self.weight, available)
        taken = {folded(name) for name in (*unused, *labels, weight or "")}
        free = [name for name in available if folded(name) not in taken]

        def expanded(wanted: str) -> list[str]:
            is_pattern = "*" in wanted and folded(wanted) not in map(folded, available)
            found = [name for name in free if matches(wanted, name)] if is_pattern else []
            if wanted == "*" and not found:
                raise ValueError("expected a column to learn from beside the label, got none")
            # By name and not by position, so that a file with its columns moved gives the same.
            found = sorted(found, key=_counting_order) or [wanted]
            return [_find("data.features", name, available) for name in found]

        inputs = tuple(tuple(chain(*map(expanded, group))) for group in self.inputs)
        return ColumnSpec(inputs, labels, weight)


def folded(name: str) -> str:
    """A name without what people vary in typing it: letter case, spaces, the form of accents."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def matches(pattern: str, name: str) -> bool:
    only_stars = re.sub(r"[\[?]", r"[\g<0>]", folded(pattern))
    return fnmatch.fnmatchcase(folded(name), only_stars)


def _counting_order(name: str) -> list[str | int]:
    """Sorts `x2` before `x10`."""
    parts = re.split(r"(\d+)", folded(name))
    return [int(part) if position % 2 else part for position, part in enumerate(parts)]


def _find(key: str, wanted: str, available: Sequence[str]) -> str:
    found = [name for name in available if name == wanted]
    found = found or [name for name in available if folded(name) == folded(wanted)]
    if not found:
        listed = ", ".join(map(reprlib.repr, available[:12])) + ", ..." * (len(available) > 12)
        raise ColumnError(
            key,
            f"expected one of the columns {listed}, got {wanted!r}"
            + _checks.nearest(wanted, available),
        )
    if len(found) > 1:
        raise ColumnError(key, f"{len(found)} columns are called {wanted!r}; rename all but one")
    return found[0]


def require_distinct(names: Sequence[str], wanted: Sequence[str] | None = None) -> None:
    """Refuses two names that differ at most in letter case, which Spark cannot tell apart.

    With `wanted`, the other columns may share their names.
    """
    checked, first = set(map(folded, names if wanted is None else wanted)), dict[str, int]()
    for i, name in enumerate(names):
        if name and folded(name) in checked and (j := first.setdefault(folded(name), i)) != i:
            raise ValueError(
                f"columns {j + 1} and {i + 1} are called {names[j]!r} and {name!r}, "
                "which count as the same name; rename one"
            )
