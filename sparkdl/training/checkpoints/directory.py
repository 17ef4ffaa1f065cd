"""The checkpoints in one folder: finding the newest whole one, adding one, and pruning.

No file is ever rewritten with other bytes, and a run removes only files of its own line that are
older than its own last few, and arrays that no manifest came to commit. So runs that share a folder
need no lock, which object stores lack.
"""

import re
import uuid
import warnings
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from sparkdl._storage import Folder, Location
from sparkdl.model import array_files
from sparkdl.model.saving import LARGEST_MANIFEST
from sparkdl.training.checkpoints import format, journal
from sparkdl.training.checkpoints.format import Checkpoint, Manifest

KEPT = 3
LARGEST_PAGE = 2**33  # of the history, which has all records since the last checkpoint

_PAGE_PREFIX = "history-"
_STEM = re.compile(r"step-([0-9]{9,19})-epoch-([0-9]{1,10})-([0-9a-f]{8})-[0-9a-f]{8}")


class Entry(NamedTuple):
    """What a file's name says. A resumed run keeps the `line` of the run that it continues."""

    step: int
    epoch: int
    line: str
    stem: str

    @classmethod
    def of(cls, name: str) -> "Entry | None":
        """A draft's name counts too, so that pruning clears what a killed driver left."""
        found = _STEM.match(name.removeprefix("."))
        return cls(int(found[1]), int(found[2]), found[3], found[0]) if found else None


class CheckpointDirectory:
    def __init__(self, location: Location) -> None:
        self._folder = Folder(location, "checkpoint_dir")
        self._line = uuid.uuid4().hex[:8]
        self._recent: deque[int] = deque(maxlen=KEPT)  # steps whose checkpoints are known whole
        self._abandoned: set[str] = set()

    def __str__(self) -> str:
        return str(self._folder)

    def check_writable(self) -> None:
        probe = f".probe-{uuid.uuid4().hex}"
        self._folder.write(probe, b"sparkdl")
        self._folder.remove(probe)

    def resume(self, objection: Callable[[Manifest], ValueError | None]) -> Checkpoint | None:
        """The newest whole checkpoint that meets no objection. If all meet one, that is raised."""
        tried: set[Entry] = set()
        refusal = None
        self._abandoned = self._uncommitted()
        # Listed afresh each time, since another run may be adding and pruning.
        while untried := self._committed() - tried:
            tried.add(entry := max(untried))
            try:
                manifest, checksum = format.read_manifest(self._read(f"{entry.stem}.json"))
                journal.checked(manifest.history)
                if reason := objection(manifest):
                    refusal = refusal or reason
                    continue
                with self._folder.reading(self._inside(f"{entry.stem}.safetensors")) as stream:
                    checkpoint = Checkpoint(manifest, array_files.read(stream.read, checksum))
            except format.TooNew as error:
                raise ValueError(f"cannot resume from {entry.stem} in {self}: {error}") from None
            except (FileNotFoundError, ValueError) as error:
                message = f"skipped the damaged checkpoint {entry.stem} in {self}: {error}"
                warnings.warn(message, stacklevel=2)
            else:
                self._line = entry.line
                self._recent.append(entry.step)
                return checkpoint
        if refusal:
            raise refusal
        return None

    def page(self, checksum: str) -> bytes:
        return self._read(_page_name(checksum), LARGEST_PAGE)

    def add_page(self, page: bytes) -> None:
        self._folder.write(_page_name(format.checksum(page)), _within(LARGEST_PAGE, page))

    def add(self, checkpoint: Checkpoint) -> None:
        """The manifest goes last, and commits the rest."""
        arrays = array_files.checksum_of(checkpoint.arrays)
        manifest = _within(LARGEST_MANIFEST, format.write_manifest(checkpoint.manifest, arrays))
        step, epoch = checkpoint.manifest.step, checkpoint.manifest.epoch
        stem = f"step-{step:09}-epoch-{epoch}-{self._line}-{format.checksum(manifest)[:8]}"
        with self._folder.writing(f"{stem}.safetensors") as stream:
            array_files.write(checkpoint.arrays, stream.write)
        self._folder.write(f"{stem}.json", manifest)
        self._remove_abandoned()
        if step not in self._recent:
            self._recent.append(step)
        if len(self._recent) == KEPT:
            self._prune(checkpoint.manifest.best.get("step"))

    def discard(self) -> None:
        """Every checkpoint, of any run. Other files stay."""
        for name in self._folder.names():
            if Entry.of(name) or name.startswith(_PAGE_PREFIX):
                self._folder.remove(name)

    def _prune(self, best: int | None) -> None:
        for name in self._folder.names():  # a manifest sorts before its arrays
            entry = Entry.of(name)
            if entry and entry.line == self._line and best != entry.step < self._recent[0]:
                self._folder.remove(name)

    def _remove_abandoned(self) -> None:
        """A run that is alive would have committed them by the time that this one has written."""
        if self._abandoned:
            for name in self._abandoned & self._uncommitted():
                self._folder.remove(name)
            self._abandoned = set()

    def _uncommitted(self) -> set[str]:
        names = set(self._folder.names())
        stems = {entry.stem for name in names if (entry := Entry.of(name))}
        return names & {f"{stem}.safetensors" for stem in stems if f"{stem}.json" not in names}

    def _committed(self) -> set[Entry]:
        entries = {name: Entry.of(name) for name in self._folder.names()}
        return {entry for name, entry in entries.items() if entry and name == f"{entry.stem}.json"}

    def _read(self, name: str, limit: int = LARGEST_MANIFEST) -> bytes:
        return self._folder.read(self._inside(name), limit)

    def _inside(self, name: str) -> str:
        if self._folder.leads_outside(name):
            raise ValueError(f"{name} is a link that leads out of the folder")
        return name


def _within(limit: int, text: bytes) -> bytes:
    """What `resume` would skip must not take the place of a checkpoint that it can read."""
    if len(text) > limit:
        raise OSError(f"expected JSON of at most {limit:,} bytes, got {len(text):,}")
    return text


def _page_name(checksum: str) -> str:
    return f"{_PAGE_PREFIX}{str(checksum)[:16]}.json"
