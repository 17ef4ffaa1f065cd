"""A folder on the local disk or behind a URI, whose files appear whole or not at all."""

import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from pyarrow import fs

from sparkdl import _checks
from sparkdl._credentials import without_credentials

Location = str | os.PathLike[str]

_READS = 25  # of a file that keeps changing


class Folder:
    """Every failure to reach it is an `OSError`."""

    def __init__(self, location: Location, argument: str = "path") -> None:
        if not isinstance(location, str | os.PathLike) or not os.fspath(location):
            _checks.refuse(argument, "a folder's path or URI", location)
        self.location = os.fspath(location)
        if "://" in self.location:
            try:
                self._system, root = fs.FileSystem.from_uri(self.location)
            except ValueError as error:
                reason = str(error).replace(self.location, str(self))
                raise ValueError(f"{argument}: {self} is not a usable URI: {reason}") from None
        elif scheme := re.match(r"([a-zA-Z][\w+.-]+):/", self.location):
            # As a local path, it would be lost with the driver's working directory.
            raise ValueError(
                f"{argument}: expected a URI to begin with {scheme[1]}://, got {scheme[0]} with "
                "one slash. Give it as a string, since a pathlib.Path drops the second"
            )
        else:
            self._system = fs.LocalFileSystem()
            root = os.path.abspath(os.path.expanduser(self.location))
        self._root = root.rstrip("/")

    def __str__(self) -> str:
        return without_credentials(self.location)

    def names(self) -> list[str]:
        selector = fs.FileSelector(self._root or "/", allow_not_found=True)
        return sorted(info.base_name for info in self._system.get_file_info(selector))

    def read(self, name: str, limit: int) -> bytes:
        """At most `limit` bytes of a plain file, or a `ValueError`.

        Its size and its bytes are asked for apart, so one that was replaced between is read again.
        """
        for _ in range(_READS):
            size, _ = before = self._version(name)
            if size > limit:
                raise ValueError(f"expected {name} to have at most {limit:,} bytes, got {size:,}")
            with self._system.open_input_file(self._path(name)) as file:
                data = bytes(file.read(size))
            if self._version(name) == before:
                return data
        raise OSError(f"{name} in {self} changed each time that it was read")

    def leads_outside(self, name: str) -> bool:
        """Whether the file is a symbolic link to somewhere else than in this folder."""
        if self._system.type_name != "local":
            return False
        return not Path(os.path.realpath(self._path(name))).is_relative_to(
            os.path.realpath(self._path(""))
        )

    def size(self, name: str) -> int:
        return self._version(name)[0]

    @contextmanager
    def reading(self, name: str) -> Iterator[BinaryIO]:
        """A plain file, as a stream that can seek."""
        self._version(name)
        with self._system.open_input_file(self._path(name)) as stream:
            yield stream

    @contextmanager
    def writing(self, name: str) -> Iterator[BinaryIO]:
        """A stream whose bytes become the file when the block ends, unless it raises."""
        kind = self._system.type_name
        if kind in ("s3", "gcs", "abfs"):
            # Arrow cannot abandon an upload, so none starts until all of its bytes are known.
            with tempfile.TemporaryFile() as spool:
                yield spool
                spool.seek(0)
                with self._system.open_output_stream(self._path(name), compression=None) as stream:
                    shutil.copyfileobj(spool, stream)
            return
        self._system.create_dir(self._root or "/")
        with self._draft(name) as draft:
            if kind == "local":
                with open(draft, "wb") as file:
                    yield file
                    file.flush()
                    os.fsync(file.fileno())
            else:
                with self._system.open_output_stream(draft, compression=None) as stream:
                    yield stream

    def write(self, name: str, data: bytes) -> None:
        with self.writing(name) as stream:
            stream.write(data)

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._system.delete_file(self._path(name))

    @contextmanager
    def _draft(self, name: str) -> Iterator[str]:
        draft = self._path(f".{name}.{uuid.uuid4().hex}.partial")
        try:
            yield draft
            self._system.move(draft, self._path(name))
        except BaseException:
            with suppress(OSError):
                self._system.delete_file(draft)
            raise

    def _version(self, name: str) -> tuple[int, int | None]:
        """The file's size, and when it was written."""
        info = self._system.get_file_info(self._path(name))
        if info.type != fs.FileType.File:
            raise FileNotFoundError(f"{self} has no file {name}")
        return info.size, info.mtime_ns

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}"
