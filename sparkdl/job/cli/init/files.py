"""The text of the two files that `sparkdl init` writes."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict

from sparkdl.job.cli.init.proposal import Proposal
from sparkdl.spark.profile import Split
from sparkdl.spark.sources import SourceSpec

VALIDATION_FRACTION = 0.2
_STEPS_WANTED = 1000
_MANY_WORDS = 50  # on average, at which many texts have more than 128 tokens

_CONFIG = """\
# Written by `sparkdl init`. Paths are relative to this file.
#
{findings}

[data]
{data}

[model]
{model}

[training]
{training}
batch_size = {batch_size}  # rows in a step, over all workers
epochs = {epochs}  # raise it and train again to go on from the last checkpoint

[output]
dir = "run"  # gets the model, checkpoints, metrics and report.html
"""

_FROM_SCRATCH = """\
network = "network.py:Network"
input_shape = {shape}  # of one row; keep it in step with `features`

[optimizer]
name = "adam"
lr = {lr}  # lower it if the loss jumps about"""

_ENCODER = """\
network = "zoo:pretrained"

[model.arguments]
# A name on Hugging Face, or a folder. This one knows English. For other languages, take
# "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2".
source = "sentence-transformers/all-MiniLM-L6-v2"
classes = {classes}  # {head}
max_length = {max_length}  # in tokens; longer texts are cut

[optimizer]
name = "adamw"
# The rate rises for `steps`, and then falls to 0 at the end. Lower it if the loss jumps about.
lr = {{ name = "warmup", steps = {warmup}, lr = {{ name = "polynomial", lr = 0.0002 }} }}"""

_NETWORK = '''\
"""A first network, from `sparkdl init`. Layers are PyTorch's; a size of None is inferred."""

from sparkdl import {imports}


class Network(nn.Module):
    def __init__(self):
{parts}
        self.layers = nn.Sequential(
{layers}
        )

    def forward(self, {inputs}):
{forward}
'''

_EMBEDDINGS = """\
# The values in each column of categories, in the order of `features`.
counts = [
{counts}
]
# Row 0 of a table stands for any value that training never saw, so tables start small.
small = nn.init.normal(std=0.05)
self.tables = nn.ModuleList(
    nn.Embedding(count + 1, 8, categorical=True, weight_init=small) for count in counts
)"""


