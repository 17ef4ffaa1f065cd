"""The history as a chain of pages, so that a checkpoint costs the same however long the run is.

A manifest holds the newest page. A full page is written once, to a file named after its checksum,
and the next page names it as `previous`.
"""

from collections.abc import Callable
from typing import Any

from sparkdl import _checks
from sparkdl.training.checkpoints.format import checksum, from_json, to_json
from sparkdl.training.history import History, Record

PAGE_BYTES = 2**16
KINDS = ("steps", "epochs", "recoveries")

Page = dict[str, Any]


class Journal:
    """Follows `history`, whose first records are those of `earlier` and end with `page`."""

    def __init__(
        self, history: History, page: Page | None = None, earlier: History | None = None
    ) -> None:
        self._history = history
        self._page = page or _blank(None)
        self._counts = {kind: len(getattr(earlier or History(), kind)) for kind in KINDS}

    def news(self) -> dict[str, list[Record]]:
        """The records since the last call. This is the only part that training waits for."""
        news = {kind: getattr(self._history, kind)[self._counts[kind] :] for kind in KINDS}
        self._counts = {kind: self._counts[kind] + len(news[kind]) for kind in KINDS}
        return news

    def add(self, news: dict[str, list[Record]]) -> None:
        self._page = self._page | {k: [*self._page[k], *map(dict, news[k])] for k in KINDS}

    def newest_page(self, write_full: Callable[[bytes], None]) -> Page:
        if len(text := to_json(self._page)) >= PAGE_BYTES:
            write_full(text)
            self._page = _blank(checksum(text))
        return self._page


def recall(page: Page, read: Callable[[str], bytes]) -> tuple[History, str | None]:
    """The history that ends with `page`, and the fault that cut off its beginning, if any."""
    pages, fault = [checked(page)], None
    while fault is None and (previous := pages[-1]["previous"]) is not None:
        try:
            text = read(previous)
            if checksum(text) != previous:
                raise ValueError("a page's checksum does not match")
            pages.append(checked(from_json(text)))
        except (FileNotFoundError, ValueError) as error:
            fault = str(error)
    steps, epochs, recoveries = (
        [Record(figures) for each in reversed(pages) for figures in each[kind]] for kind in KINDS
    )
    return History(steps, epochs, recoveries), fault


def checked(page: object) -> Page:
    if not isinstance(page, dict) or page.keys() != {"previous", *KINDS}:
        _checks.refuse("history", "a page of records", page)
    if page["previous"] is not None and not str(page["previous"]).isalnum():
        _checks.refuse("history: previous", "a checksum", page["previous"])
    for kind in KINDS:
        for figures in _checks.instance(f"history: {kind}", page[kind], list, "a list"):
            _checks.instance(f"history: {kind}", figures, dict, "records")
    return page


def _blank(previous: str | None) -> Page:
    return {"previous": previous} | {kind: [] for kind in KINDS}
