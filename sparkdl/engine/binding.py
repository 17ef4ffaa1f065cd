"""Giving recorded calls their memory, and running them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby

import numpy as np

from sparkdl import _kernels
from sparkdl._memory import MEMORY, aligned_empty, aligned_zeros
from sparkdl.engine import memory
from sparkdl.engine.cpu import instruction_set
from sparkdl.graph import Array, Buffer, Call, Emitter, View

Run = Callable[[], None]


class Workspace:
    """The arena and the kernels' scratch, which all the plans of one runner share.

    A larger arena costs every plan that was bound to the last. So where sizes vary, an arena that
    must grow is made with room to `spare`, which takes no memory until a plan writes there.
    """

    def __init__(self, threads: int, spare: bool = False) -> None:
        self.threads, self._spare = threads, spare
        self.instruction_set = instruction_set()
        self.arena = self.scratch = np.empty(1, np.uint8)

    def reserve(self, size: int) -> None:
        if size > self.arena.size:
            room = max(size, min(2 * size, MEMORY // 2)) if self._spare else size
            self.arena = aligned_empty(room, np.uint8)


class Binding:
    """Memory for everything that `emit` recorded. `results` stay readable after a run.

    A `loose` buffer has other memory in each `exchange`: the caller's own, or new memory that the
    caller then keeps. That saves a copy, and costs binding its calls again at every run.
    With `bf16`, the kernels that can may round the factors of their products.
    """

    def __init__(
        self,
        emit: Emitter,
        workspace: Workspace,
        results: Iterable[View] = (),
        loose: Iterable[Buffer] = (),
        bf16: bool = False,
    ) -> None:
        self._precision = {"bf16": True} if bf16 else {}
        self._dtype, self._workspace, self._loose = emit.dtype, workspace, set(loose)
        for buffer in self._loose:
            buffer.kept = True
        offsets, self.arena_bytes = memory.place(emit.calls, [view.buffer for view in results])
        workspace.reserve(self.arena_bytes)
        self._memory: dict[Buffer, Array] = {
            buffer: workspace.arena[offset : offset + buffer.bytes]
            for buffer, offset in offsets.items()
        }

    def array(self, view: View) -> Array:
        buffer = view.buffer
        if buffer.array is None and buffer not in self._memory:
            allocate = aligned_empty if buffer in self._loose else aligned_zeros
            self._memory[buffer] = allocate(buffer.size, buffer.dtype)
        return view.on(self._memory[buffer] if buffer.array is None else buffer.array)

    def exchange(
        self, run: Run, given: Mapping[View, Array], wanted: Sequence[View]
    ) -> list[Array]:
        """Run on the arrays `given`, which are only read, and return arrays that share nothing."""
        try:
            for view, array in given.items():
                if view.buffer in self._loose:
                    self._memory[view.buffer] = np.require(array, view.dtype, ("C", "A"))
                else:
                    np.copyto(self.array(view), array, casting="unsafe")
            run()
            results, spare = [], self._loose - {view.buffer for view in given}
            for view in wanted:
                array = self.array(view)
                results.append(array if view.buffer in spare else array.copy())
                spare.discard(view.buffer)
            return results
        finally:
            for buffer in self._loose:
                self._memory.pop(buffer, None)

    def compile(self, calls: Sequence[Call]) -> Run:
        runs: list[Callable[[], object]] = []
        for fixed, group in groupby(calls, lambda call: self._loose.isdisjoint(call.buffers())):
            part = list(group)
            runs += self._runs(part) if fixed else [partial(self.run_once, part)]

        def run() -> None:
            for each in runs:
                each()

        return run

    def run_once(self, calls: Iterable[Call]) -> None:
        for run in self._runs(calls):
            run()

    def _runs(self, calls: Iterable[Call]) -> Iterator[Callable[[], object]]:
        """Neighbouring kernels become one program, which runs with no Python in between."""
        for compiled, group in groupby(calls, lambda call: isinstance(call.target, str)):
            if compiled:
                yield self._program(group)
            else:
                for call in group:
                    assert callable(call.target)
                    yield partial(call.target, **self._arguments(call))

    def _program(self, calls: Iterable[Call]) -> Run:
        workspace = self._workspace
        program = _kernels.Program(workspace.instruction_set, self._dtype, workspace.threads)
        for call in calls:
            try:
                program.add(str(call.target), **self._arguments(call), **self._precision)
            except ValueError as error:
                raise ValueError(f"{call.layer}: {error}".removeprefix(": ")) from None
        if program.scratch_bytes > workspace.scratch.size:
            workspace.scratch = aligned_empty(program.scratch_bytes, np.uint8)
        return lambda: program.run(workspace.scratch)

    def _arguments(self, call: Call) -> dict[str, object]:
        return {name: self._bound(value) for name, value in call.arguments.items()}

    def _bound(self, value: object) -> object:
        if isinstance(value, View):
            return self.array(value)
        if isinstance(value, list):
            return [self._bound(each) for each in value]
        return value() if callable(value) else value
