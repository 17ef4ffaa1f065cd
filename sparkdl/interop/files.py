"""ONNX files, and the external data beside them."""

import os
from collections.abc import Iterator
from pathlib import Path

from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]
from onnx import GraphProto, ModelProto, TensorProto

from sparkdl import _checks
from sparkdl._storage import Folder, Location

LARGEST_FILE = 2**31 - 1  # protobuf's limit
LARGEST_INLINE = 2**30  # more weights than this go in a file of their own


def local(path: Location) -> Path:
    text = os.fspath(path) if isinstance(path, str | os.PathLike) else ""
    if not isinstance(text, str) or not text or "://" in text:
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
    folder, tensors = Folder(file.parent), model.graph.initializer
    if sum(len(tensor.raw_data) for tensor in tensors) > LARGEST_INLINE:
        name, data = f"{file.name}.data", bytearray()
        for tensor in tensors:
            place = {"location": name, "offset": len(data), "length": len(tensor.raw_data)}
            data += tensor.raw_data
            tensor.ClearField("raw_data")
            tensor.data_location = TensorProto.EXTERNAL
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
        folder.write(name, bytes(data))
    folder.write(file.name, model.SerializeToString())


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
