"""What `quantize` gains and loses, on one thread of this process and on each instruction set.

    python -m benchmarks.int8 layers
    python -m benchmarks.int8 text FOLDER [--model TUNED]

FOLDER holds banking77's train.csv and test.csv. `text` embeds with all-MiniLM-L6-v2, or else
classifies with a saved model. Times are the least CPU time over alternating turns.
"""

import argparse
import os
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import sparkdl
from benchmarks.kernels_roofline import fastest
from sparkdl import _kernels, nn, zoo
from sparkdl.model import state_of
from sparkdl.primitives.int8 import Int8MatMul

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
LAYERS = [(64, 256), (256, 64), (128, 128), (384, 77), (384, 384), (384, 1536), (1536, 384)]
TIMED_TEXTS = 128


def times(model, small, rows, seconds):
    """Each instruction set's name, and its times in float32 and in int8."""
    for isa in _kernels.instruction_sets():
        os.environ["SPARKDL_ISA"] = isa
        model.release()
        small.release()
        yield isa, *fastest([partial(each.predict, rows) for each in (model, small)], seconds)


def layers(_):
    print("| inputs x outputs | rows |", " | ".join(_kernels.instruction_sets()), "|")
    for inputs, outputs in LAYERS:
        x = np.random.default_rng(0).standard_normal((256, inputs), np.float32)
        model = sparkdl.Model(nn.Linear(inputs, outputs), (inputs,))
        small = sparkdl.quantize(model, (x,))
        for rows in 1, 64:
            ratios = [f"{a / b:.2f}x" for _, a, b in times(model, small, x[:rows], 0.1)]
            print(f"| {inputs} x {outputs} | {rows} |", " | ".join(ratios), "|", flush=True)


def text(options):
    train, test = (pd.read_csv(options.data / f"{part}.csv") for part in ("train", "test"))
    test = test.sample(frac=1, random_state=0)
    model = sparkdl.load(options.model) if options.model else zoo.pretrained(ENCODER)
    small = sparkdl.quantize(model, train, features="text")
    count = sum(isinstance(x.primitive, Int8MatMul) for x in state_of(small).graph.nodes)
    before, after = (state_of(each).weights.nbytes / 1e6 for each in (model, small))
    print(f"{count} products in int8; weights from {before:.0f} to {after:.0f} MB")
    texts = test["text"].tolist()
    exact, rounded = model.predict(texts), small.predict(texts)
    if model.class_names:
        for side, scores in {"float32": exact, "int8": rounded}.items():
            named = np.array(model.class_names)[scores.argmax(1)]
            print(f"accuracy in {side}: {np.mean(named == test['category']):.4f}")
    else:
        cosines = (exact * rounded).sum(1)  # both have length 1
        print(f"cosine with float32: mean {cosines.mean():.4f}, least {cosines.min():.4f}")
    for isa, a, b in times(model, small, texts[:TIMED_TEXTS], 5):
        print(f"{isa}: from {TIMED_TEXTS / a:.0f} to {TIMED_TEXTS / b:.0f} rows/s, {a / b:.2f}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    commands.add_parser("layers").set_defaults(run=layers)
    (command := commands.add_parser("text")).set_defaults(run=text)
    command.add_argument("data", type=Path)
    command.add_argument("--model")
    os.environ["OMP_NUM_THREADS"] = "1"
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
