"""A model's scores beside a constant guess's, and the curves of its probabilities.

They come from sums over the rows, which executors make in parts and the driver adds up.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sparkdl.graph import Array

Sums = Mapping[str, Any]  # numbers, or arrays of them

MOST_CURVES = 8  # More classes than this have one curve, of whether the best class is right.
MOST_POINTS = 150
_MOST_QUANTITIES = 64  # in a row, each of which has a mean of its own
_CALIBRATION_POINTS = 10
# Between the bins of log odds. They are finest near 0, where a weak model has all of its rows.
_EDGES = np.sinh(np.linspace(-6, 6, 511)) / 10


def added(a: Sums, b: Sums) -> Sums:
    return {name: np.add(a.get(name, 0), b.get(name, 0)) for name in {*a, *b}}


def of_classes(label: Array, logs: Array) -> Sums:
    """`logs` are the logarithms of the probabilities, of shape (rows, classes)."""
    count, right = logs.shape[1], logs.argmax(axis=1) == label
    sums = {
        "labels": np.bincount(label, minlength=count),
        "correct": right.sum(),
        "log_loss": -logs[np.arange(len(label)), label].sum(),
    }
    if count > MOST_CURVES:
        return sums | {"bins": [_binned(np.exp(logs.max(axis=1)), right)]}
    return sums | {"bins": [_binned(np.exp(logs[:, i]), label == i) for i in range(count)]}


def of_quantities(label: Array, prediction: Array) -> Sums:
    if label[0].size > _MOST_QUANTITIES:
        return {}
    label = label.astype(float)
    moments = [np.sum(label**power, axis=0).ravel() for power in range(3)]
    return {"moments": moments, "squared_error": np.sum((prediction - label) ** 2)}


def _binned(chance: Array, actual: Array) -> list[Array]:
    """For each bin: its rows, those that are of the class, and how many were expected to be."""
    with np.errstate(divide="ignore"):
        bins = np.searchsorted(_EDGES, np.log(chance) - np.log1p(-np.minimum(chance, 1)))
    return [np.bincount(bins, each, len(_EDGES) + 1) for each in (None, actual, chance)]


def comparison(sums: Sums) -> list[list[Any]]:
    """Each measure's name, the model's score, and that of the best constant for these rows."""
    if "moments" in sums:
        rows, total, squares = np.array(sums["moments"])
        errors = sums["squared_error"], np.maximum(squares - total**2 / rows, 0).sum()
        return [["RMSE", *(float(np.sqrt(each / rows.sum())) for each in errors)]]
    if not (rows := np.sum(sums.get("labels", 0))):
        return []
    shares = np.array([count / rows for count in sums["labels"] if count])
    return [
        ["accuracy", float(sums["correct"] / rows), float(shares.max())],
        ["log loss", float(sums["log_loss"] / rows), float(shares @ np.log(1 / shares))],
    ]


def curves(sums: Sums) -> list[dict[str, Any]]:
    """Of each class against the rest, if the rows have both. Of two classes, the second tells all.

    A curve is its horizontal and its vertical values. A `class` of None is the best of each row.
    """
    found, bins = [], np.array(sums.get("bins", []))
    for i, (rows, actual, expected) in enumerate(bins):
        if 0 < actual.sum() < rows.sum() and (i or len(bins) != 2):
            filled = np.flatnonzero(rows)[::-1]
            figures = _curves(rows[filled], actual[filled], expected[filled])
            found.append({"class": i if len(bins) > 1 else None, **figures})
    return found


def _curves(rows: Array, actual: Array, expected: Array) -> dict[str, Any]:
    """From bins in the order of falling probability."""
    taken, hits = np.cumsum(rows), np.cumsum(actual)
    recall, precision = np.append(0, hits / hits[-1]), np.append(hits[0] / taken[0], hits / taken)
    false_alarms = np.append(0, (taken - hits) / (taken - hits)[-1])
    kept = np.unique(np.linspace(0, len(rows), MOST_POINTS).round().astype(int))
    # A group's share of the rows and of the expected hits together is even, so that a rare class
    # has points all along its curve.
    weight = np.cumsum(rows / rows.sum() + expected / (expected.sum() or 1))
    group = np.ceil(weight / weight[-1] * _CALIBRATION_POINTS).astype(int)
    size, *totals = (
        np.bincount(group, each)[np.unique(group)] for each in (rows, expected, actual)
    )
    return {
        "area": float(np.diff(false_alarms) @ (recall[1:] + recall[:-1]) / 2),
        "average_precision": float(np.diff(recall) @ precision[1:]),
        "roc": np.round([false_alarms[kept], recall[kept]], 4).tolist(),
        "precision_recall": np.round([recall[kept], precision[kept]], 4).tolist(),
        "calibration": np.round(np.array(totals) / size, 4).tolist(),
    }
