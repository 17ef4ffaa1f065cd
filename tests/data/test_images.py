import io
import re
import struct
import zlib

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image, ImageOps

from sparkdl.data import Augment, DataError, Field, arrays_to_batches, row_shape
from tests.data.tables import batch, build, fill, read

RGBA = np.random.default_rng(0).integers(0, 256, (4, 6, 4), dtype=np.uint8)
RGB, GREY = RGBA[..., :3], RGBA[..., 0]
COLOUR = Field(("x",), (3, 4, 6), "float32")


def encoded(image, kind="PNG", **options):
    file = io.BytesIO()
    image = image if isinstance(image, Image.Image) else Image.fromarray(image)
    image.save(file, kind, **options)
    return file.getvalue()


def spark_image(pixels, **changes):
    height, width, channels = np.atleast_3d(pixels).shape
    stored = pixels if channels == 1 else pixels[..., [2, 1, 0, 3][:channels]]
    mode = {1: 0, 3: 16, 4: 24}[channels]
    members = {"height": height, "width": width, "nChannels": channels, "mode": mode}
    return {"origin": "file:///a.png", **members, "data": stored.tobytes(), **changes}


def claiming_size(side):
    png = encoded(GREY)
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


@pytest.mark.parametrize("store", [encoded, spark_image])
def test_grey_rgb_and_rgba_are_brought_to_the_channels(store):
    data = batch(x=[store(GREY), store(RGB), store(RGBA)])
    colour = RGB.transpose(2, 0, 1)
    np.testing.assert_array_equal(read(data, COLOUR), [[GREY] * 3, colour, colour])
    with_alpha = read(data, Field(("x",), (4, 4, 6), "float32"))
    np.testing.assert_array_equal(with_alpha[:, 3], [np.full((4, 6), 255)] * 2 + [RGBA[..., 3]])
    luma = RGB @ [0.299, 0.587, 0.114]
    np.testing.assert_allclose(
        read(data, Field(("x",), (4, 6), "float32")), [GREY, luma, luma], atol=0.51
    )
    assert row_shape(data, ["x"]) == (3, 4, 6)
    assert row_shape(data[:1], ["x"]) == (1, 4, 6)


def test_other_sizes_and_modes_keep_their_colour():
    orange = Image.new("RGB", (31, 17), (250, 120, 10))
    files = [
        encoded(orange.resize((2, 2))),
        encoded(orange, "JPEG", quality=95),
        encoded(orange, "JPEG", quality=95, progressive=True),
        encoded(orange.convert("CMYK"), "JPEG", quality=95),
        encoded(orange.quantize(4), transparency=b"\x80"),
    ]
    result = read(batch(x=pa.array(files, pa.large_binary())), COLOUR)
    assert np.abs(result.transpose(0, 2, 3, 1) - [250, 120, 10]).max() <= 2


def test_sixteen_bits_are_scaled_and_not_clipped():
    data = batch(x=[encoded(GREY.astype(np.uint16) * 257)])
    np.testing.assert_array_equal(read(data, Field(("x",), (4, 6), "float32"))[0], GREY)


@pytest.mark.parametrize("shape", [(4, 6), (4, 6, 3)])
@pytest.mark.parametrize("memory", [None, 0])
def test_sixteen_bits_keep_their_levels_also_after_pictures_of_eight(shape, memory):
    levels = np.random.default_rng(0).integers(0, 4096, shape)
    fine = png_of(levels, 16, colour_type=2 * (len(shape) - 2))
    batches = [batch(x=[file]) for file in (encoded(RGB), fine, encoded(RGB))]
    with build(batches, [COLOUR], memory=memory) as shard:
        (found,) = fill(shard, [COLOUR])
    expected = [RGB, np.broadcast_to(np.atleast_3d(levels), RGB.shape) / 257, RGB]
    np.testing.assert_allclose(found.transpose(0, 2, 3, 1), expected, rtol=1e-6)


@pytest.mark.parametrize("kind", ["BMP", "GIF", "TIFF", "WEBP"])
def test_other_formats_keep_their_pixels(kind):
    data = batch(x=[file := encoded(RGB, kind, lossless=True), file[:40]])
    np.testing.assert_array_equal(read(data, COLOUR, skip_invalid=True), [RGB.transpose(2, 0, 1)])


def test_a_photograph_is_turned_upright():
    exif = Image.Exif()
    exif[0x0112] = 6  # to be shown a quarter turn clockwise
    data = batch(x=[encoded(np.rot90(RGB), exif=exif)])
    np.testing.assert_array_equal(read(data, COLOUR)[0], RGB.transpose(2, 0, 1))


def test_a_mask_keeps_its_classes_when_resized():
    classes = np.array([[0, 2], [255, 1]], dtype=np.uint8)
    palette = Image.fromarray(classes)
    palette.putpalette(np.random.default_rng(0).bytes(768))
    field = Field(("x",), (4, 4), "int64", "label", limits=(3,), ignore=255)
    result = read(batch(x=[encoded(classes), encoded(palette)]), field)
    np.testing.assert_array_equal(result, [classes.repeat(2, 0).repeat(2, 1)] * 2)
    with pytest.raises(DataError, match="grey or palette image of classes, got a colour image"):
        read(batch(x=[encoded(RGB)]), field)


