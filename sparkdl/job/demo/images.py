"""The demo's images: Fashion-MNIST, by Zalando Research (MIT licence), or else some digits."""

import gzip
import hashlib
import importlib.util
import io
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pooch
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

Pixels = NDArray[np.uint8]
Splits = dict[str, tuple[Pixels, NDArray[np.int64]]]  # "train" and "test": (rows, 28, 28), (rows,)

DEBIAN_FOLDER = Path("/usr/share/datasets/fashion-mnist")
PUBLISHER = "https://github.com/zalandoresearch/fashion-mnist/raw/master/data/fashion"

# SHA-256 of the unpacked files, since Debian compresses them anew.
CHECKSUMS = {
    "train-images-idx3-ubyte": "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
    "train-labels-idx1-ubyte": "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
    "t10k-images-idx3-ubyte": "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
    "t10k-labels-idx1-ubyte": "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
}
_LARGEST_FILE = 2**26  # bytes, unpacked
_TIMEOUT = 20  # seconds of silence
_MARK = {b"sparkdl": b"demo"}  # in the metadata of the tables that the demo may replace


def load(folder: Path | None = None) -> Splits:
    try:
        return fashion_mnist(folder)
    except ConnectionError as error:
        installed = importlib.util.find_spec("sklearn") is not None
        instead = "scikit-learn's digits" if installed else "digits drawn from a font"
        print(f"{error}\nTraining on {instead} instead.", flush=True)
        return digits() if installed else drawn_digits()


def fashion_mnist(folder: Path | None = None) -> Splits:
    """From `folder`, else from Debian's package, else from the publisher through a cache."""
    if folder is None:
        folder = DEBIAN_FOLDER if DEBIAN_FOLDER.is_dir() else _download()

    def values(name: str, header: int) -> Pixels:
        paths = [path for path in (folder / f"{name}.gz", folder / name) if path.is_file()]
        if not paths:
            raise ValueError(f"{folder}: expected Fashion-MNIST's {name}.gz here")
        return np.frombuffer(_unpacked(name, paths[0].read_bytes(), paths[0]), np.uint8)[header:]

    return {
        split: (
            values(f"{prefix}-images-idx3-ubyte", 16).reshape(-1, 28, 28),
            values(f"{prefix}-labels-idx1-ubyte", 8).astype(np.int64),
        )
        for split, prefix in (("train", "train"), ("test", "t10k"))
    }


def _unpacked(name: str, data: bytes, origin: object) -> bytes:
    try:
        if data.startswith(b"\x1f\x8b"):
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(_LARGEST_FILE)
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"{origin} is damaged: {error}") from None
    if hashlib.sha256(data).hexdigest() != CHECKSUMS[name]:
        raise ValueError(f"{origin} does not have the checksum of Fashion-MNIST's {name}")
    return data


def _download() -> Path:
    def checked(url: str, draft: Any, cache: Any) -> None:
        """Pooch keeps the draft only if this returns. Its own checksums are of packed files."""
        pooch.HTTPDownloader(timeout=_TIMEOUT)(url, draft, cache)
        _unpacked(Path(url).stem, Path(draft).read_bytes(), "the download")

    folder = Path(pooch.os_cache("sparkdl"), "fashion-mnist")
    cache = pooch.create(folder, PUBLISHER, registry={f"{name}.gz": None for name in CHECKSUMS})
    try:
        for name in cache.registry:
            cache.fetch(name, downloader=checked)
    except (OSError, ValueError) as error:
        raise ConnectionError(
            f"There is no copy of Fashion-MNIST here, and it could not be downloaded: {error}"
        ) from None
    return folder


def digits() -> Splits:
    """The 8 x 8 digits of Alpaydin and Kaynak, enlarged to Fashion-MNIST's size and range."""
    from sklearn.datasets import load_digits

    bunch = load_digits()
    enlarged = np.pad(np.kron(bunch.images, np.ones((3, 3))), ((0, 0), (2, 2), (2, 2)))
    return _split((enlarged * (255 / 16)).astype(np.uint8), bunch.target.astype(np.int64))


def drawn_digits(count: int = 5000) -> Splits:
    """Digits in Pillow's own font, each turned, shifted and speckled. They need no download."""
    glyphs = []
    for digit in "0123456789":
        glyph = Image.new("L", (14, 14))
        ImageDraw.Draw(glyph).text((4, 1), digit, fill=255, font=ImageFont.load_default())
        glyphs.append(glyph.resize((28, 28)))
    random = np.random.default_rng(0)
    labels = random.integers(10, size=count)
    moved = [
        glyphs[label].rotate(random.uniform(-25, 25), translate=tuple(random.integers(-3, 4, 2)))
        for label in labels
    ]
    pixels = np.stack([*map(np.asarray, moved)]) + random.normal(0, 25, (count, 28, 28))
    return _split(pixels.clip(0, 255).astype(np.uint8), labels)


def _split(pixels: Pixels, labels: NDArray[np.int64]) -> Splits:
    test = np.arange(len(labels)) % 5 == 0
    return {"train": (pixels[~test], labels[~test]), "test": (pixels[test], labels[test])}


def write_parquet(path: Path, **columns: NDArray[Any]) -> None:
    """Each array is a column, and each of its images a flat list."""
    arrays = {
        name: pa.FixedSizeListArray.from_arrays(array.ravel(), array[0].size)
        if array.ndim > 1
        else array
        for name, array in columns.items()
    }
    pq.write_table(pa.table(arrays, metadata=_MARK), path, row_group_size=4096)


def was_written_here(path: Path) -> bool:
    try:
        return bool(pq.read_schema(path).metadata == _MARK)
    except (OSError, ValueError):
        return False
