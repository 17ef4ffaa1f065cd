"""The driver's update: from a batch's summed gradient to new weights, all of them or none."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from sparkdl import _kernels
from sparkdl._checks import refuse
from sparkdl._memory import ALIGNMENT, aligned_zeros
from sparkdl.engine import cpu
from sparkdl.optim.groups import group_of
from sparkdl.optim.optimizers import Optimizer, Rule

Array = NDArray[Any]

# A thread may have to be started, which pays only if it gets about this many weights.
WEIGHTS_PER_THREAD = 2**17


class Parameter(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def aliases(self) -> tuple[str, ...]: ...
    @property
    def offset(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def l1(self) -> float: ...
    @property
    def l2(self) -> float: ...
    @property
    def scale(self) -> float: ...
    @property
    def sparse(self) -> bool: ...


class _Penalty(NamedTuple):
    l1: float = 0.0
    l2: float = 0.0
    scale: float = 1.0

    @classmethod
    def of(cls, parameter: Parameter) -> "_Penalty":
        return cls(parameter.l1, parameter.l2, parameter.scale)


class _Block(NamedTuple):
    """Matching pieces of the buffers. An optimizer's kernel leaves new weights in `gradient`."""

    weight: Array
    gradient: Array
    state: Sequence[Array]


class _Pass:
    """Kernel calls, bound to their arrays and scratch."""

    def __init__(self, program: _kernels.Program) -> None:
        self._program = program
        self._scratch = np.empty(program.scratch_bytes, np.uint8)

    def run(self) -> None:
        self._program.run(self._scratch)