@pytest.mark.parametrize(
    ("bad", "problem"),
    [
        (None, "got null"),
        (b"", "JPEG or PNG image, got 0 bytes"),
        (b"<html>", "begin b'<html>'"),
        (encoded(RGB)[:60], "corrupt PNG"),
        (encoded(RGB, "JPEG")[:-30], "corrupt JPEG"),
        (claiming_size(100_000), "at most 67,108,864 pixels, got 100000 x 100000"),
        (spark_image(RGB, height=-1, width=-1, nChannels=-1, data=b""), "Spark could not decode"),
        (spark_image(RGB, data=b"abc"), "72 bytes for 4 x 6 x 3, got 3"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_image_is_named_or_skipped(bad, problem):
    good = spark_image(RGB) if isinstance(bad, dict) else encoded(RGB)
    data = batch(x=[good, bad], path=["good.png", "bad.png"])
    with pytest.raises(DataError, match=f"'x': .*{re.escape(problem)}.*\n.*path='bad.png'"):
        read(data, COLOUR)
    np.testing.assert_array_equal(read(data, COLOUR, skip_invalid=True), [RGB.transpose(2, 0, 1)])


def test_augmentation_is_a_flip_and_a_shift_that_a_row_shares():
    how = Augment(flip=True, pad=1)
    mask = np.arange(1, 13).reshape(3, 4)
    arrays = {"x": np.tile([mask, 2 * mask], (300, 1, 1, 1)), "y": np.tile(mask, (300, 1, 1))}
    fields = [
        Field(("x",), (2, 3, 4), "float32", augment=how),
        Field(("y",), (3, 4), "int64", "label", ignore=-100, augment=how),
    ]
    with build(arrays_to_batches(arrays), fields) as shard:
        images, masks = fill(shard, fields, order=(0, 0, 0))
        np.testing.assert_array_equal(fill(shard, fields, 101, 150, (0, 0, 0))[1], masks[101:150])
        assert (fill(shard, fields, order=(0, 1, 0))[1] != masks).any()
        np.testing.assert_array_equal(fill(shard, fields)[0], arrays["x"])

    padded = [np.pad(each, 1, constant_values=-100) for each in (mask, mask[:, ::-1])]
    crops = {p[i : i + 3, j : j + 4].tobytes() for p in padded for i in range(3) for j in range(3)}
    assert {each.tobytes() for each in masks} == crops
    np.testing.assert_array_equal(images, np.stack([masks, 2 * masks], axis=1).clip(0))


def exif(*entries):
    """Each entry is a tag, a type, a count and four bytes."""
    table = b"".join(struct.pack("<HHI4s", *entry) for entry in entries)
    return b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(entries)) + table + bytes(4)


UPSIDE_DOWN = (0x112, 3, 1, b"\3")


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize("dpi", [{}, {"dpi": (72, 72)}])
@pytest.mark.parametrize(
    ("damaged", "turns"),
    [
        (b"Exif\0\0not a TIFF header", 0),
        (b"Exif\0\0II*\0\xff", 0),
        (exif((0x112, 2, 2, b"x")), 0),
        (exif(UPSIDE_DOWN, (0x11A, 2, 4, b"abc")), 2),  # a resolution that is text
        (exif(UPSIDE_DOWN, (0x11A, 7, 1, b"a"), (0x128, 3, 1, b"\2")), 2),  # or one byte
    ],
)
def test_damaged_exif_costs_no_picture(damaged, turns, dpi):
    whole = read(batch(x=[encoded(RGB, "JPEG")]), COLOUR)
    found = read(batch(x=[encoded(RGB, "JPEG", exif=damaged, **dpi)]), COLOUR)
    np.testing.assert_array_equal(found, np.rot90(whole, turns, (2, 3)))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_pillows(orientation):
    file = encoded(RGB, exif=exif((0x112, 3, 1, bytes([orientation]))))
    upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(file)))).transpose(2, 0, 1)
    found = read(batch(x=[file]), Field(("x",), upright.shape, "float32"))
    np.testing.assert_array_equal(found[0], upright)


def png_of(samples, bits, colour_type=0):
    """Pillow writes few of the depths that it reads."""
    places = np.arange(bits)[::-1]
    rows = np.packbits((samples[..., None] >> places & 1).reshape(len(samples), -1), axis=1)
    chunks = [
        b"IHDR" + struct.pack(">IIBB3x", *samples.shape[1::-1], bits, colour_type),
        b"IDAT" + zlib.compress(np.pad(rows, [(0, 0), (1, 0)]).tobytes()),
        b"IEND",
    ]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each))
        for each in chunks
    )


@pytest.mark.parametrize("bits", [1, 2, 4, 8])
def test_a_grey_mask_of_any_depth_keeps_its_classes(bits):
    classes = GREY.astype(int) % 2**bits
    data = batch(x=[png_of(classes, bits)])
    np.testing.assert_array_equal(read(data, Field(("x",), (4, 6), "int64", "label"))[0], classes)
    picture = read(data, Field(("x",), (4, 6), "float32"))[0]
    np.testing.assert_array_equal(picture, classes * 255 // (2**bits - 1))


def test_a_mask_whose_low_bytes_would_be_lost_is_refused():
    data = batch(x=[png_of(np.dstack([GREY.astype(int)] * 3), 16, colour_type=2)])
    with pytest.raises(DataError, match="one channel if it has 16 bits"):
        read(data, Field(("x",), (4, 6), "int64", "label"))
