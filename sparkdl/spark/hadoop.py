"""A folder in any file system that Spark has, reached through the driver's JVM."""

import base64
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

from py4j.java_gateway import is_instance_of
from py4j.protocol import Py4JError, Py4JJavaError
from pyspark import SparkContext
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from sparkdl._credentials import without_credentials
from sparkdl._stores.store import SetsAside, Stamp
from sparkdl.spark.session import root_cause
from sparkdl.spark.submission import submitted_jvm
from sparkdl.spark.turns import is_connect

PIECE = 2**20  # bytes in one call to the JVM, whose heap holds a few copies of them

_KINDS = {
    "java.io.FileNotFoundException": FileNotFoundError,
    "java.nio.file.AccessDeniedException": PermissionError,
    "org.apache.hadoop.security.AccessControlException": PermissionError,
}
_INSTEAD = "a path or a URI that pyarrow opens, such as s3:// for s3a:// or abfs:// for wasbs://"


class HadoopStore(SetsAside):
    """It needs the JVM alone, so it outlives the session that it was opened in."""

    def __init__(self, location: str) -> None:
        try:
            with _as_os_errors():
                jvm, configuration = _jvm_and_configuration()
                self._jvm, self._child = jvm, jvm.org.apache.hadoop.fs.Path
                self._root = self._child(location)
                self._system = self._root.getFileSystem(configuration)
        except OSError as error:
            raise ValueError(
                f"Spark cannot open it: {error}. Check the URI, and that Spark has the jars "
                "and the spark.hadoop settings for its file system"
            ) from None

    def entries(self) -> list[str]:
        with suppress(FileNotFoundError), _as_os_errors():
            if self._system.getFileStatus(self._root).isFile():
                raise NotADirectoryError(f"{self._root.getName()} is a file, and not a folder")
            return [each.getPath().getName() for each in self._system.listStatus(self._root)]
        return []

    def stamp(self, name: str) -> Stamp | None:
        with suppress(FileNotFoundError), _as_os_errors():
            # An exception takes dozens of calls to cross, so the usual absence raises none.
            if self._system.exists(path := self._path(name)):
                status = self._system.getFileStatus(path)
                if status.isFile():
                    return Stamp(status.getLen(), status.getModificationTime() / 1000)
        return None

    def open(self, name: str) -> BinaryIO:
        with _as_os_errors():
            size = self._system.getFileStatus(path := self._path(name)).getLen()
            return io.BufferedReader(_Reader(self._jvm, self._system.open(path), size))

    def create(self, name: str) -> BinaryIO:
        with _as_os_errors():
            return io.BufferedWriter(_Writer(self._system.create(self._path(name))), PIECE)

    def rename(self, name: str, to: str) -> None:
        with _as_os_errors():
            target = self._path(to)
            if self._system.exists(target) and self._system.isDirectory(target):
                raise IsADirectoryError(
                    f"{to} is a folder"
                )  # which Hadoop would move the file into
            if not self._system.rename(self._path(name), target):
                raise OSError(f"the file system did not rename {name} to {to}")

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError), _as_os_errors():
            path = self._path(name)
            if not self._system.delete(path, False) and self._system.exists(path):
                raise OSError(f"the file system did not delete {name}")

    def _path(self, name: str) -> Any:
        return self._child(self._root, f"./{name}")  # or a colon in the name would end a scheme


class _Stream(io.RawIOBase):
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def close(self) -> None:
        if not self.closed:
            super().close()
            with _as_os_errors():
                self._stream.close()


class _Writer(_Stream):
    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        piece = bytes(memoryview(data)[:PIECE])
        with _as_os_errors():
            self._stream.write(piece, 0, len(piece))
        return len(piece)


class _Reader(_Stream):
    def __init__(self, jvm: Any, stream: Any, size: int) -> None:
        super().__init__(stream)
        self._size, self._position = size, 0
        self._text = jvm.java.io.ByteArrayOutputStream()
        self._encoder = jvm.java.util.Base64.getEncoder()
        self._streams = jvm.org.apache.commons.io.IOUtils

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position != self._position and position < self._size:
            with _as_os_errors():
                self._stream.seek(position)
        self._position = position
        return position

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self.read(PIECE), b""))

    def readinto(self, buffer: Any) -> int:
        """The bytes cross as text, since Py4J decodes an array one byte at a time."""
        if (wanted := min(len(buffer), PIECE, self._size - self._position)) <= 0:
            return 0
        with _as_os_errors():
            self._text.reset()
            encoded = self._encoder.wrap(self._text)
            self._streams.copyLarge(self._stream, encoded, 0, wanted)
            self._streams.closeQuietly(encoded)
            piece = base64.b64decode(self._text.toString("ISO-8859-1"))
        buffer[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)


def _jvm_and_configuration() -> tuple[Any, Any]:
    """A session's configuration has what `spark.conf.set` added to spark-submit's."""
    spark: Any = None
    with suppress(PySparkException):
        spark = SparkSession.active()
    if is_connect(spark) if spark else "SPARK_REMOTE" in os.environ:
        raise ValueError(f"Spark Connect keeps its file systems on the server. Use {_INSTEAD}")
    if spark:
        return spark._jvm, spark._jsparkSession.sessionState().newHadoopConf()
    if (jvm := submitted_jvm()) is None:
        raise ValueError(
            "this process has no Spark session to open it with. In a program, start one first. "
            f"For `sparkdl status`, `stop`, `report` and `export`, which start none, use {_INSTEAD}"
        )
    spark_conf = jvm.org.apache.spark.SparkConf()
    return jvm, jvm.org.apache.spark.deploy.SparkHadoopUtil.get().newConfiguration(spark_conf)


@contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except (Py4JJavaError, PySparkException) as error:
        thrown, gateway = getattr(error, "java_exception", None), SparkContext._gateway
        kinds = (
            kind
            for name, kind in _KINDS.items()
            if thrown is not None and is_instance_of(gateway, thrown, name)
        )
        raise next(kinds, OSError)(without_credentials(root_cause(error))) from error
    except Py4JError as error:
        raise OSError(f"Spark's JVM did not answer: {root_cause(error)}") from error
