"""A folder on the local disk or behind a URI, whose files appear whole or not at all."""

import math
import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import BinaryIO

from sparkdl import _checks
from sparkdl._credentials import without_credentials
from sparkdl._locations import Location, scheme_of
from sparkdl._stores import drafts
from sparkdl._stores.routes import store_for
from sparkdl._stores.store import Stamp

__all__ = ["Folder", "Location"]

_READS = 25  # of a file that keeps changing


class Folder:
    """Every failure to reach it is an `OSError`."""

    def __init__(self, location: Location, argument: str = "path") -> None:
        if not isinstance(location, str | os.PathLike) or not os.fspath(location):
            _checks.refuse(argument, "a folder's path or URI", location)
        self.location = os.fspath(location)
        scheme = scheme_of(self.location)
        if scheme and not isinstance(location, str) and "://" not in self.location:
            # It may have had a host, which would pass for a folder.
            raise ValueError(
                f"{argument}: expected a URI to begin with {scheme}://, got {scheme}:/ with "
                "one slash. Give it as a string, since a pathlib.Path drops the second"
            )
        try:
            self._store = store_for(self.location)
        except ValueError as error:
            raise ValueError(f"{argument}: {error}") from None
        self._swept = -math.inf

    def __str__(self) -> str:
        return without_credentials(self.location)

    def names(self) -> list[str]:
        return sorted(self._store.names())

    def size(self, name: str) -> int:
        return self._find(name)[1].size

    def leads_outside(self, name: str) -> bool:
        """Whether the file is a symbolic link to somewhere else than in this folder."""
        return self._store.leads_outside(name)

    @contextmanager
    def reading(self, name: str) -> Iterator[BinaryIO]:
        """A plain file, as a stream that can seek."""
        with ExitStack() as stack:
            for _ in range(_READS):
                home, _stamp = self._find(name)
                with suppress(FileNotFoundError):  # It has just been replaced.
                    stream = stack.enter_context(self._store.open(home))
                    break
            else:
                raise self._restless(name)
            yield stream

    def read(self, name: str, limit: int) -> bytes:
        """At most `limit` bytes of a plain file, or a `ValueError`.

        Its size and its bytes are asked for apart, so one that was replaced between is read again.
        """
        for _ in range(_READS):
            home, stamp = before = self._find(name)
            if stamp.size > limit:
                raise ValueError(
                    f"expected {name} to have at most {limit:,} bytes, got {stamp.size:,}"
                )
            try:
                with self._store.open(home) as file:
                    data = file.read(stamp.size)
            except OSError:
                if self._find(name) == before:
                    raise
            else:
                if self._find(name) == before:
                    return data
        raise self._restless(name)

    def writing(self, name: str) -> AbstractContextManager[BinaryIO]:
        """A stream whose bytes become the file when the block ends, unless it raises."""
        if time.monotonic() - self._swept > drafts.LONGEST_WRITE:
            self._swept = time.monotonic()
            with suppress(OSError):  # Tidying up is not worth a save.
                self._sweep()
        return self._store.writing(name)

    def write(self, name: str, data: bytes) -> None:
        with self.writing(name) as stream:
            stream.write(data)

    def remove(self, name: str) -> None:
        self._store.remove(name)

    def _sweep(self) -> None:
        """Clears what killed writers left. One wrongly taken for dead fails at its rename."""
        for draft in filter(drafts.is_draft, self._store.entries()):
            with suppress(OSError):  # It may be another user's.
                if (stamp := self._store.stamp(draft)) and drafts.is_abandoned(
                    draft, stamp.written
                ):
                    self._store.delete(draft)

    def _find(self, name: str) -> tuple[str, Stamp]:
        for home in self._store.homes(name):
            if stamp := self._store.stamp(home):
                return home, stamp
        raise FileNotFoundError(f"{self} has no file {name}")

    def _restless(self, name: str) -> OSError:
        return OSError(f"{name} in {self} changed each time that it was read")
