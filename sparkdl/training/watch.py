"""What a job follows of its fit, beyond the records that callbacks get."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from sparkdl.training.state import TrainState


@dataclass
class Watch:
    """on_begin: gets the live position and the number of the last step. It is called once the fit
        has been accepted and a checkpoint taken up, and before any training.
    on_line: gets each line of progress, whether or not it is shown.
    afresh: the fit resumes from no checkpoint, and leaves them for `on_begin` to discard.
    """

    on_begin: Callable[[TrainState, int], None]
    on_line: Callable[[str], None]
    afresh: bool = False

    @contextmanager
    def over_next_fit(self) -> Iterator[None]:
        token = WATCH.set(self)
        try:
            yield
        finally:
            WATCH.reset(token)


WATCH: ContextVar[Watch | None] = ContextVar("watch", default=None)
