"""What a fit needs of its data, wherever that is."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Protocol

import pyarrow as pa

from sparkdl.data.survey import Survey
from sparkdl.training.workers.channel import Channel, Placement
from sparkdl.training.workers.spec import WorkerSpec


class Source(Protocol):
    """The training rows, and then the validation rows if there are any."""

    @property
    def schemas(self) -> Sequence[pa.Schema]: ...

    def select(self, columns: Sequence[str]) -> None:
        """Say which columns the fit will read, before asking for any of their values."""

    def row_shape(self, columns: Sequence[str]) -> tuple[int, ...]:
        """The commonest shape of these columns, joined, among the first training rows."""

    def sample(self, columns: Sequence[str], most: int) -> pa.Table:
        """These columns of at most that many training rows, drawn with a fixed seed."""

    def distinct(self, column: str, most: int, weight: str | None) -> list[str]:
        """The text of a column's values in the training rows, or of its lists' elements, without
        nulls and in no order. It stops at `most` + 1 of them. Rows that have 0 in the column
        `weight` do not count."""

    def survey(self, survey: Survey) -> Survey:
        """Given an empty one, that of the training rows."""

    def channel(
        self, spec: WorkerSpec, placement: Placement
    ) -> AbstractContextManager[Channel]: ...

    def close(self) -> None: ...
