"""JPEG and PNG bytes, and Spark's image struct, as (C, H, W) bytes: grey, RGB or RGBA."""

import io
import re
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, JpegImagePlugin, PngImagePlugin

from sparkdl.data import kinds
from sparkdl.data.cells import Cells
from sparkdl.data.faults import DataError, Report
from sparkdl.data.fields import Field

LARGEST_IMAGE = 2**26  # pixels
LARGEST_FILE = 2**28  # bytes

MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_SPARK_MODES = {1: "L", 3: "BGR", 4: "BGRA"}
_FORMATS: dict[bytes, type[ImageFile.ImageFile]] = {
    b"\xff\xd8\xff": JpegImagePlugin.JpegImageFile,
    b"\x89PNG": PngImagePlugin.PngImageFile,
}
_EXIF_SEGMENT = re.compile(rb"(\xff\xe1..)Exif", re.DOTALL)
_UPRIGHT = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# Pillow brings a PNG's samples to 8 bits. These are by its names for how they are stored.
_STRETCHED_BY = {"L;2": 85, "L;4": 17}
_CUT_SHORT = ("LA;16B", "RGB;16B", "RGBA;16B")


def decode(column: pa.Array, field: Field, report: Report) -> Cells:
    """Each image brought to the field's shape. An int64 field is a mask: its values are classes."""
    channels, height, width = field.image
    pixels = np.zeros((len(column), *field.shape), dtype=np.uint8)
    planes = field.channels_first(pixels)
    for row, value in enumerate(kinds.plain(column)):
        try:
            planes[row] = _fit(_load(value), channels, (width, height), field.dtype == "int64")
        except DataError as error:
            report(np.array([row]), str(error))
    shapes = np.tile(field.shape, (len(column), 1))
    return Cells(pa.array(pixels.ravel()), np.full(len(column), field.size), shapes)


def shapes_of(column: pa.Array, report: Report) -> list[tuple[int, ...]]:
    """(1 or 3, H, W) of each image that can be read."""
    shapes: list[tuple[int, ...]] = []
    for row, value in enumerate(kinds.plain(column)):
        try:
            image = _load(value)
        except DataError as error:
            report(np.array([row]), str(error))
        else:
            grey = image.mode != "P" and Image.getmodebase(image.mode) == "L"
            shapes.append((1 if grey else 3, image.height, image.width))
    return shapes


def _load(value: pa.Scalar) -> Image.Image:
    if not value.is_valid:
        raise DataError("expected an image, got null")
    return _from_struct(value) if pa.types.is_struct(value.type) else _from_file(value.as_buffer())


def _from_file(buffer: pa.Buffer) -> Image.Image:
    if buffer.size > LARGEST_FILE:
        raise DataError(f"expected an image of at most {LARGEST_FILE:,} bytes, got {buffer.size:,}")
    data = buffer.to_pybytes()
    reader = next((each for magic, each in _FORMATS.items() if data.startswith(magic)), None)
    if reader is None:
        found = f"{len(data):,} bytes that begin {data[:12]!r}"
        raise DataError(f"expected a JPEG or PNG image, got {found}")
    try:
        image = _open(reader, data)
        _check_size(image.height, image.width)
        image.info["stored as"] = image.tile[0][3]
        image.load()
    except (DataError, MemoryError):
        raise
    except Exception as error:  # Pillow's parsers raise many kinds
        raise DataError(f"expected an image, got a corrupt {reader.format} ({error})") from None
    return _upright(image)


def _open(reader: type[ImageFile.ImageFile], data: bytes) -> ImageFile.ImageFile:
    """Pillow seeks a JPEG's resolution in its EXIF, and may fail there. The pixels need none."""
    try:
        return reader(io.BytesIO(data))
    except SyntaxError:
        if not (segment := _EXIF_SEGMENT.search(data)):
            raise
    image = reader(io.BytesIO(_EXIF_SEGMENT.sub(rb"\1Skip", data)))
    image.info["exif"] = data[segment.end(1) :][: 2**16]
    return image


def _upright(image: Image.Image) -> Image.Image:
    """Not Pillow's `exif_transpose`, which writes all tags back and so fails on any damaged one."""
    try:
        turn = _UPRIGHT[image.getexif()[ExifTags.Base.Orientation]]
    except Exception:  # no orientation, or none that can be read
        return image
    return image.transpose(turn)


def _from_struct(value: pa.StructScalar) -> Image.Image:
    height, width, channels = (value[name].as_py() for name in ("height", "width", "nChannels"))
    data = value["data"].as_py() or b""
    if channels not in MODES or min(height or 0, width or 0) < 1:
        raise DataError("expected an image, got a corrupt one that Spark could not decode")
    _check_size(height, width)
    if len(data) != height * width * channels:
        needed = f"{height * width * channels:,} bytes for {height} x {width} x {channels}"
        raise DataError(f"expected an image with {needed}, got {len(data):,}")
    return Image.frombytes(MODES[channels], (width, height), data, "raw", _SPARK_MODES[channels])


def _check_size(height: int, width: int) -> None:
    if height * width > LARGEST_IMAGE:
        raise DataError(
            f"expected an image of at most {LARGEST_IMAGE:,} pixels, got {height} x {width}"
        )


def _fit(image: Image.Image, channels: int, size: tuple[int, int], mask: bool) -> NDArray[Any]:
    if mask and channels == 1:
        image = _classes(image)
    elif image.mode.startswith("I"):  # 16 bits, which Pillow's conversion would clip
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif "transparency" in image.info:
        image = image.convert("RGBA")
    resampling = Image.Resampling.NEAREST if mask else Image.Resampling.BILINEAR
    pixels = np.asarray(image.convert(MODES[channels]).resize(size, resampling))
    return np.atleast_3d(pixels).transpose(2, 0, 1)


def _classes(image: Image.Image) -> Image.Image:
    """A mask's stored numbers: a palette's indices, not the brightness of its colours."""
    stored, form = np.atleast_3d(np.asarray(image)), image.info.get("stored as")
    if form in _CUT_SHORT:
        raise DataError("expected an image of classes with one channel if it has 16 bits, got more")
    if stored.shape[2] >= 3 and (stored[..., :3] != stored[..., :1]).any():
        raise DataError("expected a grey or palette image of classes, got a colour image")
    if stored.max() > 255:
        raise DataError(f"expected an image of classes up to 255, got {stored.max()}")
    return Image.fromarray(stored[..., 0].astype(np.uint8) // _STRETCHED_BY.get(str(form), 1))
