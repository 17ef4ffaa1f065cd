"""What a file system must offer for one folder, and how a file is replaced with that."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import BinaryIO, NamedTuple

from sparkdl._stores import drafts

_ASIDE = ".replaced"
_RENAMES = 5  # that another writer of the same file may get ahead of


class Stamp(NamedTuple):
    size: int
    written: float  # seconds since 1970


class Store(ABC):
    """Every failure is an `OSError`."""

    @abstractmethod
    def entries(self) -> list[str]:
        """Empty if the folder is absent."""

    @abstractmethod
    def stamp(self, name: str) -> Stamp | None:
        """None unless it is a plain file."""

    @abstractmethod
    def open(self, name: str) -> AbstractContextManager[BinaryIO]: ...

    @abstractmethod
    def create(self, name: str) -> AbstractContextManager[BinaryIO]:
        """Makes the folder too."""

    @abstractmethod
    def rename(self, name: str, to: str) -> None: ...

    @abstractmethod
    def delete(self, name: str) -> None:
        """A file that is absent is no error."""

    def leads_outside(self, name: str) -> bool:
        return False

    def names(self) -> list[str]:
        return self.entries()

    def homes(self, name: str) -> list[str]:
        """The entries in which to look for a file, in order."""
        return [name]

    def remove(self, name: str) -> None:
        self.delete(name)

    def replace(self, draft: str, name: str) -> None:
        self.rename(draft, name)

    @contextmanager
    def writing(self, name: str) -> Iterator[BinaryIO]:
        draft = drafts.name_for(name)
        try:
            with self.create(draft) as stream:
                yield stream
            self.replace(draft, name)
        except BaseException:
            with suppress(OSError):
                self.delete(draft)
            raise


class SetsAside(Store):
    """For Hadoop's file systems, which do not rename onto a file.

    To delete the earlier file first would lose it to a kill. So it is set aside under another
    name, where readers find it until the new one is in place.
    """

    def names(self) -> list[str]:
        def shown(entry: str) -> str:
            aside = entry.startswith(".") and entry.endswith(_ASIDE)
            return entry[1 : -len(_ASIDE)] if aside else entry

        return list({shown(entry) for entry in self.entries()})

    def homes(self, name: str) -> list[str]:
        return [name, _aside(name), name]  # The new one may arrive between the first two looks.

    def remove(self, name: str) -> None:
        self.delete(_aside(name))
        self.delete(name)

    def replace(self, draft: str, name: str) -> None:
        for tries_left in reversed(range(_RENAMES)):
            try:
                if self.stamp(name):
                    self.delete(_aside(name))
                    self.rename(name, _aside(name))
                self.rename(draft, name)
                break
            except OSError:
                if not (tries_left and self.stamp(draft)):
                    raise
        with suppress(OSError):  # The file is written, and the next write will try again.
            self.delete(_aside(name))


def _aside(name: str) -> str:
    return f".{name}{_ASIDE}"
