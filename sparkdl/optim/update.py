"""The driver's update: from a batch's summed gradient to new weights, all of them or none."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from sparkdl import _kernels
from sparkdl._checks import refuse
from sparkdl._memory import ALIGNMENT, aligned_zeros
from sparkdl.engine import cpu
from sparkdl.optim.groups import group_of
from sparkdl.optim.optimizers import Optimizer, Rule
from sparkdl.optim.passes import Array, Block, Parameter, Pass, Passes, Penalty, dense_spans
from sparkdl.optim.tables import SparseTable

# A thread may have to be started, which pays only if it gets about this many weights.
WEIGHTS_PER_THREAD = 2**17


class Updater:
    """Holds an optimizer's state, and applies its steps to the flat buffer `weights`.

    `parameters` are the trainable ones in buffer order, each at an aligned offset, with zeros in
    the padding of both buffers. The result does not depend on `threads`.
    It is `elementwise` if no weight's step depends on another's gradient.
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
        self.parameters, self.weights, self.gradient = parameters, weights, gradient
        self.elementwise = clip_norm is None and not self._rule.layerwise
        self._clip_norm = clip_norm
        self._clip_value = math.inf if clip_value is None else clip_value
        self._instruction_set, self._threads = cpu.instruction_set(), threads
        self._gradients = {
            x.name: gradient[x.offset : x.offset + x.size].reshape(x.shape)
            for x in parameters
            if not x.sparse
        }
        self._groups = {
            x.name: group_of(optimizer.groups, (x.name, *x.aliases)) for x in parameters
        }
        self.buffers = [self._filled(value) for value in self._rule.state.values()]
        whole = [weights, *self.buffers]
        self._tables = {x.name: SparseTable(x, whole) for x in parameters if x.sparse}

        # The kernels read and write these at each run.
        self._factor, self._finite = np.ones(1), np.ones(1, np.int64)
        self._steps = {group: np.zeros(4) for group in self._groups.values()}

        # With no penalty and no clipping, the optimizer's own pass can take the mean.
        plain = all(Penalty.of(each) == Penalty() for each in parameters)
        self._regularizes = not plain or clip_norm is not None or clip_value is not None
        self._whole = self.bind(parameters, self.buffers)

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
        self.prepare(step, lr, denominator)
        return self.take(self._whole, step, rows)

    def prepare(self, step: int, lr: float, denominator: float) -> None:
        """Set what the kernels read."""
        factor = 1 / denominator if denominator else 0.0
        if self._regularizes:
            self._factor[0], factor = factor, 1.0
        for group, settings in self._steps.items():
            settings[:] = step, lr * (group.lr_scale if group else 1), factor, self._clip_value
        self._finite[0] = 1

    def take(self, passes: Passes, step: int, rows: Mapping[str, tuple[Array, Array]]) -> bool:
        """The prepared step, for the parameters of `passes` and the tables."""
        tables = self._touched(rows) if rows else []
        if passes.regularize:
            passes.regularize.run()
            norm = math.sqrt(sum(passes.squares.tolist()) + self._regularized_squares(tables))
            if not math.isfinite(norm):
                return False
            if self._clip_norm is not None:
                for settings in self._steps.values():
                    settings[2] = min(self._clip_norm / (norm + 1e-6), 1)
        passes.descend.run()
        if tables:
            self._bind_descend(lambda optimizer: optimizer._sparse_rule(step), tables).run()
        if not self._finite[0]:
            return False

        passes.accept.run()
        if tables:
            program = self._program((block.weight for _, block in tables), None)
            for parameter, _ in tables:
                self._tables[parameter.name].put(program)
            Pass(program).run()
        return True

    def bind(
        self,
        parameters: Sequence[Parameter],
        state: Sequence[Array],
        share: int | None = None,
    ) -> Passes:
        """The passes over the dense ones. `state` is laid out as `buffers`, and a `share`
        replaces WEIGHTS_PER_THREAD."""
        weights, gradient = self.weights, self.gradient

        def blocks(key: Callable[[Parameter], object]) -> list[tuple[Parameter, Block]]:
            return [
                (first, Block(weights[span], gradient[span], [each[span] for each in state]))
                for first, span in dense_spans(parameters, key, ALIGNMENT // weights.itemsize)
            ]

        regularize, squares = self._bind_regularize(blocks(Penalty.of), share)
        apart = blocks(lambda x: (self._groups[x.name], self._rule.layerwise and x.offset))
        return Passes(
            regularize if self._regularizes else None,
            squares,
            self._bind_descend(lambda optimizer: optimizer._rule(), apart, share),
            self.copier([(x.gradient, x.weight) for _, x in blocks(lambda each: None)]),
        )

    def copier(self, pairs: Sequence[tuple[Array, Array]]) -> Pass:
        """It copies the first of each pair to the second."""
        program = self._program((source for source, _ in pairs), None)
        for source, target in pairs:
            program.add("copy", a=source, out=target)
        return Pass(program)

    def _touched(self, rows: Mapping[str, tuple[Array, Array]]) -> list[tuple[Parameter, Block]]:
        """The sparse tables' rows. The other tables' gradients are made whole."""
        program, blocks = self._program((values for _, values in rows.values()), None), []
        for name, (indices, values) in sorted(rows.items()):
            if (table := self._tables.get(name)) is None:
                self._gradients[name].fill(0)
                self._gradients[name][indices] = values
            elif len(indices):
                blocks.append((table.parameter, table.take(program, indices, values)))
        Pass(program).run()
        return blocks

    def state(self) -> dict[str, Array]:
        """Live flat views, named like "0.weight.exp_avg"."""
        return {
            f"{each.name}.{name}": buffer[each.offset : each.offset + each.size]
            for each in self.parameters
            for name, buffer in zip(self._rule.state, self.buffers, strict=True)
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
        size = max((each.offset + each.size for each in self.parameters), default=0)
        buffer = aligned_zeros(size, self.weights.dtype)
        if value:  # zero pages of a large table cost no memory until their rows are touched
            buffer.fill(value)
        return buffer

    def _regularized_squares(self, tables: Sequence[tuple[Parameter, Block]]) -> float:
        if not tables:
            return 0.0
        regularize, squares = self._bind_regularize(tables, None)
        regularize.run()
        return float(sum(squares.tolist()))

    def _bind_regularize(
        self, blocks: Sequence[tuple[Parameter, Block]], share: int | None
    ) -> tuple[Pass, Array]:
        """The pass, and where it leaves each block's sum of squares."""
        program, squares = (
            self._program((x.weight for _, x in blocks), share),
            np.zeros(len(blocks)),
        )
        for i, (parameter, block) in enumerate(blocks):
            program.add(
                "regularize",
                weight=block.weight,
                gradient=block.gradient,
                factor=self._factor,
                squares=squares[i : i + 1],
                **Penalty.of(parameter)._asdict(),
            )
        return Pass(program), squares

    def _bind_descend(
        self,
        rule_of: Callable[[Optimizer], Rule],
        blocks: Sequence[tuple[Parameter, Block]],
        share: int | None = None,
    ) -> Pass:
        program = self._program((block.weight for _, block in blocks), share)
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
        return Pass(program)

    def _program(self, arrays: Iterable[Array], share: int | None) -> _kernels.Program:
        useful = sum(each.size for each in arrays) // (share or WEIGHTS_PER_THREAD)
        threads = max(min(self._threads, useful), 1)
        return _kernels.Program(self._instruction_set, self.weights.dtype, threads)
