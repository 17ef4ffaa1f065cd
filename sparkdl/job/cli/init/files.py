"""The text of the files that `sparkdl init` writes."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict

from sparkdl.files.spec import SourceSpec
from sparkdl.job.cli.init.division import Division
from sparkdl.job.cli.init.proposal import Proposal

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

[output]
dir = "run"  # gets the model, checkpoints, metrics and report.html
{predictions}
"""

_SCHEDULE = """\
batch_size = {batch_size}  # rows in a step, over all workers
epochs = {epochs}  # raise it and train again to go on from the last checkpoint"""

_TABLE = """\
network = "table"  # that of sparkdl.fit_table, which follows from the columns and the rows
arguments = {{ task = "{task}" }}"""

_CONVOLUTIONAL = """\
network = "network.py:Network"
input_shape = {shape}  # channels, height and width

[optimizer]
name = "adam"
lr = 0.001  # lower it if the loss jumps about"""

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

from sparkdl import nn


class Network(nn.Module):
    def __init__(self):
        self.standardize = nn.Standardize()  # measures its means on the training rows
        self.layers = nn.Sequential(
{layers}
        )

    def forward(self, images):
        return self.layers(self.standardize(images))
'''


def findings(chosen: Proposal, division: Division) -> list[str]:
    lines = chosen.findings()
    if division.validation:
        lines.append(f"Validation rows: {division.validation!r}")
    if division.incomplete:
        lacking = "no label" if chosen.encoding else "a missing or unreadable value"
        lines.append(f"Rows with {lacking} are skipped: {division.incomplete:,}")
    return lines


def config(chosen: Proposal, division: Division, source: SourceSpec) -> str:
    training = _training(chosen, division, source.skip_invalid)
    if chosen.encoding:
        model = _TABLE.format(task="classification" if chosen.classes else "regression")
        training.append("# The loss, batch_size, epochs and [optimizer] are chosen, unless given.")
    else:
        batch_size = 32 if division.training < 10_000 or chosen.texts else 128
        steps = math.ceil(max(1, division.training) / batch_size)
        least, most = (2, 10) if chosen.texts else (5, 30)
        epochs = min(most, max(least, _STEPS_WANTED // steps))
        training.append(_SCHEDULE.format(batch_size=batch_size, epochs=epochs))
        if chosen.texts:
            model = _encoder(chosen, steps * epochs)
        else:
            model = _CONVOLUTIONAL.format(shape=list(chosen.image_shape))
    return _CONFIG.format(
        findings="\n".join(f"# {line}" for line in findings(chosen, division)),
        data="\n".join(_data(chosen, division, source)),
        model=model,
        training="\n".join(training),
        predictions="probabilities = true  # `predict` adds each class's"
        if chosen.classes
        else "plain_numbers = true  # `predict` writes a number, and not a list of one",
    )


def _encoder(chosen: Proposal, steps: int) -> str:
    quantity = "a quantity, which is learnt best if its values are within a few units of 0"
    return _ENCODER.format(
        classes=chosen.classes or 1,
        head="a score for each" if chosen.classes else quantity,
        max_length=128 if sum(each.words for each in chosen.texts) < _MANY_WORDS else 256,
        warmup=steps // 10,
    )


def _data(chosen: Proposal, division: Division, source: SourceSpec) -> list[str]:
    lines = [f"train = {_quoted(source.location)}"]
    if division.validation:
        lines.append(f"validation = {_quoted(division.validation)}")
    elif division.fraction:
        lines.append(f"validation_fraction = {division.fraction}  # held out, to measure with")
    else:
        lines.append('# validation = "FILE"  # Too few rows differ to hold a share of them out.')
    label = _array(chosen.several) if chosen.several[1:] else _quoted(chosen.label.name)
    lines += [f"features = {_array(chosen.features)}", f"label = {label}"]
    # A table's network takes integers and booleans as classes, and predicts them in their type.
    own_type = chosen.several or (chosen.encoding and chosen.label.type.startswith(("int", "bool")))
    if source.label_as_text or (chosen.classes and chosen.label.kind != "text" and not own_type):
        lines.append("label_as_text = true  # its values name classes")
    lines.append('types_from = "all rows"')
    given = {"format": source.format} | {f"csv.{k}": v for k, v in asdict(source.csv).items()}
    return lines + [
        f"{key} = {_quoted(value) if isinstance(value, str) else _array(value)}"
        for key, value in given.items()
        if value is not None
    ]


def _training(chosen: Proposal, division: Division, bad_rows: bool) -> list[str]:
    loss, metrics = ("cross_entropy", ["accuracy"]) if chosen.classes else ("mse", ["rmse", "mae"])
    metrics += ["auc"] * (chosen.classes == 2 and not chosen.several)
    lines = [f'loss = "{loss}"'] * (not chosen.encoding) + [f"metrics = {_array(metrics)}"]
    if bad_rows or (division.incomplete and not chosen.encoding):
        lines.append('handle_invalid = "skip"  # some rows have a wrong or missing value')
    elif division.unseen_labels:
        lines.append('handle_invalid = "skip"  # a rare class is among the held-out rows alone')
    if division.validates and not chosen.encoding:
        lines.append('# early_stopping = { metric = "val_loss", patience = 3 }')
    return lines


def _quoted(text: str) -> str:
    """JSON's strings are TOML's, but for the one control character that JSON lets stand."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def _array(names: Sequence[str]) -> str:
    lines = [""]
    for item in map(_quoted, names):
        if lines[-1] and len(lines[-1] + item) > 80:
            lines.append("")
        lines[-1] += f" {item},"
    if len(lines) == 1:
        return f"[{lines[0][1:-1]}]"
    return "[\n" + "".join(f"   {line}\n" for line in lines) + "]"


def network(chosen: Proposal) -> str:
    """For images."""
    halvings = min(3, min(chosen.image_shape[1:]).bit_length() - 1)
    layers = [
        f"nn.Conv2d(None, {16 * 2**i}, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2),"
        for i in range(halvings)
    ]
    layers += ["nn.Flatten(), nn.Dropout(0.25),", *_head(chosen)]
    return _NETWORK.format(layers="\n".join(" " * 12 + line for line in layers))


def _head(chosen: Proposal) -> list[str]:
    if chosen.classes:
        return [f"nn.Linear(None, {chosen.classes}),  # a score for each class"]
    deviation, mean = chosen.label.deviation, chosen.label.mean
    return [
        "nn.Linear(None, 1),",
        f"nn.Rescale({deviation:.6g}, {mean:.9g}),  # the label's deviation and mean",
    ]