def config(chosen: Proposal, split: Split, location: str, source: SourceSpec) -> str:
    validates = 0 < split.validation < split.training
    rows = max(1, split.training + split.validation * (not validates))
    batch_size = 32 if rows < 10_000 or chosen.texts else 128
    steps = math.ceil(rows / batch_size)
    least, most = (2, 10) if chosen.texts else (5, 30)
    epochs = min(most, max(least, _STEPS_WANTED // steps))
    return _CONFIG.format(
        findings="\n".join(f"# {line}" for line in chosen.findings()),
        data="\n".join(_data(chosen, validates, location, source)),
        model=_encoder(chosen, steps * epochs) if chosen.texts else _from_scratch(chosen),
        training="\n".join(_training(chosen, validates, split.unseen_labels)),
        batch_size=batch_size,
        epochs=epochs,
    )


def _from_scratch(chosen: Proposal) -> str:
    shapes = [list(shape) for shape in chosen.shapes]
    return _FROM_SCRATCH.format(
        shape=shapes if len(shapes) > 1 else shapes[0], lr=0.001 if chosen.image else 0.003
    )


def _encoder(chosen: Proposal, steps: int) -> str:
    quantity = "a quantity, which is learnt best if its values are within a few units of 0"
    return _ENCODER.format(
        classes=chosen.classes or 1,
        head="a score for each" if chosen.classes else quantity,
        max_length=128 if sum(each.words for each in chosen.texts) < _MANY_WORDS else 256,
        warmup=steps // 10,
    )


def _data(chosen: Proposal, validates: bool, location: str, source: SourceSpec) -> list[str]:
    lines = [f"train = {_quoted(location)}"]
    if validates:
        lines.append(f"validation_fraction = {VALIDATION_FRACTION}  # held out, to measure with")
    else:
        lines.append('# validation = "FILE"  # Too few rows differ to hold a share of them out.')
    groups = [[each.name for each in group] for group in chosen.inputs]
    if len(groups) == 1:
        lines.append(f"features = {_array(groups[0], '')}")
    else:
        lines.append("features = [  # the network's two inputs: categories, then numbers")
        lines += [*(f"    {_array(group, '    ')}," for group in groups), "]"]
    lines.append(f"label = {_quoted(chosen.label.name)}")
    if chosen.classes and chosen.label.kind != "text":
        lines.append("label_as_text = true  # its values name classes")
    given = {"format": source.format} | {f"csv.{k}": v for k, v in asdict(source.csv).items()}
    return lines + [f"{key} = {_quoted(value)}" for key, value in given.items() if value]


def _training(chosen: Proposal, validates: bool, unseen_labels: bool) -> list[str]:
    loss, metrics = ("cross_entropy", ["accuracy"]) if chosen.classes else ("mse", ["rmse", "mae"])
    lines = [f'loss = "{loss}"', f"metrics = {_array(metrics, '')}"]
    if chosen.incomplete:
        lines.append('handle_invalid = "skip"  # such rows get no prediction either')
    elif validates and unseen_labels:
        lines.append('handle_invalid = "skip"  # a rare class is among the held-out rows alone')
    if validates:
        lines.append('# early_stopping = { metric = "val_loss", patience = 3 }')
    return lines


def _quoted(text: str) -> str:
    """JSON's strings are TOML's, but for the one control character that JSON lets stand."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def _array(names: Sequence[str], indent: str) -> str:
    lines = [""]
    for item in map(_quoted, names):
        if lines[-1] and len(lines[-1] + item) > 80:
            lines.append("")
        lines[-1] += f" {item},"
    if len(lines) == 1:
        return f"[{lines[0][1:-1]}]"
    return "[\n" + "".join(f"{indent}   {line}\n" for line in lines) + f"{indent}]"


def network(chosen: Proposal) -> str:
    standardize = "self.standardize = nn.Standardize()  # measures its means on the training rows"
    if chosen.image:
        halvings = min(3, min(chosen.shapes[0][1:]).bit_length() - 1)
        layers = [
            f"nn.Conv2d(None, {16 * 2**i}, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2),"
            for i in range(halvings)
        ]
        layers.append("nn.Flatten(), nn.Dropout(0.25),")
        parts, inputs = [standardize], ["images"]
        forward = ["return self.layers(self.standardize(images))"]
    else:
        layers = [f"nn.Linear(None, {width}), nn.ReLU()," for width in (64, 32)]
        parts, inputs, forward = [], [], []
        numbers = f"self.standardize(numbers{'.flatten(1)' * (len(chosen.shapes[-1]) > 1)})"
        if chosen.categories:
            counts = [f"    {each.distinct},  # {each.name!r}" for each in chosen.categories]
            parts += _EMBEDDINGS.format(counts="\n".join(counts)).split("\n")
            inputs.append("categories")
            joined = f"[*vectors, {numbers}]" if chosen.numbers else "vectors"
            forward = [
                "vectors = [table(categories[:, i]) for i, table in enumerate(self.tables)]",
                f"return self.layers(ops.cat({joined}, dim=1))",
            ]
        if chosen.numbers:
            parts.append(standardize)
            inputs.append("numbers")
            forward = forward or [f"return self.layers({numbers})"]
    return _NETWORK.format(
        imports="nn, ops" if chosen.categories else "nn",
        parts=_indented(parts, 8),
        layers=_indented([*layers, *_head(chosen)], 12),
        inputs=", ".join(inputs),
        forward=_indented(forward, 8),
    )


def _head(chosen: Proposal) -> list[str]:
    if chosen.classes:
        return [f"nn.Linear(None, {chosen.classes}),  # a score for each class"]
    deviation, mean = chosen.label.deviation, chosen.label.mean
    return [
        "nn.Linear(None, 1),",
        f"nn.Rescale({deviation:.6g}, {mean:.9g}),  # the label's deviation and mean",
    ]


def _indented(lines: Sequence[str], spaces: int) -> str:
    return "\n".join(" " * spaces + line for line in lines)
