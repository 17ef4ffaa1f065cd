"""From a graph to kernel calls: specialise it, add backward, fuse, and lower."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from sparkdl.engine.backward import Gradients
from sparkdl.engine.fetching import Fetch, fetching
from sparkdl.engine.fusion import fuse
from sparkdl.engine.layout import Layout
from sparkdl.engine.narrowing import narrowed
from sparkdl.engine.specialize import Specializer
from sparkdl.engine.stages import Span
from sparkdl.graph import Array, Buffer, DType, Emitter, Graph, Node, Parameter, Shape, Value, View
from sparkdl.graph.primitive import needed


class Compiler:
    """Add nodes with `builder`, then `schedule` those that are needed, and `lower` them."""

    def __init__(self, builder: Specializer, dtype: DTypeLike) -> None:
        self.builder, self.emit = builder, Emitter(dtype)
        self._views: dict[str, View] = {}
        self._read: set[str | None] = set()

    def given(self, name: str, dtype: DType, view: View, tracked: bool = False) -> Value:
        self._views[name] = view
        return self.builder.given(name, dtype, view.shape, tracked)

    def input(self, dtype: DType, shape: Shape, tracked: bool = False) -> Value:
        """A value that the plan's user fills in."""
        view = self.emit.kept(shape, np.int64 if dtype == "int64" else None)
        return self.given(f"%given{len(self._views)}", dtype, view, tracked and dtype == "float")

    def schedule(
        self, results: Iterable[Value | None], turn: int | None = None
    ) -> list[list[Node]]:
        """One list of nodes, or two if the first `turn` that were added run by themselves."""
        names = [value.name for value in results if value]
        nodes, values = needed(self.builder.nodes, names), self.builder.values
        phases = [nodes]
        if turn is not None:
            late = {node.outputs[0] for node in self.builder.nodes[turn:]}
            phases = [[x for x in nodes if (x.outputs[0] in late) == i] for i in range(2)]
        self._read = {*names, *(name for node in nodes for name in node.inputs)}
        return fuse(phases, values, names)

    def lower(self, nodes: Sequence[Node]) -> None:
        emit, views, values = self.emit, self._views, self.builder.values
        for node in nodes:
            emit.layer = node.layer
            emit.results = [values[name] for name in node.outputs]
            emit.read = [name in self._read for name in node.outputs]
            made = node.primitive.lower(emit, *[x and views[x] for x in node.inputs])
            listed = [made] if isinstance(made, View) else made
            views.update((x, view) for x, view in zip(node.outputs, listed, strict=True) if view)

    def view(self, value: Value) -> View:
        return self._views[value.name]

    def dense(self, value: Value) -> View:
        return self.emit.dense(self.view(value))


@dataclass(frozen=True)
class BoundGraph:
    """A graph, and the memory that its plans are bound to.

    The gradient has the weights' `layout`, unless it has one of its own. Tables that are not in
    `layout` come through `fetch`.
    """

    graph: Graph
    layout: Layout
    weights: Array
    gradient: Array | None
    gradient_layout: Layout | None = None
    fetch: Fetch | None = None


class NetworkCompiler(Compiler):
    """Begins with a network's forward, at these shapes of its inputs."""

    def __init__(
        self,
        bound: BoundGraph,
        shapes: Sequence[Shape],
        training: bool,
        track_inputs: bool = False,
        tokens: int | None = None,
    ) -> None:
        graph, layout = bound.graph.in_mode(training), bound.layout
        running = {each.name for each in graph.parameters if training and not each.frozen}
        sizes = graph.sizes(shapes, tokens)
        super().__init__(Specializer(sizes, layout.dtype.name, training, running), layout.dtype)
        self._bound, self._gradient_layout = bound, bound.gradient_layout or layout
        self._absent = {each.name for each in graph.parameters} - layout.offsets.keys()
        self.spans: dict[Buffer, Span] = {}  # of the weights and gradients that `store` has seen
        self.graph = graph
        pairs = list(zip(graph.inputs, shapes, strict=True))
        self.inputs = [self.input(each.dtype, shape, track_inputs) for each, shape in pairs]
        values = {each.name: value for each, value in zip(graph.inputs, self.inputs, strict=True)}
        for each in graph.parameters:
            if each.name in self._absent:
                view = self.emit.new(each.shape)  # which no call reads, so it gets no memory
            else:
                view = self.emit.given(layout.part(bound.weights, each))
            values[each.name] = self.given(each.name, each.dtype, view, training and each.trainable)
        outputs = self.builder.replay_for(graph.nodes, values, graph.outputs)
        self.outputs = narrowed(self.builder, outputs)

    def lower(self, nodes: Sequence[Node]) -> None:
        fetch = self._bound.fetch
        super().lower(fetching([*nodes], self._absent, fetch) if fetch else nodes)

    def parameter_gradients(
        self, gradients: Gradients, left_out: Collection[str] = ()
    ) -> dict[Parameter, Value | None]:
        trainable = (each for each in self._gradient_layout.trainable if each.name not in left_out)
        return {each: gradients.of(self.builder.values[each.name]) for each in trainable}

    def store(self, gradients: dict[Parameter, Value | None]) -> None:
        """Have them end in the gradient buffer. Most are computed there, and need no copy."""
        assert self._bound.gradient is not None
        for parameter, value in gradients.items():
            slot = self.emit.given(self._gradient_layout.part(self._bound.gradient, parameter))
            view = None if value is None else self.view(value)
            if view is None:
                self.emit.zeroed(slot)
            elif _is_lent_whole(view):
                view.buffer.array, slot = slot.buffer.array, view
            else:
                self.emit.copy(slot, view)
            start = self._gradient_layout.offsets[parameter.name]
            span = start, start + parameter.size
            self.spans[slot.buffer] = self.spans[self._views[parameter.name].buffer] = span


def _is_lent_whole(view: View) -> bool:
    lent = view.buffer.array is None and not view.buffer.kept
    return lent and view.size == view.buffer.size and view.is_dense()
