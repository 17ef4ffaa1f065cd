"""Writes some of Fashion-MNIST as PNG files: train/ and test/, with a subfolder for each class."""

import argparse
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from sparkdl.job.command import exit_code
from sparkdl.job.demo import images

CLASSES = "top trouser pullover dress coat sandal shirt sneaker bag boot"


def write(splits, folder, each=100):
    for split, (pixels, labels) in splits.items():
        for label, name in enumerate(CLASSES.split()):
            (place := folder / split / name).mkdir(parents=True, exist_ok=True)
            for row in np.flatnonzero(labels == label)[:each]:
                Image.fromarray(pixels[row].astype(np.uint8)).save(place / f"{row}.png")
        print(f"Wrote {each} pictures a class to {folder / split}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder with the four files of Fashion-MNIST")
    parser.add_argument("--output", type=Path, default=Path(__file__).parents[2] / "data/pictures")
    options = parser.parse_args()
    sys.exit(exit_code(lambda: write(images.fashion_mnist(options.data), options.output)))
