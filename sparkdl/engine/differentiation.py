"""Training mode on the caller's arrays, with the outputs' gradients given from outside."""

from collections.abc import Sequence

import numpy as np

from sparkdl.engine.backward import Gradients
from sparkdl.engine.binding import Workspace
from sparkdl.engine.compiler import BoundGraph, NetworkCompiler
from sparkdl.engine.plan import Plan
from sparkdl.graph import Array, Buffer, Call, Shape, View

WORTH_BINDING = 2**19  # bytes: a smaller array is copied sooner than its calls are bound again


class Differentiation(Plan):
    def __init__(
        self,
        bound: BoundGraph,
        workspace: Workspace,
        shapes: Sequence[Shape],
        track_inputs: bool,
        tokens: int | None = None,
    ) -> None:
        compiler = NetworkCompiler(bound, shapes, True, track_inputs, tokens)
        builder, emit, outputs = compiler.builder, compiler.emit, compiler.outputs
        seeds, turn = [compiler.input("float", y.shape) for y in outputs], len(builder.nodes)
        gradients = Gradients(builder, zip(outputs, seeds, strict=True))
        of_inputs = [gradients.of(x) for x in compiler.inputs]
        of_parameters = compiler.parameter_gradients(gradients)
        wanted = [*outputs, *builder.moments, *of_inputs, *of_parameters.values()]
        forward, backward = compiler.schedule(wanted, turn)

        compiler.lower(forward)
        self._outputs, turn = [*map(compiler.dense, outputs)], len(emit.calls)
        compiler.lower(backward)
        self._gradients = [compiler.dense(each) if each else None for each in of_inputs]
        compiler.store(of_parameters)
        self._inputs, self._seeds = ([*map(compiler.view, x)] for x in (compiler.inputs, seeds))
        self.forward_calls, self.backward_calls = emit.calls[:turn], emit.calls[turn:]
        self.given = [*self._inputs, *self._seeds]
        self.packed = compiler.graph.packed_inputs()
        self.output_shapes = [output.shape for output in self._outputs]

        # What backward needs of forward must be ours, since the caller may change its arrays.
        inputs = {view.buffer for view in self._inputs}
        self._remembered = (_buffers(self.forward_calls) | inputs) & _buffers(self.backward_calls)
        results = [*self._outputs, *filter(None, self._gradients)]
        pinned = self._remembered and self._remembered | inputs
        loose = {view.buffer for view in self.given + results if _is_worth_binding(view)} - pinned
        binding = self._bind(compiler, workspace, results, loose)
        self._forward = binding.compile(self.forward_calls)
        self._backward = binding.compile(self.backward_calls)

    def forward(self, inputs: Sequence[Array]) -> list[Array]:
        given = dict(zip(self._inputs, inputs, strict=True))
        return self.binding.exchange(self._forward, given, self._outputs)

    def restore(self) -> None:
        """Make again what the last forward left for backward, once the arena has been reused."""
        if self._remembered:
            self.binding.exchange(self._forward, {}, [])

    def backward(self, seeds: Sequence[Array]) -> list[Array | None]:
        """The inputs' gradients, with None for integers."""
        given = dict(zip(self._seeds, seeds, strict=True))
        found = iter(self.binding.exchange(self._backward, given, [*filter(None, self._gradients)]))
        return [
            next(found) if dx else None if x.dtype == np.int64 else np.zeros(x.shape, x.dtype)
            for x, dx in zip(self._inputs, self._gradients, strict=True)
        ]


def _buffers(calls: Sequence[Call]) -> set[Buffer]:
    return {buffer for call in calls for buffer in call.buffers() if buffer.array is None}


def _is_worth_binding(view: View) -> bool:
    buffer = view.buffer
    return buffer.array is None and view.size == buffer.size and buffer.bytes >= WORTH_BINDING