class Updater:
    """Holds an optimizer's state, and applies its steps to the flat buffer `weights`.

    `parameters` are the trainable ones in buffer order, each at an aligned offset, with zeros in
    the padding of both buffers. The result does not depend on `threads`.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        parameters: Sequence[Parameter],
        weights: Array,
        gradient: Array,
        *,
        clip_norm: float | None,
        clip_value: float | None,
        threads: int,
    ) -> None:
        self._rule = optimizer._rule()
        self._optimizers = {x: optimizer._within(x) for x in (None, *optimizer.groups)}
        self._parameters, self._weights = parameters, weights
        self._clip_norm = clip_norm
        self._clip_value = math.inf if clip_value is None else clip_value
        self._instruction_set, self._threads = cpu.instruction_set(), threads
        self._tables = {each.name: each for each in parameters if each.sparse}
        self._gradients = {
            x.name: gradient[x.offset : x.offset + x.size].reshape(x.shape)
            for x in parameters
            if not x.sparse
        }
        self._groups = {
            x.name: group_of(optimizer.groups, (x.name, *x.aliases)) for x in parameters
        }
        self._state = [self._filled(value) for value in self._rule.state.values()]

        # The kernels read and write these at each run.
        self._factor, self._finite = np.ones(1), np.ones(1, np.int64)
        self._steps = {group: np.zeros(4) for group in self._groups.values()}

        def blocks(key: Callable[[Parameter], object]) -> list[tuple[Parameter, _Block]]:
            return [
                (first, _Block(weights[span], gradient[span], [each[span] for each in self._state]))
                for first, span in _dense_spans(parameters, key, ALIGNMENT // weights.itemsize)
            ]

        # With no penalty and no clipping, the optimizer's own pass can take the mean.
        plain = all(_Penalty.of(each) == _Penalty() for each in parameters)
        self._regularizes = not plain or clip_norm is not None or clip_value is not None
        self._regularize, self._squares = self._bind_regularize(blocks(_Penalty.of))
        apart = blocks(lambda x: (self._groups[x.name], self._rule.layerwise and x.offset))
        self._descend = self._bind_descend(lambda optimizer: optimizer._rule(), apart)
        self._accept = self._bind_accept([block for _, block in blocks(lambda each: None)])

    def apply(
        self, step: int, lr: float, denominator: float, rows: Mapping[str, tuple[Array, Array]]
    ) -> bool:
        """Take step number `step`, from 1, overwriting the gradient buffer.

        The optimizer sees `scale * (gradient / denominator + l1 * sign(w) + l2 * w)`, clipped by
        global norm and then by value. A batch that weighs nothing has a mean gradient of zero.
        `rows` holds each sparse table's touched rows: unique indices and their summed gradients.
        Another table's gradient may come there too, and is then zero in the rows that are left out.

        Returns False if the gradient or a new weight is not finite. The weights are then
        untouched, but the optimizer's state is not, so `restore` it before going on.
        """
        for name in rows.keys() - self._tables.keys():
            indices, values = rows[name]
            self._gradients[name].fill(0)
            self._gradients[name][indices] = values
        touched = [
            (self._tables[name], indices, self._gather(self._tables[name], indices, values))
            for name, (indices, values) in sorted(rows.items())
            if name in self._tables and len(indices)
        ]
        tables = [(table, block) for table, _, block in touched]
        factor = 1 / denominator if denominator else 0.0
        if self._regularizes:
            norm = self._regularized_norm(factor, tables)
            if not math.isfinite(norm):
                return False
            factor = 1 if self._clip_norm is None else min(self._clip_norm / (norm + 1e-6), 1)

        for group, settings in self._steps.items():
            settings[:] = step, lr * (group.lr_scale if group else 1), factor, self._clip_value
        self._finite[0] = 1
        self._descend.run()
        if touched:
            self._bind_descend(lambda optimizer: optimizer._sparse_rule(step), tables).run()
        if not self._finite[0]:
            return False

        self._accept.run()
        for table, indices, block in touched:
            updated = zip(self._rows_of(table), [block.gradient, *block.state], strict=True)
            for whole, part in updated:
                whole[indices] = part
        return True

    def state(self) -> dict[str, Array]:
        """Live flat views, named like "0.weight.exp_avg"."""
        return {
            f"{each.name}.{name}": buffer[each.offset : each.offset + each.size]
            for each in self._parameters
            for name, buffer in zip(self._rule.state, self._state, strict=True)
        }

    def restore(self, arrays: Mapping[str, Array]) -> None:
        state = self.state()
        if arrays.keys() != state.keys():
            missing, extra = sorted(state.keys() - arrays), sorted(arrays.keys() - state)
            raise ValueError(f"the optimizer's state: missing {missing}, unexpected {extra}")
        for name, view in state.items():
            if arrays[name].shape != view.shape or arrays[name].dtype != view.dtype:
                arrived = f"{arrays[name].dtype} {arrays[name].shape}"
                refuse(f"the optimizer's state {name!r}", f"{view.dtype} {view.shape}", arrived)
        for name, view in state.items():
            np.copyto(view, arrays[name])

    def _filled(self, value: float) -> Array:
        size = max((each.offset + each.size for each in self._parameters), default=0)
        buffer = aligned_zeros(size, self._weights.dtype)
        if value:  # zero pages of a large table cost no memory until their rows are touched
            buffer.fill(value)
        return buffer

    def _rows_of(self, table: Parameter) -> list[Array]:
        """The table's weights and each of its states, as (rows, width)."""
        span = slice(table.offset, table.offset + table.size)
        return [each[span].reshape(table.shape[0], -1) for each in (self._weights, *self._state)]

    def _gather(self, table: Parameter, indices: Array, values: Array) -> _Block:
        """Copies of the touched rows, side by side, so that the dense kernels serve them too."""
        weight, *state = (whole.take(indices, axis=0) for whole in self._rows_of(table))
        return _Block(weight, np.array(values, weight.dtype, order="C"), state)

    def _regularized_norm(self, factor: float, tables: Sequence[tuple[Parameter, _Block]]) -> float:
        self._factor[0] = factor
        self._regularize.run()
        total = sum(self._squares.tolist())
        if tables:
            regularize, squares = self._bind_regularize(tables)
            regularize.run()
            total += sum(squares.tolist())
        return math.sqrt(total)

    def _bind_regularize(self, blocks: Sequence[tuple[Parameter, _Block]]) -> tuple[_Pass, Array]:
        """The pass, and where it leaves each block's sum of squares."""
        program, squares = self._program(block for _, block in blocks), np.zeros(len(blocks))
        for i, (parameter, block) in enumerate(blocks):
            program.add(
                "regularize",
                weight=block.weight,
                gradient=block.gradient,
                factor=self._factor,
                squares=squares[i : i + 1],
                **_Penalty.of(parameter)._asdict(),
            )
        return _Pass(program), squares

    def _bind_descend(
        self, rule_of: Callable[[Optimizer], Rule], blocks: Sequence[tuple[Parameter, _Block]]
    ) -> _Pass:
        program = self._program(block for _, block in blocks)
        for parameter, block in blocks:
            group = self._groups[parameter.name]
            rule = rule_of(self._optimizers[group])
            program.add(
                rule.kernel,
                weight=block.weight,
                gradient=block.gradient,
                settings=rule.settings,
                step=self._steps[group],
                finite=self._finite,
                **dict(zip(("first", "second"), block.state, strict=False)),
            )
        return _Pass(program)

    def _bind_accept(self, blocks: Sequence[_Block]) -> _Pass:
        program = self._program(blocks)
        for block in blocks:
            program.add("copy", a=block.gradient, out=block.weight)
        return _Pass(program)

    def _program(self, blocks: Iterable[_Block]) -> _kernels.Program:
        useful = sum(block.weight.size for block in blocks) // WEIGHTS_PER_THREAD
        threads = max(min(self._threads, useful), 1)
        return _kernels.Program(self._instruction_set, self._weights.dtype, threads)


def _dense_spans(
    parameters: Sequence[Parameter], key: Callable[[Parameter], object], alignment: int
) -> list[tuple[Parameter, slice]]:
    """Each run of adjacent dense parameters with equal keys: its first one, and its span."""
    spans: list[tuple[Parameter, slice]] = []
    for parameter in parameters:
        if parameter.sparse:
            continue
        first = parameter
        if (
            spans
            and key(spans[-1][0]) == key(first)
            and first.offset - spans[-1][1].stop < alignment
        ):
            first, _ = spans.pop()
        spans.append((first, slice(first.offset, parameter.offset + parameter.size)))
    return spans
