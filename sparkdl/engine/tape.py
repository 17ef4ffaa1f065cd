"""Lowering a whole graph to calls: forward, and then backward along the same nodes."""

from collections.abc import Sequence
from dataclasses import replace

from sparkdl.engine import sparse
from sparkdl.engine.layout import Layout
from sparkdl.graph import Array, Backward, Emitter, Graph, Node, View
from sparkdl.graph.view import dense_strides
from sparkdl.primitives.embedding import TableLookup


class Tape:
    """Emits `graph`'s forward calls when it is made. With a `gradient` buffer it can go back."""

    def __init__(
        self,
        emit: Emitter,
        graph: Graph,
        layout: Layout,
        inputs: Sequence[View],
        weights: Array,
        gradient: Array | None,
    ) -> None:
        self._emit, self._graph = emit, graph
        self._values = {each.name: view for each, view in zip(graph.inputs, inputs, strict=True)}
        self._slots: dict[str, View] = {}
        self._steps: list[tuple[Node, Backward]] = []
        self.flops: list[int] = []
        self._place_parameters(layout, weights, gradient)
        for node in graph.nodes:
            before = emit.flops
            outputs, backward = node.lower(emit, self._values)
            self._values.update(zip(node.outputs, outputs, strict=True))
            self._steps.append((node, backward))
            self.flops.append(emit.flops - before)
        self.outputs = [self._values[name] for name in graph.outputs]

    def backward(self, seeds: Sequence[View | None]) -> list[View | None]:
        """Overwrite the parameters' gradients, given the outputs'. Returns the inputs'."""
        emit = self._emit
        found: dict[str, View] = {}

        def add(name: str | None, gradient: View | None) -> None:
            if name is not None and gradient is not None and self._values[name].tracked:
                found[name] = self._sum(name, found[name], gradient) if name in found else gradient

        for name, seed in zip(self._graph.outputs, seeds, strict=True):
            add(name, seed)
        for node, backward in reversed(self._steps):
            arriving = [found.pop(name, None) for name in node.outputs]
            if any(arriving):
                emit.layer = node.layer
                for source, gradient in zip(node.inputs, backward(*arriving), strict=False):
                    add(source, gradient)
        for name, slot in self._slots.items():
            if name not in found:
                emit.zeroed(slot)
            elif found[name] is not slot:
                emit.copy(slot, found[name])
        return [found.get(each.name) for each in self._graph.inputs]

    def backward_to_rows(self, seeds: Sequence[View | None]) -> dict[str, sparse.Touched]:
        """`backward`, but sparse tables get the rows that were touched, and their part of the
        gradient buffer is left alone."""
        emit = self._emit
        tables = {p.name: self._values[p.name] for p in self._graph.parameters if p.sparse}
        tables = {name: table for name, table in tables.items() if table.tracked}
        for node in self._graph.nodes:
            for name in tables.keys() & node.inputs:
                if not isinstance(node.primitive, TableLookup) or node.inputs[0] == name:
                    raise ValueError(
                        f"{node.layer}: expected the sparse table {name} to be used by "
                        "embeddings alone; make it with sparse=False"
                    )
        for name, table in tables.items():
            del self._slots[name]
            emit.lookups[table] = []
        self.backward(seeds)
        return {name: sparse.gather(emit, t, emit.lookups[t]) for name, t in tables.items()}

    def _place_parameters(self, layout: Layout, weights: Array, gradient: Array | None) -> None:
        emit = self._emit
        flat = emit.given(weights)
        sums = None if gradient is None else emit.given(gradient)
        for parameter in layout.parameters:
            place = layout.offsets[parameter.name], parameter.shape, dense_strides(parameter.shape)
            view = View(flat.buffer, *place)
            if sums and parameter.trainable:
                view = replace(view, tracked=True)
                emit.slots[view] = self._slots[parameter.name] = View(sums.buffer, *place)
            elif not parameter.frozen:
                emit.running.add(view)
            self._values[parameter.name] = view

    def _sum(self, name: str, a: View, b: View) -> View:
        emit, order = self._emit, self._values[name].order
        a, b = (each if 0 in each.strides else emit.dense(each, order) for each in (a, b))
        reusable = b.is_dense(order) and a.buffer is not b.buffer
        out = emit.over(b) if reusable else emit.new(b.shape, order)
        emit.call("add", out=out, a=a, b=b)
        return out
