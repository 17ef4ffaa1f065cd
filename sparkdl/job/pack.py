"""Packs sparkdl and what it needs as a virtual environment, for spark-submit's --archives.

venv-pack refuses a package that is installed from a checkout, and takes all of an environment,
Spark's own jars too. This follows the installed packages' records instead.
"""

import io
import os
import re
import sys
import tarfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import metadata
from itertools import islice
from pathlib import Path

from sparkdl import _checks
from sparkdl._storage import Folder

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

PACKAGE = Path(__file__).resolve().parent.parent
_LEFT_OUT = {"sparkdl-train", "pyspark"}  # Spark gives each executor the PySpark that matches it
_FIRST_MEMBERS = ["bin/python", "pyvenv.cfg"]


def pack(path: str | os.PathLike[str], packages: Sequence[str] = ()) -> None:
    """Write the archive, with further installed `packages`. It links to this machine's base
    interpreter, so every node needs that at the same path."""
    target = Path(path)
    if not target.name.endswith((".tar.gz", ".tgz")):
        _checks.refuse("path", "a name that ends in .tar.gz", str(path))
    if target.exists() and not _is_packed(target):
        raise ValueError(f"{target} exists, and sparkdl did not pack it; choose another name")
    files = dict(_own_files())
    for distribution in _with_requirements([*_own_requirements(), *packages]):
        files |= dict(_files_of(distribution))

    interpreter = Path(sys.executable).resolve()
    if interpreter.is_relative_to(sys.prefix):  # no environment, or one that was made with copies
        interpreter = Path(sys.base_prefix, "bin", "python{}.{}".format(*sys.version_info))
    link, settings = map(tarfile.TarInfo, _FIRST_MEMBERS)
    link.type, link.linkname = tarfile.SYMTYPE, str(interpreter)
    text = f"home = {interpreter.parent}\ninclude-system-site-packages = false\n".encode()
    settings.size = len(text)
    site = "lib/python{}.{}/site-packages".format(*sys.version_info)

    try:
        with (
            Folder(target.parent.resolve(strict=True)).writing(target.name) as stream,
            tarfile.open(target, "w:gz", stream, compresslevel=1, dereference=True) as archive,
        ):
            archive.addfile(link)
            archive.addfile(settings, io.BytesIO(text))
            for name, source in sorted(files.items()):
                archive.add(source, f"{site}/{name}", recursive=False)
    except OSError as error:
        raise type(error)(f"cannot write {target}: {error}") from error


def _is_packed(path: Path) -> bool:
    with suppress(tarfile.TarError, EOFError, OSError), tarfile.open(path, "r:gz") as archive:
        return [each.name for each in islice(archive, len(_FIRST_MEMBERS))] == _FIRST_MEMBERS
    return False


def _own_files() -> Iterator[tuple[str, Path]]:
    for path in PACKAGE.rglob("*"):
        if path.is_file() and "__pycache__" not in path.parts:
            yield path.relative_to(PACKAGE.parent).as_posix(), path


def _own_requirements() -> list[str]:
    try:
        return _installed(metadata.requires("sparkdl-train") or [])
    except metadata.PackageNotFoundError:  # a checkout that is only on the path
        project = tomllib.loads(PACKAGE.with_name("pyproject.toml").read_text("utf-8"))
        return _installed(project["project"]["dependencies"])


def _installed(requirements: Sequence[str]) -> list[str]:
    """The names, without those of extras. One that is absent is for another platform."""
    plain = [each for each in requirements if "extra" not in each.partition(";")[2]]
    names = [re.split(r"[^\w.-]", each)[0] for each in plain]
    return [name for name in names if any(metadata.distributions(name=name))]


def _with_requirements(names: list[str]) -> Iterator[metadata.Distribution]:
    seen = set(_LEFT_OUT)
    while names:
        name = re.sub(r"[-_.]+", "-", names.pop()).lower()
        if name in seen:
            continue
        seen.add(name)
        try:
            distribution = metadata.distribution(name)
        except metadata.PackageNotFoundError:
            _checks.refuse("packages", "the names of installed packages", name)
        names += _installed(distribution.requires or [])
        yield distribution


def _files_of(distribution: metadata.Distribution) -> Iterator[tuple[str, Path]]:
    origin = distribution.read_text("direct_url.json") or ""
    if not distribution.files or re.search(r'"editable":\s*true', origin):
        raise ValueError(
            f"cannot tell which files make up {distribution.name}: "
            "install it with pip, and without --editable"
        )
    for file in distribution.files:
        path = Path(file.locate())
        if ".." not in file.parts and path.is_file():  # scripts lie outside, and are of no use
            yield file.as_posix(), path
