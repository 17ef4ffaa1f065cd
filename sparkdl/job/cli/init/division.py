"""How the rows will divide into those to train on, to validate with and to skip."""

import math
from dataclasses import dataclass

from sparkdl.job import rows
from sparkdl.job.cli.init.profile import label_values
from sparkdl.job.cli.init.proposal import Proposal
from sparkdl.model.encoding import Encoding
from sparkdl.tabular.measuring import KNOTS

_MANY_ROWS = 20_000  # of which a tenth is enough to measure with
_FEWEST_DISTINCT = 100  # Equal rows fall on one side, so with fewer a whole category might.


@dataclass(frozen=True)
class Division:
    training: int
    fraction: float | None = None  # that is held out
    validation: str | None = None  # or else where the validation rows are, if anywhere
    incomplete: int = 0  # rows that lack a value which the network needs
    unseen_labels: bool = False  # whether a validation row has a class that no training row has

    @property
    def validates(self) -> bool:
        return bool(self.fraction or self.validation)


def divide(found: rows.SourceFrame, chosen: Proposal, validation: str | None) -> Division:
    """`found` has the chosen columns. A table's network needs only the label."""
    complete = found.without_gaps(found.columns.labels if chosen.encoding else found.columns.names)
    count = complete.count()
    incomplete = chosen.rows - count
    if validation or (chosen.encoding and _most_distinct_rows(chosen.encoding) < _FEWEST_DISTINCT):
        return Division(count, None, validation, incomplete)
    fraction = 0.2 if count < _MANY_ROWS else 0.1
    training, held_out = rows.hold_out(complete, fraction, seed=0)
    if not 0 < (held := held_out.count()) < count / 2:
        return Division(count, None, None, incomplete)
    watched = chosen.classes > 0 and not chosen.encoding
    unseen = watched and not label_values(held_out) <= label_values(training)
    return Division(count - held, fraction, None, incomplete, unseen)


def _most_distinct_rows(encoding: Encoding) -> float:
    """A scale has a knot for each value, unless they are many."""
    counts = [len(x.knots) if len(x.knots) < KNOTS // 2 else math.inf for x in encoding.scales]
    return math.prod(
        [*map(float, counts), *(len(x.words + x.rare) + x.gaps for x in encoding.categories)]
    )
