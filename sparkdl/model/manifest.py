"""A model's `Description` as two texts of JSON: the manifest, and the file of its columns.

The manifest holds the network and the other files' checksums. What was learnt about the columns,
such as vocabularies, class names and a tokenizer, grows with the data, and so is kept out of it.
"""

import dataclasses
import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from sparkdl import _checks
from sparkdl.graph.codec import decode, encode
from sparkdl.model import format1, format1_spelling
from sparkdl.model.state import DTYPES, Description

FORMAT = "sparkdl-model"
VERSION = 2
NAME = "model.json"

_NETWORK = ("graph", "dtype")  # the fields of a `Description` that the manifest holds


class Manifest(NamedTuple):
    """`arrays` and `columns` are checksums. Version 1 has its columns in `model`."""

    version: int
    arrays: str
    columns: str | None
    model: Any

    @classmethod
    def of(cls, text: bytes) -> "Manifest":
        with _malformed():
            header = json.loads(text)
        if not isinstance(header, dict) or header.get("format") != FORMAT:
            raise ValueError(f"{NAME} does not describe a sparkdl model")
        version = _checks.integer("version", header.get("version"))
        if version > VERSION:
            raise ValueError(too_new(version, VERSION))
        columns = _checksum_in(header, "columns") if "columns" in header else None
        return cls(version, _checksum_in(header, "sha256"), columns, header.get("model"))

    @property
    def arrays_file(self) -> str:
        return f"weights-{self.arrays[:16]}.safetensors"

    @property
    def columns_file(self) -> str | None:
        return self.columns and f"columns-{self.columns[:16]}.json"

    def description(self, columns: bytes = b"") -> Description:
        """Without `columns`, it is the network's alone."""
        with _malformed():
            fields = self.model | (json.loads(columns) if columns else {})
            description = _decoded(fields, self.version)
            _checks.choice("dtype", description.dtype, DTYPES)
            description.graph.validate()
        return description

    def checked(self, columns: bytes) -> bytes:
        if (_checksum(columns) if columns else None) != self.columns:
            raise ValueError(f"{self.columns_file} is damaged: its checksum does not match")
        return columns


def too_new(version: int, newest: int) -> str:
    return f"its format version is {version}, and this sparkdl reads up to {newest}: upgrade it"


def texts(description: Description, arrays: str) -> tuple[bytes, bytes]:
    """The manifest for arrays with that checksum, and the columns, which may be empty."""
    learnt = _given_fields(description)
    network = {name: learnt.pop(name) for name in _NETWORK}
    header = {"format": FORMAT, "version": VERSION, "sha256": arrays, "model": network}
    if not learnt:
        return _json(header), b""
    columns = _json(learnt, escaped=False)
    return _json(header | {"columns": _checksum(columns)}), columns


def identity(description: Description, arrays: str) -> bytes:
    """Version 1's manifest. Folders of checkpoints are named after it, so it must never change."""
    description = dataclasses.replace(description, features=(), target=None)
    model: dict[str, Any] = dict.fromkeys(_NETWORK) | {"class_names": None, "vocabularies": []}
    model |= _given_fields(description) | {"graph": format1_spelling.spelled(description.graph)}
    return _json({"format": FORMAT, "version": 1, "sha256": arrays, "model": model})


def _decoded(fields: dict[str, Any], version: int) -> Description:
    """Every saved graph is read here."""
    if version == 1:
        fields = fields | {"graph": format1.migrated(fields["graph"])}
    return decode(Description, fields, "model")


def _given_fields(description: Description) -> dict[str, Any]:
    """As JSON, without those that are at their defaults."""
    defaults = {each.name: encode(each.default) for each in dataclasses.fields(description)}
    return {name: value for name, value in encode(description).items() if value != defaults[name]}


def _json(value: object, escaped: bool = True) -> bytes:
    """Python spells a file's name that is not UTF-8 with lone surrogates. `loads` takes them."""
    text = json.dumps(value, ensure_ascii=escaped, separators=(",", ":"))
    return text.encode(errors="surrogatepass")


def _checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _checksum_in(header: dict[str, Any], key: str) -> str:
    if not isinstance(found := header.get(key), str) or not re.fullmatch("[0-9a-f]{64}", found):
        raise ValueError(f"{NAME} has no checksum under {key!r}")
    return found


@contextmanager
def _malformed() -> Iterator[None]:
    """Primitives trust their operands' count and rank, which tracing gives and a file may not."""
    try:
        yield
    except json.JSONDecodeError as error:
        raise ValueError(f"{NAME} is not JSON: {error}") from None
    except (
        ArithmeticError,
        AssertionError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
    ) as error:
        raise ValueError(f"{NAME} describes no valid network: {error!r}") from None
