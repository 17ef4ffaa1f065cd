"""A model as a folder, or as a stream for those who keep it elsewhere.

A folder's arrays and columns are named after their checksums, and model.json is written last. So a
reader sees the old model or the new one, even on a store that cannot rename.
"""

import io
import json
import re
from collections.abc import Mapping
from contextlib import suppress

from sparkdl._storage import Folder, Location
from sparkdl.graph import Array
from sparkdl.model import array_files, manifest
from sparkdl.model.manifest import Manifest
from sparkdl.model.state import Description, State

LARGEST_MANIFEST = 2**28
LARGEST_COLUMNS = 2**33

_OWN_FILE = re.compile(r"weights-[0-9a-f]{16}\.safetensors|columns-[0-9a-f]{16}\.json")
_ATTEMPTS = 10


class _Changed(Exception):
    """The arrays that were written are not those that the file is named after."""


def write(state: State, sink: array_files.Sink) -> bytes:
    """Streams the arrays. Returns the description: a line of manifest, and a line of columns."""
    return b"\n".join(manifest.texts(state.description, array_files.write(state.arrays(), sink)))


def read(description: bytes, source: array_files.Source) -> State:
    text, _, columns = description.partition(b"\n")
    return _filled(Manifest.of(text), columns, source)


def serialise(state: State) -> tuple[bytes, bytes]:
    """The description and the arrays."""
    arrays = io.BytesIO()
    return write(state, arrays.write), arrays.getvalue()


def deserialise(description: bytes, arrays: bytes) -> State:
    return read(description, io.BytesIO(arrays).read)


def identity(state: State) -> bytes:
    """The same for the same model, whichever format it would be saved in."""
    return manifest.identity(state.description, array_files.checksum_of(state.arrays()))


def check_readable(description: Description) -> None:
    """Raises what reading would, for a network that it does not take."""
    network = Description(description.graph, description.dtype)
    Manifest.of(manifest.texts(network, "0" * 64)[0]).description()


def save(state: State, location: Location) -> None:
    folder = Folder(location)
    try:
        check_readable(state.description)
        _refuse_foreign(folder)
        for _ in range(_ATTEMPTS):
            _replace(folder, state)
            # Another save may have taken this one's files for a killed one's, and removed them.
            if _in_use(folder) <= set(folder.names()):
                return
        raise OSError("other saves keep removing its files")
    except OSError as error:
        raise OSError(f"cannot save a model in {folder}: {error}") from error
    except ValueError as error:
        raise ValueError(f"cannot save a model in {folder}: {error}") from None


def load(location: Location) -> State:
    folder = Folder(location)
    try:
        saved = _manifest(folder)
        while True:
            try:
                return _opened(folder, saved)
            except OSError:
                # A save may have removed these files. The manifest then names the new ones.
                failed, saved = saved, _manifest(folder)
                if _files(saved) == _files(failed):
                    raise
    except (OSError, ValueError) as error:
        raise ValueError(f"cannot load a model from {folder}: {error}") from None


def _replace(folder: Folder, state: State) -> None:
    """Also removes the earlier model's files, and those of saves that never ended."""
    earlier = set(filter(_OWN_FILE.fullmatch, folder.names()))
    arrays = state.arrays()
    try:
        _commit(folder, state.description, arrays)
    except _Changed:  # by a fit on another thread
        _commit(folder, state.description, {name: each.copy() for name, each in arrays.items()})
    _remove_unused(folder, earlier)


def _commit(folder: Folder, description: Description, arrays: Mapping[str, Array]) -> None:
    text, columns = manifest.texts(description, array_files.checksum_of(arrays))
    _check_size(manifest.NAME, text, LARGEST_MANIFEST)
    _check_size("its vocabularies and class names", columns, LARGEST_COLUMNS)
    saved = Manifest.of(text)
    try:
        with folder.writing(saved.arrays_file) as stream:
            if array_files.write(arrays, stream.write) != saved.arrays:
                raise _Changed
        if saved.columns_file:
            folder.write(saved.columns_file, columns)
        folder.write(manifest.NAME, text)
    except OSError:
        with suppress(OSError):  # on a full disk, they would be in the next save's way
            _remove_unused(folder, _files(saved))
        raise


def _check_size(name: str, data: bytes, limit: int) -> None:
    if len(data) > limit:
        raise ValueError(f"expected {name} to have at most {limit:,} bytes, got {len(data):,}")


def _remove_unused(folder: Folder, names: set[str]) -> None:
    for name in names - _in_use(folder):
        folder.remove(name)


def _in_use(folder: Folder) -> set[str]:
    try:
        return _files(_manifest(folder))
    except FileNotFoundError:
        return set()
    except ValueError:  # there is no telling which files it needs
        return set(folder.names())


def _files(saved: Manifest) -> set[str]:
    return set(filter(None, (saved.arrays_file, saved.columns_file)))


def _refuse_foreign(folder: Folder) -> None:
    try:
        header = json.loads(folder.read(_inside(folder, manifest.NAME), LARGEST_MANIFEST))
    except (FileNotFoundError, RecursionError, ValueError):
        return
    if not isinstance(header, dict) or header.get("format") != manifest.FORMAT:
        raise ValueError(f"it holds another program's {manifest.NAME}, which is left as it is")


def _manifest(folder: Folder) -> Manifest:
    return Manifest.of(folder.read(_inside(folder, manifest.NAME), LARGEST_MANIFEST))


def _opened(folder: Folder, saved: Manifest) -> State:
    name = saved.columns_file
    columns = folder.read(_inside(folder, name), LARGEST_COLUMNS) if name else b""
    with folder.reading(_inside(folder, saved.arrays_file)) as stream:
        return _filled(saved, columns, stream.read)


def _inside(folder: Folder, name: str) -> str:
    if folder.leads_outside(name):
        raise ValueError(f"{name} is a link that leads out of the folder: copy the file in")
    return name


def _filled(saved: Manifest, columns: bytes, source: array_files.Source) -> State:
    state = State(saved.description(saved.checked(columns)))
    try:
        array_files.read(source, saved.arrays, into=state.arrays())
    except ValueError as error:
        raise ValueError(f"{saved.arrays_file} is damaged: {error}") from None
    return state
