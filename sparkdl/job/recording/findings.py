"""What the report shows of a model, beyond the records of its fit."""

from collections import Counter
from contextlib import closing
from dataclasses import replace
from typing import Any

import pyarrow as pa

import sparkdl
from sparkdl.api import source_of
from sparkdl.job.recording import scores
from sparkdl.job.recording.error_analysis import RESULT, ErrorAnalyzer, WorstRows
from sparkdl.model import state_of
from sparkdl.training.config import TrainConfig
from sparkdl.training.inputs.fields import prepare
from sparkdl.training.state import TrainState
from sparkdl.training.workers.spec import modules_of

PROFILED_ROWS = 16
TRAINING_ROWS = 10_000  # examined when there are no validation rows
MOST_PAIRS = 1000  # of label and prediction, mistakes first: more than the page's largest matrix

# Each pair as [label, prediction, count, the label's total], and each `WorstRows` as JSON.
_Analysis = tuple[list[list[int]], list[str]]


def layer_times(model: sparkdl.Model) -> dict[str, Any]:
    layers = model.profile(PROFILED_ROWS, repeats=3).rows
    return {"profile": {"rows": PROFILED_ROWS, "layers": layers}}


def importance(model: sparkdl.Model, data: Any) -> dict[str, Any]:
    """Of a model that reads a table's columns by name."""
    if not any(state_of(model).description.encodings):
        return {}
    return {"importance": [*map(list, sparkdl.importance(model, data).items())]}


def first_epoch(train_state: TrainState) -> dict[str, Any]:
    """Where the time has gone, for as long as no epoch's record says so."""
    if train_state.epoch or not train_state.step:
        return {}
    return {"first_epoch": {"step": train_state.step, **train_state.timing()}}


def predictions(
    model: sparkdl.Model, data: Any, config: TrainConfig, training_rows: int
) -> dict[str, Any]:
    """The scores, the confusion and the worst rows, of a DataFrame or an Arrow table: the fit's
    validation rows if it had any.
    Of several outputs, it is the first that has classes, or else the first."""
    state, columns = state_of(model), config.columns
    share = 1.0 if config.validating else min(1.0, TRAINING_ROWS / training_rows)
    with closing(source_of(data, None, columns)) as source:
        objective = config.traced(state, source).objective
        fields, _ = prepare(state, objective, source, columns, None, learn=False)
    if not (tasks := objective.tasks()):
        return {}
    output = next((i for i, task in tasks.items() if task == "classes"), min(tasks))
    analyzer = ErrorAnalyzer(lambda: state, modules_of(state.graph), fields, output, tasks[output])
    if hasattr(data, "mapInArrow"):
        pairs, worst_rows = _on_executors(analyzer, data, columns.names(), share)
    else:
        pairs, worst_rows = _in_this_process(analyzer, data.slice(0, round(share * len(data))))
    total = sum(map(WorstRows.from_json, sorted(worst_rows)), WorstRows())
    found = {
        "part": "validation" if config.validating else "training",
        "task": tasks[output],
        "class_names": model.class_names,
        "confusion": [pair[:3] for pair in pairs],
        "totals": sorted({(label, total) for label, _, _, total in pairs}),
        "rows": total.rows,
        "worst": total.worst,
        "comparison": scores.comparison(total.sums),
        "curves": scores.curves(total.sums),
    }
    return {"predictions": found}


def _in_this_process(analyzer: ErrorAnalyzer, table: pa.Table) -> _Analysis:
    *counted, last = analyzer(table.to_batches())
    counts: Counter[tuple[int, int]] = Counter()
    totals: Counter[int] = Counter()
    for row in (row for batch in counted for row in batch.to_pylist()):
        counts[row["label"], row["prediction"]] += row["count"]
        totals[row["label"]] += row["count"]
    kept = sorted(counts, key=lambda pair: (pair[0] == pair[1], -counts[pair], pair))[:MOST_PAIRS]
    return [[*pair, counts[pair], totals[pair[0]]] for pair in kept], last["worst_rows"].to_pylist()


def _on_executors(analyzer: ErrorAnalyzer, frame: Any, names: list[str], share: float) -> _Analysis:
    """A `WorstRows` has no label, so all gather in one row, which sorts first."""
    from sparkdl.spark import batches
    from sparkdl.spark.delivery import deliver
    from sparkdl.spark.schemas import arrow_schema
    from sparkdl.spark.shipping import shipped
    from sparkdl.spark.split import Part

    part = Part.of(frame if share == 1 else frame.sample(share, seed=0), 0, names)
    model = deliver(frame.sparkSession, analyzer.open_model())
    task = shipped(replace(analyzer, open_model=model.open).as_task, list(part.aliases))
    pairs = (
        part.frame.drop("part")
        .mapInArrow(task, RESULT)
        .groupBy("label", "prediction")
        .agg({"count": "sum", "worst_rows": "collect_list"})
        .selectExpr(
            *("label", "prediction", "`sum(count)` AS count"),
            "sum(`sum(count)`) OVER (PARTITION BY label) AS total",
            *("label = prediction AS correct", "`collect_list(worst_rows)` AS worst_rows"),
        )
        .orderBy(["correct", "count", "label", "prediction"], ascending=[True, False, True, True])
    )
    row_bytes = batches.row_bytes(arrow_schema(frame), analyzer.fields)
    with batches.bounded(frame.sparkSession, row_bytes):
        rows = pairs.take(MOST_PAIRS + 1)
    return [list(row[:4]) for row in rows[1:]], rows[0].worst_rows if rows else []
