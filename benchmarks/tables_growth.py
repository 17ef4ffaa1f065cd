"""How the CPU time and the memory of `fit_table` grow at ten times the rows, and the columns.

Each fit has a process of its own. Its memory is the rise of the peak over that with the table
loaded. Exits with 1 if either grows more than tenfold.
"""

import argparse
import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def table(rows, columns):
    """A fifth of the columns are categories, and a twentieth of the numbers are gaps."""
    random = np.random.default_rng(0)
    made, label = {}, random.normal(size=rows) / 4
    for i in range(columns):
        values = random.normal(size=rows)
        label += np.sin(values * (1 + i % 3)) / (1 + i)
        if i % 5 == 4:
            made[f"x{i}"] = pa.array(np.rint(values * 4).astype(int)).cast(pa.string())
            made[f"x{i}"] = pc.utf8_lpad(made[f"x{i}"], 4, "k")
        else:
            made[f"x{i}"] = pa.array(values, mask=random.random(rows) < 0.05)
    return pa.table(made | {"label": label})


def kilobytes(name):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(name))


def fitted(rows, columns):
    from sparkdl import fit_table

    data = table(rows, columns)
    Path("/proc/self/clear_refs").write_text("5")  # which forgets the peak so far
    before, start = kilobytes("VmRSS"), time.process_time()
    fit_table(data, progress=False)
    return time.process_time() - start, (kilobytes("VmHWM") - before) / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--columns", type=int, default=20)
    options = parser.parse_args()
    rows, columns, found = options.rows, options.columns, []
    for size in (rows, columns), (10 * rows, columns), (rows, 10 * columns):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            found.append(np.array(process.submit(fitted, *size).result()))
        (seconds, megabytes), growth = found[-1], found[-1] / found[0]
        print(
            f"{size[0]:>10,} rows {size[1]:>6,} columns: {seconds:6.1f} s ({growth[0]:.1f}x), "
            f"{megabytes:6.0f} MB ({growth[1]:.1f}x)",
            flush=True,
        )
    return int(np.max(found / found[0]) > 10)


if __name__ == "__main__":
    sys.exit(main())
