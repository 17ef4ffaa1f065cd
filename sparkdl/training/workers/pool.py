"""The workers as the loop sees them: they answer every request, whatever befalls them."""

import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from sparkdl.data import DataError
from sparkdl.exchange import EarlyUpdate, Message, Total, WorkerLost
from sparkdl.graph import Array
from sparkdl.training.history import Record
from sparkdl.training.workers.channel import Channel, Resized
from sparkdl.training.workers.spec import PARTS

T = TypeVar("T")


class SkippedValidationRows(UserWarning):
    """For a caller that validates on its training rows, and need not hear of them twice."""


@dataclass(frozen=True)
class PartSummary:
    """The training or the validation rows, as the workers read them."""

    sizes: tuple[int, ...]
    digests: tuple[str, ...]
    skipped: int
    first_skip: str | None
    weightless: int
    cut: int

    @classmethod
    def of(cls, shards: Sequence[dict[str, Any]]) -> "PartSummary":
        return cls(
            tuple(shard["rows"] for shard in shards),
            tuple(shard["digest"] for shard in shards),
            sum(shard["skipped"] for shard in shards),
            next((shard["first_skip"] for shard in shards if shard["first_skip"]), None),
            sum(shard["weightless"] for shard in shards),
            sum(shard["cut"] for shard in shards),
        )

    @property
    def rows(self) -> int:
        return sum(self.sizes)


class WorkerPool:
    """An answer is a pure function of its request, so recovery is one thing only: launch the
    workers again and repeat the request. `step` is only for the records."""

    def __init__(self, channel: Channel, max_relaunches: int) -> None:
        self.channel, self._max_relaunches = channel, max_relaunches
        self.parts: list[PartSummary] = []
        self.step = 0
        self.recoveries: list[Record] = []
        self.on_recovery: Callable[[Record], None] = lambda record: None
        self.arithmetic: list[str] = []
        self._launched, self._exact = False, True

    def start(self, names: Sequence[str], weight: str | None) -> None:
        """Wait until the workers have read their rows, and refuse a part that has none.
        `weight` is the column of row weights."""
        self.ask(do="greet")
        for name, part in zip(names, self.parts, strict=False):
            skipped = (
                f"{part.skipped:,} invalid {name} rows were skipped; the first: {part.first_skip}"
            )
            if part.weightless and not part.rows:
                raise without_weight(weight, name, part.weightless, skipped * bool(part.skipped))
            if not part.rows:
                raise DataError(f"the {name} data is empty" + f": {skipped}" * bool(part.skipped))
            if part.skipped:
                kind = SkippedValidationRows if name == PARTS[1] else UserWarning
                warnings.warn(skipped, kind, stacklevel=6)

    def ask(self, *, weights: bool = False, **request: Any) -> list[Message]:
        """Each shard's reply, in order. `weights` says that the answer depends on them."""
        return self._repeated(self.channel.gather, request, weights)

    def take_step(self, request: dict[str, Any], update: EarlyUpdate | None) -> Total:
        """`update` is used if the channel `overlaps` when this returns."""
        return self._repeated(self.channel.sum, request, update)

    def _repeated(self, ask: Callable[..., T], *arguments: object) -> T:
        began, causes = time.monotonic(), []
        unrecorded: list[str] = []
        while True:
            try:
                if not self._launched:
                    self._launch()
                    if unrecorded:
                        self._record(unrecorded, time.monotonic() - began)
                        began, unrecorded = time.monotonic(), []
                return ask(*arguments)
            except (WorkerLost, Resized) as loss:
                self._launched = False
                unrecorded.append(str(loss))
                causes += unrecorded[-1:] * isinstance(loss, WorkerLost)
            if len(causes) > self._max_relaunches:
                raise RuntimeError(
                    f"gave up at step {self.step} after {self._max_relaunches} relaunches with no "
                    "progress (max_relaunches); the model has its last good weights. The causes:"
                    + "".join(f"\n  {cause}" for cause in causes)
                )

    def _launch(self) -> None:
        self.channel.launch()
        greetings = self.channel.gather({"do": "greet"}, True)
        by_shard = [greeting.note["parts"] for greeting in greetings]
        parts = [PartSummary.of(shards) for shards in zip(*by_shard, strict=True)]
        for name, before, now in zip(PARTS, self.parts, parts, strict=False):
            if (before.sizes, before.digests) != (now.sizes, now.digests):
                raise DataError(
                    f"the {name} data changed between launches: it had {before.rows:,} rows, and "
                    f"now has {now.rows:,} with another digest. Write a source that is not "
                    "repeatable to a file first"
                )
        arithmetic = [greeting.note["arithmetic"] + self.channel.rounding for greeting in greetings]
        self._exact &= self.arithmetic in ([], arithmetic)
        self.parts, self.arithmetic = parts, arithmetic
        self.channel.gather({"do": "meet", "sizes": parts[0].sizes}, False)
        self._launched = True

    def _record(self, causes: list[str], seconds: float) -> None:
        cause = "; then ".join(causes)
        if not self._exact:
            changed = "what is rounded" if self.channel.rounding else "the instruction set"
            cause += f"; {changed} changed, so the last bits may differ"
        figures = {"step": self.step, "cause": cause, "seconds": seconds}
        self.recoveries.append(
            Record(figures | {"tasks": self.channel.tasks, "exact": self._exact})
        )
        self.on_recovery(self.recoveries[-1])


def without_weight(column: str | None, part: str, rows: int, remark: str = "") -> DataError:
    return DataError(
        f"column {column!r}: expected a weight above 0 in some {part} row, got 0 in all {rows:,}"
        + f"; {remark}" * bool(remark)
    )


def tally(replies: Sequence[Message]) -> Array:
    """The sum, in order, over the shards that had rows."""
    first, *rest = (reply.arrays["tally"] for reply in replies if "tally" in reply.arrays)
    return sum(rest, first)
