"""Comparing a model's predictions with the labels, wherever the rows are."""

import base64
import importlib
import io
import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image

from sparkdl.data import Field, convert
from sparkdl.graph import Array
from sparkdl.job.recording.scores import Sums, added, of_classes, of_quantities
from sparkdl.model.passes import Passes
from sparkdl.model.state import State

WORST = 12
PICTURE_SIDE = 112  # pixels, at most
_VALUES_AT_ONCE = 2**20  # in all inputs, labels and outputs
_SHOWN = 6  # columns of a row, and values of a list

RESULT = "label long, prediction long, count long, worst_rows string"
_SCHEMA = pa.schema(
    dict.fromkeys(("label", "prediction", "count"), pa.int64()) | {"worst_rows": pa.string()}
)


@dataclass(frozen=True)
class WorstRows:
    """How many rows were analyzed, the worst of them, and the sums over all of them."""

    rows: int = 0
    worst: list[dict[str, Any]] = field(default_factory=list)
    sums: Sums = field(default_factory=dict)

    @classmethod
    def from_json(cls, text: str) -> "WorstRows":
        return cls(**json.loads(text))

    def to_json(self) -> str:
        return json.dumps(vars(self), default=lambda array: array.tolist())

    def __add__(self, other: "WorstRows") -> "WorstRows":
        worst = sorted([*self.worst, *other.worst], key=lambda row: -row["error"])
        return WorstRows(self.rows + other.rows, worst[:WORST], added(self.sums, other.sums))


@dataclass(frozen=True)
class ErrorAnalyzer:
    """Analyzes one `output` of the model. `modules` register its primitives.

    It gives rows of `RESULT`: counts of (label, prediction) pairs, and last a `WorstRows`.
    The caller adds up the counts, of which there may be as many as the square of the classes.
    """

    open_model: Callable[[], State]
    modules: Sequence[str]
    fields: Sequence[Field]
    output: int
    task: str

    def as_task(
        self, names: Sequence[str], batches: Iterable[pa.RecordBatch]
    ) -> Iterator[pa.RecordBatch]:
        from sparkdl.spark.task import task_threads

        named = (pa.RecordBatch.from_arrays(each.columns, list(names)) for each in batches)
        return self(named, task_threads())

    def __call__(
        self, batches: Iterable[pa.RecordBatch], threads: int = 1
    ) -> Iterator[pa.RecordBatch]:
        for module in self.modules:
            importlib.import_module(module)
        state = self.open_model()
        passes, worst_rows = Passes(state, threads), WorstRows()
        values = sum(each.size for each in self.fields) + sum(map(math.prod, state.output_shapes))
        at_once = math.ceil(_VALUES_AT_ONCE / values)
        for batch in batches:
            for start in range(0, len(batch), at_once):
                bar = worst_rows.worst[-1]["error"] if len(worst_rows.worst) == WORST else -math.inf
                found, counts = self._analyze(passes, batch.slice(start, at_once), bar)
                worst_rows += found
                if counts is not None:
                    yield counts
        yield pa.RecordBatch.from_pylist([{"worst_rows": worst_rows.to_json()}], _SCHEMA)

    def _analyze(
        self, passes: Passes, batch: pa.RecordBatch, bar: float
    ) -> tuple[WorstRows, pa.RecordBatch | None]:
        """Only rows whose error is above `bar` are described."""
        tensors, valid = convert(batch, self.fields, skip_invalid=True)
        if not valid.any():
            return WorstRows(), None
        count = sum(each.role == "input" for each in self.fields)
        label, counted = tensors[count + self.output], np.ones((), bool)
        scores = passes.predict(tensors[:count])[self.output].astype(float)
        label = label if self.task == "classes" else label.reshape(scores.shape)
        if self.task == "classes":
            counted = label != self.fields[count + self.output].ignore
            logs = scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)
            errors = -np.take_along_axis(logs, (label * counted)[:, None], axis=1)[:, 0] * counted
            prediction = scores.argmax(axis=1)
            sums = of_classes(label[counted], np.moveaxis(logs, 1, -1)[counted])
        elif self.task == "binary":
            errors = np.logaddexp(0, scores) - scores * label
            prediction = np.exp(-np.logaddexp(0, -scores))
            logs = -np.logaddexp(0, scores.reshape(-1, 1) * [1, -1])
            sums = of_classes((label.ravel() >= 0.5) * 1, logs) if label[0].size == 1 else {}
        else:
            errors, prediction = np.abs(scores - label), scores
            sums = of_quantities(label, scores)
        errors = errors.reshape(len(errors), -1).mean(axis=1)

        places, worst = np.flatnonzero(valid), []
        for i in np.argsort(-errors, kind="stable")[:WORST]:
            if errors[i] > bar:
                row = {"error": float(errors[i]), "columns": _cells(batch, places[i], self.fields)}
                row |= {"label": _shown(label[i]), "prediction": _shown(prediction[i])}
                worst.append(row | {"picture": _picture(tensors[0][i])})
        worst_rows = WorstRows(len(label), worst, sums)
        if self.task == "classes":
            return worst_rows, _counts(label[counted], prediction[counted])
        if self.task == "binary" and label[0].size == 1:
            return worst_rows, _counts(label >= 0.5, scores > 0)
        return worst_rows, None


def _counts(label: Array, prediction: Array) -> pa.RecordBatch:
    pairs = label.astype(np.int64) << 32 | prediction.astype(np.int64)
    found, counts = np.unique(pairs, return_counts=True)
    columns = [found >> 32, found & 0xFFFFFFFF, counts, pa.nulls(len(found), pa.string())]
    return pa.record_batch(columns, schema=_SCHEMA)


def _cells(batch: pa.RecordBatch, row: int, fields: Sequence[Field]) -> dict[str, Any]:
    """The row's first few columns other than labels, which help to find it again."""
    labels = {name for each in fields if each.role == "label" for name in each.columns}
    names = [name for name in batch.schema.names if name not in labels][:_SHOWN]
    cells = {name: batch.column(name)[int(row)].as_py() for name in names}
    return {name: _cell(value) for name, value in cells.items() if not isinstance(value, bytes)}


def _cell(value: Any) -> Any:
    if isinstance(value, list):
        return [_cell(each) for each in value[:_SHOWN]] + ["…"] * (len(value) > _SHOWN)
    return value if value is None or isinstance(value, int | float) else str(value)[:200]


def _shown(value: Array) -> Any:
    """A number, a few numbers, or a picture."""
    if value.size == 1:
        return value.item()
    picture = _picture(value[None] if value.ndim == 2 else value)
    return {"picture": picture} if picture else _cell(value.ravel()[: _SHOWN + 1].tolist())


def _picture(values: Array) -> str | None:
    """A (1 or 3, H, W) array as a PNG in base 64, stretched from black to white."""
    if values.ndim != 3 or len(values) not in (1, 3) or min(values.shape[1:]) < 4:
        return None
    values = np.nan_to_num(values.astype(float), posinf=0, neginf=0)
    levels = np.rint((values - values.min()) * 255 / (np.ptp(values) or 1)).astype(np.uint8)
    image = Image.fromarray(levels[0] if len(levels) == 1 else levels.transpose(1, 2, 0))
    image.thumbnail((PICTURE_SIDE, PICTURE_SIDE))
    image.save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()
