"""Permutation importance, on a sample of the rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from sparkdl.data import DataError, Field, convert
from sparkdl.engine.compiler import BoundGraph
from sparkdl.engine.cpu import usable_cores
from sparkdl.engine.runner import Runner
from sparkdl.graph import Array
from sparkdl.model.state import State
from sparkdl.training.config import EvalConfig
from sparkdl.training.inputs.fields import prepare
from sparkdl.training.inputs.source import Source

_MOST_ROWS, _FEWEST_ROWS = 10_000, 256
_SAMPLED_VALUES = 2**25  # over all the shuffles
_SHUFFLED_ROWS = 2_000  # A smaller sample is shuffled several times, for a steadier mean.
_ROWS_AT_ONCE = 128


def importance_in(state: State, source: Source, config: EvalConfig, seed: int) -> dict[str, float]:
    config = config.traced(state, source)
    fields, _ = prepare(state, config.objective, source, config.columns, None, learn=False)
    inputs = fields[: len(state.graph.inputs)]
    names = list(dict.fromkeys(name for field in inputs for name in field.columns))
    values = len(names) * sum(field.size for field in inputs)
    most = min(max(_SAMPLED_VALUES // values, _FEWEST_ROWS), _MOST_ROWS)
    rows = source.sample(config.columns.names(), most)
    if not len(rows):
        raise DataError("data: expected rows, but it is empty")
    tensors, valid = convert(rows, fields, skip_invalid=True)
    if not valid.any():
        convert(rows, fields, skip_invalid=False)
        raise DataError("data: expected rows, but every weight is 0")

    loss = _Loss(state, config, fields)
    random = np.random.default_rng(seed)
    repeats = min(max(1, min(most, _SHUFFLED_ROWS) // len(tensors[0])), 10)
    orders = [random.permutation(len(tensors[0])) for _ in range(repeats)]
    base, shuffles = loss(tensors), _Shuffles(rows, np.flatnonzero(valid), fields, tensors)
    rises = {x: float(np.mean([*map(loss, shuffles.of(x, orders))])) - base for x in names}
    return dict(sorted(rises.items(), key=lambda item: -item[1]))


class _Shuffles:
    """`tensors` are of the rows that are `kept`."""

    def __init__(
        self, rows: pa.Table, kept: Array, fields: Sequence[Field], tensors: Sequence[Array]
    ) -> None:
        self._rows, self._kept, self._fields, self._tensors = rows, kept, fields, tensors
        self._places = [
            dict(zip(x.columns, x.encoding.places().values(), strict=True)) if x.encoding else {}
            for x in fields
        ]

    def of(self, column: str, orders: Sequence[Array]) -> Iterator[list[Array]]:
        for order in orders:
            yield [self._tensor(i, column, order) for i in range(len(self._fields))]

    def _tensor(self, i: int, column: str, order: Array) -> Array:
        field, tensor = self._fields[i], self._tensors[i]
        if field.role != "input" or column not in field.columns:
            return tensor
        if len(field.columns) == 1:
            return tensor[order]
        if field.encoding:
            shuffled, places = tensor.copy(), self._places[i][column]
            shuffled[:, places] = tensor[:, places][order]
            return shuffled
        names = list(dict.fromkeys(field.columns))
        taken = [
            self._rows[x].take(self._kept[order] if x == column else self._kept) for x in names
        ]
        return convert(pa.table(taken, names), [field], skip_invalid=False)[0][0]


class _Loss:
    """The mean loss of the tensors that `convert` gives."""

    def __init__(self, state: State, config: EvalConfig, fields: Sequence[Field]) -> None:
        self._objective, self._fields = replace(config.objective, metrics=()), fields
        bound = BoundGraph(self._objective.graph_of(state), state.layout, state.weights, None)
        self._runner = Runner(bound, usable_cores(), self._objective)

    def __call__(self, tensors: Sequence[Array]) -> float:
        sums, weighted = (
            np.zeros((len(self._objective.losses), 2)),
            self._fields[-1].role == "weight",
        )
        for start in range(0, len(tensors[0]), _ROWS_AT_ONCE):
            batch = [tensor[start : start + _ROWS_AT_ONCE] for tensor in tensors]
            plan = self._runner.step(len(batch[0]), weighted, False)
            for place, part, field in zip(plan.batch, batch, self._fields, strict=True):
                place[...] = (
                    part - field.centre_row().reshape(field.shape) if field.centre else part
                )
            plan.run()
            sums += self._objective.sums(plan)
        return self._objective.loss_figures(sums)["loss"]
