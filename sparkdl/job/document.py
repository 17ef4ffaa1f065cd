"""A TOML file, with `--set` applied, as plain tables."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sparkdl.files.text import decode

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

LARGEST_FILE = 2**20  # bytes

# What a line that is not TOML often holds, and what to do about it.
_REMEDIES = {
    r"^\s*```": "remove the code fence",
    "[\u2018\u2019\u201c\u201d\u201e]": 'use straight quotes (")',
    "[\xa0\u202f\u200b]": "replace the no-break or invisible space with a plain one",
    r'"[^"]*\\': "put a path with backslashes in single quotes",
    r"=\s*-?\d+,\d": "write numbers with a decimal point, and no commas",
    r"=\s*(True|False|TRUE|FALSE)\b": "write true and false in lower case",
    r"=\s*(None|null)?\s*(#|$)": "give the key a value, or remove it to get its default",
    r"=\s*[^\s\d\"'\[{+-]": "put text in quotes",
}


def read_document(path: Path, overrides: Sequence[str] = ()) -> dict[str, Any]:
    if not path.is_file():
        raise ValueError("there is no such file")
    if path.stat().st_size > LARGEST_FILE:
        raise ValueError(f"expected a TOML file of at most {LARGEST_FILE:,} bytes")
    text = re.sub("\r\n?", "\n", decode(path.read_bytes())[0])
    try:
        document: dict[str, Any] = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise ValueError(_explain(str(error), text.split("\n"))) from None
    for override in overrides:
        _apply(document, override)
    return document


def _explain(message: str, lines: list[str]) -> str:
    place = re.search(r"at line (\d+)", message)
    line = (lines[int(place[1]) - 1] if place else lines[-1])[:200]
    remedies = [remedy for sign, remedy in _REMEDIES.items() if re.search(sign, line)]
    return "\n    ".join([message + "".join(f"; {each}" for each in remedies[:1]), line]).rstrip()


def _apply(document: dict[str, Any], override: str) -> None:
    key, equals, text = override.partition("=")
    *tables, name = (part.strip() for part in key.split("."))
    if not (equals and tables and name):
        raise ValueError(f"--set: expected TABLE.KEY=VALUE, got {override!r}")
    table = document
    for part in tables:
        table = table.setdefault(part, {})
        if not isinstance(table, dict):
            raise ValueError(f"--set {key}: expected {part} to be a table, got {table!r}")
    table[name] = value_of(text)


def value_of(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text.strip()  # The shell has already taken the quotes off.
