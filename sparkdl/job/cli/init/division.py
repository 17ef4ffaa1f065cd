"""How the rows will divide into those to train on, to validate with and to skip."""

from dataclasses import dataclass

from sparkdl.job import rows
from sparkdl.job.cli.init.profile import label_values
from sparkdl.job.cli.init.proposal import Proposal

_MANY_ROWS = 20_000  # of which a tenth is enough to measure with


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
    if validation:
        return Division(count, None, validation, incomplete)
    fraction = 0.2 if count < _MANY_ROWS else 0.1
    training, held_out = rows.hold_out(complete, fraction, seed=0)
    if not 0 < (held := held_out.count()) < count / 2:
        return Division(count, None, None, incomplete)
    watched = chosen.classes > 0 and not chosen.encoding
    unseen = watched and not label_values(held_out) <= label_values(training)
    return Division(count - held, fraction, None, incomplete, unseen)
