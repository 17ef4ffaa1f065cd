"""A column's values as numbers: checked, and in the narrowest type that serves their field."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparkdl import _checks
from sparkdl.data import kinds
from sparkdl.data.cells import Cells
from sparkdl.data.faults import Report, show
from sparkdl.data.fields import Field
from sparkdl.data.vocabulary import Lookup, as_ids

_WHOLE = "a whole number that fits in 64 bits"
_CLASSES_SHOWN = 10


def narrowest(given: np.dtype[Any], field: Field) -> np.dtype[Any]:
    """The type to keep values in until a batch is made."""
    wanted = np.dtype(field.dtype)
    if given.itemsize >= wanted.itemsize or not np.can_cast(given, wanted):
        return wanted
    if field.pad is not None:
        with np.errstate(all="ignore"):
            if np.array(field.pad).astype(given).item() != field.pad:
                return wanted
    return given


class Values:
    """Reads the values of one column of one batch. An invalid one is reported and left as junk."""

    def __init__(self, cells: Cells, field: Field, report: Report) -> None:
        self._cells = cells
        self._field = field
        self._report = report

    def numbers(self, limits: Sequence[int], centre: NDArray[Any] | None) -> NDArray[Any]:
        given, exact = self._given()
        with np.errstate(all="ignore"):
            if centre is not None:
                given = given - centre.take(self._cells.places(), mode="clip")
            values = given.astype(narrowest(given.dtype, self._field), copy=False)
        if given.dtype.kind == "f" and not np.isfinite(values if self._floats else given).all():
            self._require(np.isfinite(given), "a finite number")
            self._require(np.isfinite(values), f"a number that fits in {self._field.dtype}")
        if not self._floats:
            if given.dtype.kind == "f":
                exact = values == given
            if limits:
                self._require_within(values, exact, limits)
            if given.dtype.kind == "f":
                self._require((values == given) & (given.astype(np.float64) < 2.0**63), _WHOLE)
            elif exact is not None:
                self._require(exact, _WHOLE)
            elif given.dtype == np.uint64:
                self._require(values >= 0, _WHOLE)
        if self._field.role == "weight":
            self._require(values >= 0, "a weight of at least 0")
        if self._field.fraction:
            self._require((values >= 0) & (values <= 1), f"a {self._field.role} from 0 to 1")
        if limits and not self._floats:
            ends = map(np.min_scalar_type, (max(limits) - 1, self._field.ignore or 0))
            return values.astype(narrowest(np.result_type(*ends), self._field), copy=False)
        return values

    def doubles(self) -> NDArray[Any]:
        """Unchecked, and neither centred nor narrowed."""
        return self._given()[0].astype(np.float64, copy=False)

    def hashable(self) -> NDArray[Any]:
        values = self._cells.values
        if kinds.is_text(values.type) or pa.types.is_uint64(values.type):
            return as_ids(values)
        self._require_exact()
        return self.numbers((), None)

    def ids(self, lookup: Lookup, limits: Sequence[int]) -> NDArray[Any]:
        self._require_exact()
        ids, words = lookup.find(self._cells.values), lookup.words
        if self._field.role == "label":
            more = f" and {len(words) - _CLASSES_SHOWN} more" if words[_CLASSES_SHOWN:] else ""
            listed = ", ".join(map(repr, words[:_CLASSES_SHOWN])) + more
            self._require(
                ids >= 0,
                f"one of the classes {listed}",
                lambda element: _checks.nearest(self._cells.values[element], words),
            )
        else:
            ids = ids + 1
        if limits:
            self._require_within(ids, None, limits)
        smallest = np.min_scalar_type(len(words))
        return ids.astype(narrowest(smallest, self._field))

    def _require_exact(self) -> None:
        if pa.types.is_floating(self._cells.values.type):
            given = self._given()[0]
            self._require(np.isfinite(given), "a finite number")
            bits = np.finfo(given.dtype).nmant + 1
            self._require(
                np.abs(given) < 2**bits,
                f"a category below 2**{bits}, past which these floats merge neighbouring ids",
                lambda _: "; keep such ids as integers or text",
            )

    @property
    def _floats(self) -> bool:
        return self._field.dtype != "int64"

    def _given(self) -> tuple[NDArray[Any], NDArray[Any] | None]:
        """The values and, if decimals were cut to integers, which of them were whole."""
        array, exact = self._cells.values, None
        if pa.types.is_decimal(array.type):
            array, exact = self._from_decimals(array)
        elif pa.types.is_boolean(array.type) or pa.types.is_null(array.type):
            array = array.cast(pa.uint8())
        if array.null_count and pa.types.is_integer(array.type):
            array = array.fill_null(0)  # or NumPy would get floats
        return np.asarray(array), exact

    def _from_decimals(self, array: pa.Array) -> tuple[pa.Array, NDArray[Any] | None]:
        if self._floats:
            # By way of text, since Arrow's own cast does not always give the nearest double.
            return array.cast(pa.string()).cast(pa.float64()), None
        wide = array.cast(pa.decimal256(76, array.type.scale))
        whole = wide.cast(pa.int64(), safe=False)
        exact = pc.equal(whole.cast(wide.type, safe=False), wide).fill_null(True)
        return whole, np.asarray(exact)

    def _require_within(
        self, values: NDArray[Any], exact: NDArray[Any] | None, limits: Sequence[int]
    ) -> None:
        limit = np.array(limits)
        if len(limits) > 1:
            limit = limit.take(self._cells.places(), mode="clip")
        good = (values >= 0) & (values < limit)
        if self._field.ignore is not None:
            good |= values == np.array([self._field.ignore])
        if exact is not None:
            good &= exact
        if good.all():
            return
        first = int(good.argmin())
        top = int(np.broadcast_to(limit, good.shape)[first])
        noun, hint = "an id", ""
        if self._field.role == "label":
            noun = "a class"
            if values[first] == top and not (values == 0).any():
                hint = "; the labels seem to be counted from 1, so subtract 1"
        self._require(good, f"{noun} from 0 to {top - 1}", lambda _: hint)

    def _require(
        self, good: NDArray[Any], expected: str, hint: Callable[[int], str] = lambda _: ""
    ) -> None:
        if good.all():
            return
        cells, wrong = self._cells, np.flatnonzero(~good)
        first = int(wrong[0])
        found = f"{show(cells.values[first])}{cells.locate(first)}{hint(first)}"
        self._report(cells.rows_of(wrong), f"expected {expected}, got {found}")
