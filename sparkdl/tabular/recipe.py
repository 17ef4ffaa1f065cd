"""The model and the schedule that a table gets, which follow from its size alone."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from sparkdl import _checks, optim
from sparkdl.data import DataError
from sparkdl.data.schema import column_type
from sparkdl.model import Model, state_of
from sparkdl.model.encoding import Target
from sparkdl.tabular.measuring import measure
from sparkdl.tabular.network import TableNetwork
from sparkdl.tabular.targets import Output
from sparkdl.training.inputs.source import Source
from sparkdl.training.stopping import EarlyStopping

TASKS = ("classification", "regression")
EPOCHS, RATE, DECAY, DROPOUT = 40, 0.012, 0.3, 0.2  # for 4,000 rows

_EMBEDDED = 512  # numbers that a member makes of a row, unless it has more columns than that

Names = str | Sequence[str]


def default_fit(
    source: Source,
    label: Names,
    *,
    features: Sequence[str] | None = None,
    exclude: Names = (),
    task: str | None = None,
    weight: str | None = None,
    missing: Sequence[str] | None = None,
    validating: bool = False,
    seed: int = 0,
    log: Callable[[str], None] = lambda line: None,
) -> tuple[Model, dict[str, Any]]:
    """Measures the rows. Returns an untrained model, and the keywords of `fit` that train it."""
    labels, seed = _names("label", label), _checks.random_seed(seed)
    if not labels or len(set(labels)) < len(labels):
        _checks.refuse("label", "a column's name, or a list of distinct ones", label)
    if task is not None:
        _checks.choice("task", task, TASKS)
    if weight is not None:
        _checks.instance("weight", weight, str, "a column's name")
    names = feature_names(source.schemas[0], labels, exclude, weight, features)
    found = measure(
        source, names, labels=labels, task=task, weight=weight, missing=missing, log=log
    )
    if not found.encoding.parts:
        reasons = "".join(f"\n  {x!r}: {why}" for x, why in list(found.left_out.items())[:20])
        raise DataError(f"expected a column to learn from beside the label, got none{reasons}")
    target, output, encoding = found.target, found.output, replace(found.encoding, draws=True)
    assert target is not None
    assert output is not None
    log(f"{found.rows:,} rows, {len(encoding.names):,} columns; {_described(target, output)}")

    dim = min(max(_EMBEDDED // encoding.parts, 1), 8)
    network = TableNetwork(encoding, output, dim, DROPOUT * min(_caution(found.rows), 1))
    model = Model(network, (encoding.width,), seed, _dtype(output))
    state = state_of(model)
    state.description = replace(
        state.description,
        encodings=(encoding,),
        features=(encoding.names,),
        target=target,
        class_names=output.class_names,
    )
    columns = {"features": list(encoding.names), "label": list(labels), "weight": weight}
    reading = {"loss": target.loss, "handle_invalid": "skip", "seed": seed}
    return model, columns | reading | _schedule(found.rows, validating)


def _caution(rows: int) -> float:
    """The factor of weight decay and dropout. The more rows, the less there is to overfit."""
    return min(max(math.sqrt(4000 / rows), 0.1), 3.0)


def _schedule(rows: int, validating: bool) -> dict[str, Any]:
    """4,000 rows get 40 epochs in batches of 64, and 20 million get 3 in batches of 4,096."""
    epochs = min(max(round(EPOCHS * (rows / 4000) ** -0.3), 2), 100)
    rate = optim.OneCycleLR(RATE, pct_start=0.1, div_factor=10, final_div_factor=100)
    decay, groups = DECAY * _caution(rows), [optim.Group("*.bias", weight_decay=0)]
    patience = max(3, round(epochs * 0.4))
    return {
        "optimizer": optim.AdamW(rate, (0.9, 0.95), weight_decay=decay, groups=groups),
        "batch_size": min(max(2 ** round(math.log2(rows) / 2), 16), 4096),
        "epochs": epochs,
        "early_stopping": EarlyStopping("val_loss" if validating else "loss", patience),
    }


def feature_names(
    schema: pa.Schema,
    labels: Sequence[str],
    exclude: Names,
    weight: str | None,
    features: Sequence[str] | None = None,
) -> list[str]:
    """Those of `features`, or of all columns, that have no other role."""
    excluded = _names("exclude", () if exclude is None else exclude)
    for name in labels:
        column_type(schema, name)
    for name in set(excluded) - set(schema.names):
        column_type(schema, name)
    taken = {*labels, *excluded, weight}
    return [name for name in (schema.names if features is None else features) if name not in taken]


def _names(argument: str, given: Names) -> tuple[str, ...]:
    names = tuple(given) if np.iterable(given) and not isinstance(given, str) else (given,)
    if not all(isinstance(name, str) for name in names):
        _checks.refuse(argument, "a column's name or a list of them", given)
    return tuple(map(str, names))


def _dtype(output: Output) -> str:
    """float32 would blur labels such as 1.7e9 ± 10, and could not square 1e30."""
    ordinary = (np.abs(output.offset) <= 1e4 * output.scale) & (np.abs(np.log10(output.scale)) < 12)
    return "float32" if ordinary.all() else "float64"


def _described(target: Target, output: Output) -> str:
    names = ", ".join(map(repr, target.names))
    if target.task == "regression":
        return f"predicting {names} as {'quantities' if output.offset.size > 1 else 'a quantity'}"
    if target.task == "binary" or output.offset.ndim > 1:
        return f"predicting several labels at once, {names}"
    return f"predicting {names} as one of {output.offset.size:,} classes"
