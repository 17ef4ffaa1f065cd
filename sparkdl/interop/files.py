"""ONNX files, and the external data beside them."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from google.protobuf.message import (  # type: ignore[import-untyped, unused-ignore]
    DecodeError,
    EncodeError,
)
from onnx import GraphProto, ModelProto, TensorProto

from sparkdl import _checks
from sparkdl._locations import is_uri
from sparkdl._storage import Folder, Location

LARGEST_FILE = 2**31 - 1  # protobuf's limit
LARGEST_INLINE = 2**30  # more weights than this go in a file of their own


def local(path: Location) -> Path:
    text = os.fspath(path) if isinstance(path, str | os.PathLike) else ""
    if not isinstance(text, str) or not text or is_uri(text):
        _checks.refuse("path", "a local file's path", path)
    return Path(text).expanduser()


def read(file: Path) -> ModelProto:
    """The model, with all its external data inside it."""
    data = Folder(file.parent).read(file.name, LARGEST_FILE)
    try:
        model: ModelProto = ModelProto.FromString(data)
    except (DecodeError, UnicodeDecodeError):
        model = ModelProto()
    if not (model.graph.output and model.opset_import):
        raise ValueError("it is truncated, or is not an ONNX file")
    for tensor in _tensors(model.graph):
        if tensor.data_location == TensorProto.EXTERNAL:
            tensor.raw_data = _external(tensor, file.parent.resolve())
            tensor.data_location = TensorProto.DEFAULT
            del tensor.external_data[:]
    return model


def write(model: ModelProto, file: Path) -> None:
    """An earlier file there stays whole, with its own external data, until this one replaces it."""
    folder, tensors = Folder(file.parent), model.graph.initializer
    weights: list[bytes] = []
    names = [f"{file.name}.data"]
    if sum(len(tensor.raw_data) for tensor in tensors) > LARGEST_INLINE:
        for tensor in tensors:
            weights.append(tensor.raw_data)
            tensor.ClearField("raw_data")
        if names[0] in folder.names():  # The earlier file needs it, so first go by another name.
            names.insert(0, f"{file.name}.{uuid.uuid4().hex}.data")
    for name in names:
        text = _serialised(_referring(model, weights, name) if weights else model, file)
        if weights:
            with folder.writing(name) as stream:
                for data in weights:
                    stream.write(data)
        folder.write(file.name, text)
    for name in folder.names():
        if re.fullmatch(re.escape(file.name) + r"\.[0-9a-f]{32}\.data", name):
            folder.remove(name)


def _referring(model: ModelProto, weights: list[bytes], name: str) -> ModelProto:
    """Points its initializers at a file that holds `weights`, one after another."""
    offset = 0
    for tensor, data in zip(model.graph.initializer, weights, strict=True):
        tensor.data_location = TensorProto.EXTERNAL
        del tensor.external_data[:]
        for key, value in {"location": name, "offset": offset, "length": len(data)}.items():
            tensor.external_data.add(key=key, value=str(value))
        offset += len(data)
    return model


def _serialised(model: ModelProto, file: Path) -> bytes:
    with suppress(EncodeError):  # which some versions of protobuf raise past their limit
        text: bytes = model.SerializeToString()
        if len(text) <= LARGEST_FILE:
            return text
    raise ValueError(
        f"cannot export {file}: an ONNX file may have at most {LARGEST_FILE:,} bytes, and this "
        "model's graph, vocabularies and class names take it past that"
    )


def _tensors(graph: GraphProto) -> Iterator[TensorProto]:
    yield from graph.initializer
    for node in graph.node:
        for attribute in node.attribute:
            yield attribute.t
            if attribute.HasField("g"):
                yield from _tensors(attribute.g)


def _external(tensor: TensorProto, folder: Path) -> bytes:
    place = {entry.key: entry.value for entry in tensor.external_data}
    location = str(place.get("location", ""))
    where = f"the external data of {tensor.name!r}, {location!r},"
    file = Path(os.path.realpath(folder / location))
    if not file.is_relative_to(folder):
        raise ValueError(f"{where} lies outside the model's folder")
    if not file.is_file():
        raise ValueError(f"{where} is missing: keep that file beside the model")
    if not all(str(place.get(key, 0)).isdecimal() for key in ("offset", "length")):
        raise ValueError(f"{where} has an offset or a length that is not a whole number")
    size, offset = file.stat().st_size, int(place.get("offset", 0))
    end = offset + int(place["length"]) if "length" in place else max(offset, size)
    if end > size:
        raise ValueError(f"{where} is truncated: expected {end:,} bytes or more, got {size:,}")
    with file.open("rb") as stream:
        stream.seek(offset)
        return stream.read(end - offset)
