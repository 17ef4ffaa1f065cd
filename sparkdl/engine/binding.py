"""Giving recorded calls their memory, and running them."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import groupby

import numpy as np

from sparkdl import _kernels
from sparkdl.engine import memory
from sparkdl.engine.cpu import aligned_zeros, instruction_set
from sparkdl.graph import Array, Buffer, Call, Emitter, View

Run = Callable[[], None]


class Workspace:
    """The arena and the kernels' scratch, which all the plans of one runner share."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.instruction_set = instruction_set()
        self.arena = self.scratch = aligned_zeros(1, np.uint8)


class Binding:
    """Memory for everything that `emit` recorded. `results` stay readable after a run."""

    def __init__(self, emit: Emitter, workspace: Workspace, results: Iterable[View] = ()) -> None:
        self._dtype, self._workspace = emit.dtype, workspace
        offsets, self.arena_bytes = memory.place(emit.calls, [view.buffer for view in results])
        if self.arena_bytes > workspace.arena.size:
            workspace.arena = aligned_zeros(self.arena_bytes, np.uint8)
        self._memory: dict[Buffer, Array] = {
            buffer: workspace.arena[offset : offset + buffer.bytes]
            for buffer, offset in offsets.items()
        }

    def array(self, view: View) -> Array:
        buffer = view.buffer
        if buffer.array is None and buffer not in self._memory:
            self._memory[buffer] = aligned_zeros(buffer.size, buffer.dtype)
        return view.on(self._memory[buffer] if buffer.array is None else buffer.array)

    def compile(self, calls: Sequence[Call]) -> Run:
        """Neighbouring kernels become one program, which runs with no Python in between."""
        runs: list[Callable[[], object]] = []
        for compiled, group in groupby(calls, lambda call: isinstance(call.target, str)):
            if compiled:
                runs.append(self._program(group))
            else:
                runs += [
                    partial(c.target, **self._arguments(c)) for c in group if callable(c.target)
                ]

        def run() -> None:
            for each in runs:
                each()

        return run

    def _program(self, calls: Iterable[Call]) -> Run:
        workspace = self._workspace
        program = _kernels.Program(workspace.instruction_set, self._dtype, workspace.threads)
        for call in calls:
            try:
                program.add(str(call.target), **self._arguments(call))
            except ValueError as error:
                raise ValueError(f"{call.layer}: {error}".removeprefix(": ")) from None
        if program.scratch_bytes > workspace.scratch.size:
            workspace.scratch = aligned_zeros(program.scratch_bytes, np.uint8)
        return lambda: program.run(workspace.scratch)

    def _arguments(self, call: Call) -> dict[str, object]:
        return {name: self._bound(value) for name, value in call.arguments.items()}

    def _bound(self, value: object) -> object:
        if isinstance(value, View):
            return self.array(value)
        if isinstance(value, list):
            return [self._bound(each) for each in value]
        return value() if callable(value) else value
