"""Image files, and Spark's image struct, as (C, H, W) values from 0 to 255: grey, RGB or RGBA."""

import io
import re
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile
from PIL.BmpImagePlugin import BmpImageFile
from PIL.GifImagePlugin import GifImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.TiffImagePlugin import TiffImageFile
from PIL.WebPImagePlugin import WebPImageFile

from sparkdl.data import kinds
from sparkdl.data.cells import Cells
from sparkdl.data.faults import DataError, Report
from sparkdl.data.fields import Field

LARGEST_IMAGE = 2**26  # pixels
LARGEST_FILE = 2**28  # bytes

MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_SPARK_MODES = {1: "L", 3: "BGR", 4: "BGRA"}
_FORMATS: dict[bytes, type[ImageFile.ImageFile]] = {  # by how a file begins
    b"\xff\xd8\xff": JpegImageFile,
    b"\x89PNG": PngImageFile,
    rb"BM.{4}\0{4}": BmpImageFile,
    rb"GIF8[79]a": GifImageFile,
    rb"II[*+]\0|MM\0[*+]": TiffImageFile,
    rb"RIFF.{4}WEBP": WebPImageFile,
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
_LUMA = 0.299, 0.587, 0.114


def decode(column: pa.Array, field: Field, report: Report) -> Cells:
    """Each image brought to the field's shape. An int64 field is a mask: its values are classes.

    The values are bytes, or floats if an image has finer levels.
    """
    channels, height, width = field.image
    pixels: NDArray[Any] = np.zeros((len(column), *field.shape), dtype=np.uint8)
    for row, value in enumerate(kinds.plain(column)):
        try:
            planes = _fit(_load(value), channels, (width, height), field.dtype == "int64")
        except DataError as error:
            report(np.array([row]), str(error))
        else:
            pixels = pixels.astype(np.promote_types(pixels.dtype, planes.dtype), copy=False)
            field.channels_first(pixels)[row] = planes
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
    reader = next((x for magic, x in _FORMATS.items() if re.match(magic, data, re.DOTALL)), None)
    if reader is None:
        found = f"{len(data):,} bytes that begin {data[:12]!r}"
        raise DataError(f"expected a BMP, GIF, TIFF, WebP, JPEG or PNG image, got {found}")
    try:
        image = _open(reader, data)
        _check_size(image.height, image.width)
        form = image.info["stored as"] = image.tile[0][3] if reader is PngImageFile else None
        image.load()
        if form in _CUT_SHORT[1:]:
            image.info["low bytes"] = _upright(_low_bytes(data))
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


def _low_bytes(png: bytes) -> Image.Image:
    """Pillow keeps the high bytes of 16-bit colours. In the other byte order, it keeps the low."""
    image = PngImageFile(io.BytesIO(png))
    *place, form = image.tile[0]
    image.tile = [(*place, str(form).replace("16B", "16L"))]  # type: ignore[list-item]
    image.load()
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
    elif image.mode[0] in "IF" or "low bytes" in image.info:
        planes = _fine_planes(image, channels, size)
        return planes.astype(np.uint8) if mask else planes
    elif "transparency" in image.info:
        image = image.convert("RGBA")
    resampling = Image.Resampling.NEAREST if mask else Image.Resampling.BILINEAR
    pixels = np.asarray(image.convert(MODES[channels]).resize(size, resampling))
    return np.atleast_3d(pixels).transpose(2, 0, 1)


def _fine_planes(image: Image.Image, channels: int, size: tuple[int, int]) -> NDArray[Any]:
    """Levels that Pillow's conversion would clip or merge. 65,535 becomes 255, and floats stay."""
    levels = np.atleast_3d(np.asarray(image, np.float32))
    if "low bytes" in image.info:
        levels = levels * 256 + np.asarray(image.info["low bytes"])
    planes = list(levels.transpose(2, 0, 1) / (1 if image.mode == "F" else 257))
    if channels == 1:
        planes = [np.average(planes[:3], axis=0, weights=_LUMA) if planes[1:] else planes[0]]
    else:
        planes = [*(planes if planes[1:] else planes * 3), np.full_like(planes[0], 255)][:channels]
    images = (Image.fromarray(each.astype(np.float32)) for each in planes)
    return np.stack([np.asarray(each.resize(size, Image.Resampling.BILINEAR)) for each in images])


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
