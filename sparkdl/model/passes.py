"""Running a model on the caller's arrays."""

from collections.abc import Sequence

import numpy as np

from sparkdl._memory import aligned_zeros
from sparkdl.engine.compiler import BoundGraph
from sparkdl.engine.cpu import usable_cores
from sparkdl.engine.differentiation import Differentiation
from sparkdl.engine.runner import Runner
from sparkdl.engine.statistics import update_statistics
from sparkdl.graph import Array, Input
from sparkdl.model import centres
from sparkdl.model.state import State
from sparkdl.primitives.elementwise import Random

ROWS_AT_ONCE = 64  # in inference: enough to fill the tiles, few enough to stay in cache
_TOKENS_AT_ONCE, FEWEST_ROWS_AT_ONCE = 2048, 4  # the same for long texts


class Passes:
    """The plans and scratch memory of a model, which can be dropped and made again."""

    def __init__(self, state: State, threads: int | None = None) -> None:
        self._state = state
        self._centres = centres.broadcasting(state.description)
        self.gradient = aligned_zeros(state.layout.changing, state.layout.dtype)
        bound = BoundGraph(state.graph, state.layout, state.weights, self.gradient)
        self.runner = Runner(bound, threads or usable_cores())
        self._pending: Differentiation | None = None  # the last forward
        self._intact = False  # whether the arena still holds what that forward left
        self._single = False
        primitives = [node.primitive for node in state.graph.in_mode(training=False).nodes]
        self._mixes_rows = any(each.mixes_rows for each in primitives)
        self._draws = any(isinstance(each, Random) for each in primitives)
        self._random = np.random.default_rng(0)

    def predict(
        self, given: Sequence[object], random: np.random.Generator | None = None
    ) -> list[Array]:
        """`random` is for a network that draws numbers in inference too."""
        self._random = random or self._random
        return self._typed(self._predicted(given))

    def _predicted(self, given: Sequence[object]) -> list[Array]:
        inputs, single = self._batched(given, allow_empty=True)
        self._intact = False
        rows = max(map(len, inputs))
        divisible = all(len(array) == rows for array in inputs) and not self._mixes_rows
        if divisible and rows == 0:
            one = self.runner.inference([(1, *array.shape[1:]) for array in inputs])
            return [output[:0].copy() for output in one.outputs]
        at_once, tokens = ROWS_AT_ONCE, self.runner.tokens_in(inputs) or 0
        while at_once > FEWEST_ROWS_AT_ONCE and tokens * at_once > _TOKENS_AT_ONCE * rows:
            at_once //= 2
        if not divisible or rows <= at_once:
            return _copies(self._infer(inputs), single)
        results: list[Array] = []
        for start in range(0, rows, at_once):
            part = slice(start, start + at_once)
            outputs = self._infer([array[part] for array in inputs])
            results = results or [np.empty((rows, *y.shape[1:]), y.dtype) for y in outputs]
            for result, output in zip(results, outputs, strict=True):
                result[part] = output
        return results

    def forward(self, given: Sequence[object], key: int) -> list[Array]:
        self._pending = None
        inputs, self._single = self._batched(given, allow_empty=False)
        shapes, tokens = [array.shape for array in inputs], self.runner.tokens_in(inputs)
        plan = self.runner.differentiation(shapes, track_inputs=True, tokens=tokens)
        plan.key[0] = key
        outputs = plan.forward(self._centred(inputs))
        update_statistics(self._state.weights, self._state.layout, plan.statistics, plan.moments())
        self._pending, self._intact = plan, True
        return self._typed([y[0, ...] if self._single else y for y in outputs])

    def backward(self, given: Sequence[object]) -> list[Array | None]:
        """Leaves this batch's parameter gradients in `gradient`."""
        plan = self._pending
        if plan is None:
            raise ValueError("backward needs a call of forward before it")
        if len(given) != len(shapes := plan.output_shapes):
            raise ValueError(f"grad_output: expected {len(shapes)} arrays, got {len(given)}")
        seeds = [_numbers("grad_output", each) for each in given]
        for seed, shape in zip(seeds, shapes, strict=True):
            if seed.shape != (expected := shape[self._single :]):
                raise ValueError(f"grad_output: expected shape {expected}, got {seed.shape}")
        if not self._intact:
            plan.restore()
        self._intact = False
        gradients = plan.backward(seeds)
        return [dx[0, ...] if self._single and dx is not None else dx for dx in gradients]

    def _infer(self, inputs: Sequence[Array]) -> list[Array]:
        plan = self.runner.inference([x.shape for x in inputs], self.runner.tokens_in(inputs))
        for place, array in zip(plan.inputs, self._centred(inputs), strict=True):
            np.copyto(place, array, casting="unsafe")
        if self._draws:
            plan.key[0] = self._random.integers(2**63)
        plan.run()
        return plan.outputs

    def _typed(self, outputs: Sequence[Array]) -> list[Array]:
        """A plan holds bools as floats."""
        pairs = zip(outputs, self._state.output_dtypes, strict=True)
        return [y.astype(bool) if dtype == "bool" else y for y, dtype in pairs]

    def _centred(self, inputs: Sequence[Array]) -> list[Array]:
        return [x - self._centres[i] if i in self._centres else x for i, x in enumerate(inputs)]

    def _batched(self, given: Sequence[object], allow_empty: bool) -> tuple[list[Array], bool]:
        """The inputs with a batch axis, and whether all of them came without one."""
        declared = self._state.graph.inputs
        if len(given) != len(declared):
            raise ValueError(f"expected {len(declared)} inputs, got {len(given)}")
        arrays = [_input(i, *pair) for i, pair in enumerate(zip(given, declared, strict=True))]
        bare = [a.ndim == len(each.shape) for a, each in zip(arrays, declared, strict=True)]
        arrays = [a[None] if lacks else a for a, lacks in zip(arrays, bare, strict=True)]
        for i, array in enumerate(arrays):
            if 0 in array.shape[allow_empty:]:
                raise ValueError(f"input {i}: expected no empty axis, got shape {array.shape}")
        return arrays, all(bare)


def _numbers(name: str, given: object) -> Array:
    try:
        array = np.asarray(given)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{name}: expected an array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name}: expected an array of numbers, got one of {array.dtype}")
    return array


def _input(index: int, given: object, declared: Input) -> Array:
    array = _numbers(f"input {index}", given)
    lead = array.ndim - len(declared.shape)
    if lead not in (0, 1) or (declared.fixed and array.shape[lead:] != declared.shape):
        raise ValueError(
            f"input {index}: expected a batch of rows of shape {declared.shape}, or one such row, "
            f"got shape {array.shape}"
        )
    if declared.integer and not np.can_cast(array.dtype, np.int64):
        unfit = ~(np.abs(array) < 2**63) | (array != np.floor(array))
        if unfit.any():
            raise ValueError(f"input {index}: expected integer ids, got {array[unfit].flat[0]}")
    return array


def _copies(outputs: Sequence[Array], single: bool) -> list[Array]:
    return [(output[0, ...] if single else output).copy() for output in outputs]
