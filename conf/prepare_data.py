"""Writes Fashion-MNIST as the two tables that the examples read, train and test.

features  784 pixels from 0 to 255
label     the garment, from 0 to 9
mask      for each pixel, 0 if it is background and otherwise the label plus 1
"""

import argparse
import sys
from pathlib import Path

import numpy as np

from sparkdl.job.command import exit_code
from sparkdl.job.demo import images

BRIGHTEST_BACKGROUND = 20


def write(splits, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for name, (pixels, labels) in splits.items():
        mask = (pixels > BRIGHTEST_BACKGROUND) * (labels + 1).astype(np.int8)[:, None, None]
        path = folder / f"{name}.parquet"
        images.write_parquet(path, features=pixels, label=labels, mask=mask)
        print(f"Wrote {len(labels):,} rows to {path}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, help="a folder with the four files of Fashion-MNIST")
    parser.add_argument("--output", type=Path, default=Path(__file__).parent.parent / "data")
    options = parser.parse_args()
    sys.exit(exit_code(lambda: write(images.load(options.data), options.output)))
