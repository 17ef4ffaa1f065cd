"""The stores that pyarrow reaches."""

import os
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, BinaryIO, cast

from pyarrow import fs

from sparkdl._stores.store import SetsAside, Stamp, Store

_UPLOAD = 2**25  # bytes that may be in memory, on their way to an object store


class ArrowStore(Store):
    def __init__(self, system: fs.FileSystem, root: str) -> None:
        self._system, self._root = system, root.rstrip("/")

    def entries(self) -> list[str]:
        selector = fs.FileSelector(self._root or "/", allow_not_found=True)
        return [info.base_name for info in self._system.get_file_info(selector)]

    def stamp(self, name: str) -> Stamp | None:
        info = self._system.get_file_info(self._path(name))
        return Stamp(info.size, (info.mtime_ns or 0) / 1e9) if info.is_file else None

    def open(self, name: str) -> BinaryIO:
        return cast(BinaryIO, self._system.open_input_file(self._path(name)))

    @contextmanager
    def create(self, name: str) -> Iterator[BinaryIO]:
        self._system.create_dir(self._root or "/")
        with self._output(name) as stream:
            yield stream

    def rename(self, name: str, to: str) -> None:
        self._system.move(self._path(name), self._path(to))

    def delete(self, name: str) -> None:
        try:
            self._system.delete_file(self._path(name))
        except FileNotFoundError:
            pass
        except OSError:  # On HDFS, nothing tells an absent file's error from any other.
            if name in self.entries():
                raise

    def _output(self, name: str) -> BinaryIO:
        return cast(BinaryIO, self._system.open_output_stream(self._path(name), compression=None))

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}"


class Disk(ArrowStore):
    @contextmanager
    def create(self, name: str) -> Iterator[BinaryIO]:
        self._system.create_dir(self._root or "/")
        with open(self._path(name), "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())

    def leads_outside(self, name: str) -> bool:
        file, folder = (os.path.realpath(self._path(each)) for each in (name, ""))
        return not Path(file).is_relative_to(folder)


class Bucket(ArrowStore):
    """S3 and Google's store cannot rename, but an object appears only when its upload ends."""

    @contextmanager
    def writing(self, name: str) -> Iterator[BinaryIO]:
        """Arrow cannot abandon an upload: any exception would publish the part that was sent.
        So the bytes are gathered first, and go up on a thread that Ctrl-C does not reach."""
        with ExitStack() as stack:
            spool = stack.enter_context(tempfile.SpooledTemporaryFile(_UPLOAD))
            yield cast(BinaryIO, spool)
            stack.pop_all()
        with ThreadPoolExecutor(1, "sparkdl-upload") as thread:
            thread.submit(self._upload, spool, name).result()

    def _upload(self, spool: IO[bytes], name: str) -> None:
        with spool, self._output(name) as stream:
            spool.seek(0)
            while piece := spool.read(_UPLOAD):
                stream.write(piece)
                stream.flush()  # or Arrow would queue the whole file in memory


class Azure(ArrowStore):
    """To open a blob for writing empties it, so Azure needs drafts as a disk does."""

    @contextmanager
    def create(self, name: str) -> Iterator[BinaryIO]:
        with self._output(name) as stream:  # To make the folder would make its container too.
            yield stream

    def rename(self, name: str, to: str) -> None:
        try:
            super().rename(name, to)
        except NotImplementedError:  # an account with no hierarchical namespace
            self._system.copy_file(self._path(name), self._path(to))
            self.delete(name)


class Hdfs(SetsAside, ArrowStore):
    """Arrow's own `move` would delete the earlier file first."""


_KINDS = {"local": Disk, "s3": Bucket, "gcs": Bucket, "abfs": Azure, "hdfs": Hdfs}


def store_at(location: str) -> ArrowStore:
    system, root = fs.FileSystem.from_uri(location)
    return _KINDS.get(system.type_name, ArrowStore)(system, root)


def disk_at(path: str) -> Disk:
    return Disk(fs.LocalFileSystem(), path)
