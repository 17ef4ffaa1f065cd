"""Replacing a saved stage without a moment at which its folder holds none.

Spark Connect can write, list and delete files, but cannot rename them. So each save is a
generation, with a folder for its data, and it is committed by adding a file to `metadata/`. A
reader takes the highest generation there. Only then is everything else removed.
"""

import json
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from pyspark.errors import AnalysisException
from pyspark.ml.util import MLWriter
from pyspark.sql import SparkSession

from sparkdl.spark.ml.pieces import check_saved, literal
from sparkdl.spark.turns import is_connect

_METADATA = "metadata"


def generation_of(metadata: str) -> int:
    """Version 1 has none, and nor has what another class saved."""
    with suppress(LookupError, OverflowError, RecursionError, TypeError, ValueError):
        return max(0, int(json.loads(metadata)["sparkdl"]["generation"]))
    return 0


class Generations:
    def __init__(self, spark: SparkSession, path: str) -> None:
        self._spark, self._path = spark, path
        self._metadata = f"{path}/{_METADATA}"

    def data(self, generation: int) -> str:
        return f"{self._path}/{_data_name(generation)}"

    def newest(self) -> str:
        """Its metadata."""
        return max(self._lines(), key=generation_of, default="")

    def make_room(self) -> int:
        """The generation to write next. Only what is no part of a saved stage is removed."""
        try:
            lines = self._lines()
        except AnalysisException as error:
            if _condition(error) != "PATH_NOT_FOUND":
                raise
            lines = []
        if not lines:
            self._remove(self._path)
            return 0
        generation = max(map(generation_of, lines)) + 1
        # What a killed save left. Hadoop would commit its metadata together with ours.
        self._remove(self.data(generation))
        self._remove(f"{self._metadata}/_temporary")
        return generation

    def begin(self, metadata: str) -> None:
        """For the first generation. Spark refuses if a stage is there."""
        self._add(metadata, "error")

    def commit(self, metadata: str) -> None:
        """For a later one, whose data is whole."""
        earlier = self._files(self._metadata)
        self._add(metadata, "append")
        # Spark lists whole URIs, and leaves out names that begin with a dot or an underscore.
        root = min(self._files(self._metadata) - earlier).rsplit("/", 2)[0] + "/"
        outdated = {uri.removeprefix(root) for uri in earlier}
        children = {uri.removeprefix(root).split("/")[0] for uri in self._files(self._path)}
        children -= {_METADATA, _data_name(generation_of(metadata))}
        for name in (*outdated, *children):
            self._remove(f"{self._path}/{unquote(name)}")

    def _lines(self) -> list[str]:
        return [row[0] for row in self._spark.read.text(literal(self._metadata)).collect()]

    def _add(self, line: str, mode: str) -> None:
        frame = self._spark.createDataFrame([(line,)], "value string")
        frame.coalesce(1).write.mode(mode).text(self._metadata)
        lines = self._spark.read.text(literal(self._metadata))
        check_saved(lines.where(lines.value == line), 1, self._metadata)

    def _files(self, folder: str) -> set[str]:
        reader = self._spark.read.option("recursiveFileLookup", True)
        return set(reader.text(literal(folder)).inputFiles())

    def _remove(self, path: str) -> None:
        if is_connect(self._spark):
            from pyspark.ml.connect.readwrite import RemoteMLWriter

            RemoteMLWriter.handleOverwrite(path, True)
        else:
            MLWriter().session(self._spark)._handleOverwrite(path)


def _data_name(generation: int) -> str:
    return f"data-{generation}" if generation else "data"


def _condition(error: Any) -> str | None:
    """PySpark 4 renamed the method, and warns of the old name."""
    name: str | None = (getattr(error, "getCondition", None) or error.getErrorClass)()
    return name
