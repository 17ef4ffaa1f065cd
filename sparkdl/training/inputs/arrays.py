"""Data in this process, as the Arrow tables that everything else reads."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from sparkdl import _checks
from sparkdl.data import arrays_to_batches
from sparkdl.model.state import Description
from sparkdl.model.tokenizer import is_text
from sparkdl.training.inputs.fields import Columns
from sparkdl.training.objective import takes_all, takes_pairs

_KINDS = "a Spark DataFrame, a pyarrow Table or Dataset, or a pair of NumPy arrays"


def named_columns(
    data: Any, features: Any, label: Any, model: Description, loss: Any
) -> tuple[Any, Any]:
    """A pair of arrays has no column names, so the defaults are numbered for several tensors."""
    outputs = len(model.graph.outputs)
    if model.encodings and model.target and label == "label":
        label = list(model.target.names)
    if label == "label" and takes_pairs(loss):
        label = None
    if isinstance(data, tuple | list):
        if takes_all(loss):
            listed = len(data) > 1 and isinstance(data[1], tuple | list) and len(data[1]) > 0
            outputs = len(data[1]) if listed and isinstance(data[1][0], np.ndarray) else 1
        if label == "label" and outputs > 1:
            label = [f"label {i}" for i in range(outputs)]
    return named_features(data, features, model), label


def named_loss(loss: Any, model: Description) -> Any:
    """A table's model takes its own in place of the default."""
    own = model.encodings and loss == "cross_entropy" and model.target
    return own.loss if own else loss


def named_features(data: Any, features: Any, model: Description) -> Any:
    if model.encodings and model.features and features == "features":
        return list(model.features)
    if not isinstance(data, tuple | list) or features != "features":
        return features
    inputs = len(model.graph.inputs)
    if model.tokenizer and data and _is_two_columns_of_text(data[0]):
        inputs = 2
    return [f"features {i}" for i in range(inputs)] if inputs > 1 else features


def without_labels(data: Any) -> Any:
    """Arrays as `(features,)`, whether those came alone or with labels and weights."""
    listed = isinstance(data, tuple | list)
    if isinstance(data, np.ndarray) or (listed and is_text(data)):
        return (data,)
    return data[:1] if listed and len(data) <= 3 else data


def as_table(argument: str, data: Any, columns: Columns | None) -> Any:
    """A pair is (features, labels), each an array or a list of them. Weights may come last.
    Without `columns`, the data must have names of its own."""
    datasets, pandas = sys.modules.get("pyarrow.dataset"), sys.modules.get("pandas")
    if isinstance(data, pa.Table) or (datasets and isinstance(data, datasets.Dataset)):
        return data
    if isinstance(data, pa.RecordBatch):
        return pa.Table.from_batches([data])
    if pandas and isinstance(data, pandas.DataFrame):
        columns_of = [_from_pandas(series) for _, series in data.items()]
        return pa.table(columns_of, [str(name) for name in data.columns])
    if columns is None:
        _checks.refuse(argument, "a Spark or pandas DataFrame, or a pyarrow Table", data)
    if not isinstance(data, tuple | list):
        _checks.refuse(argument, _KINDS, data)
    weights = [columns.weight] * len(columns.weight)
    named = {"features": columns.features, "labels": columns.labels, "weights": weights}
    roles = {role: groups for role, groups in named.items() if groups}
    if len(data) != len(roles):
        wanted = ", ".join(roles) + "," * (len(roles) == 1)
        raise ValueError(f"{argument}: expected ({wanted}), got {len(data)} items")
    arrays: dict[str, Any] = {}
    for (role, groups), given in zip(roles.items(), data, strict=True):
        names = [name for group in groups for name in group]
        for name, array in zip(names, _one_each(argument, names, given), strict=True):
            if name not in arrays:
                # NumPy would pad each string to the longest, and make a word of a NaN.
                texts = columns.texts and role == "features" and is_text(array)
                arrays[name] = np.asanyarray(array, object if texts else None)
            elif array is not None and not np.array_equal(array, arrays[name], equal_nan=True):
                raise ValueError(f"{argument}: {name!r} is named twice, for arrays that differ")
    batches = list(arrays_to_batches(arrays))
    if not batches:
        raise ValueError(f"{argument}: expected rows, but the arrays are empty")
    return pa.Table.from_batches(batches)


def _from_pandas(series: Any) -> Any:
    """Values of mixed types, which Arrow has no column for, become their text. So do the
    intervals of `pandas.cut`, and periods that are categories."""
    categories = getattr(series.dtype, "categories", None)
    if categories is not None and categories.inferred_type in ("interval", "period"):
        series = series.cat.rename_categories(str)
    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        texts = [str(value) for value in series.tolist()]
        return pa.array(texts, pa.large_string(), mask=series.isna().to_numpy(bool))


def _is_two_columns_of_text(given: Any) -> bool:
    two = isinstance(given, tuple | list) and len(given) == 2
    return two and all(np.iterable(x) and not isinstance(x, str) and is_text(x) for x in given)


def _one_each(argument: str, names: Sequence[str], given: Any) -> Sequence[Any]:
    listed = isinstance(given, tuple | list) and len(given) == len(names)
    if len(names) == 1:
        return given if listed and isinstance(given[0], np.ndarray) else [given]
    if not listed:
        raise ValueError(f"{argument}: expected a list with an array for each of {list(names)}")
    return list(given)
