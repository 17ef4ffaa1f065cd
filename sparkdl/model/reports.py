"""Tables about a model's layers, for people to read."""

import html
import time
from itertools import groupby

import numpy as np

from sparkdl.engine.differentiation import Differentiation
from sparkdl.graph import Graph, Node


class LayerReport(str):
    """Aligned text, which a notebook shows as HTML. `rows` has the values, by column name."""

    rows: list[dict[str, object]]

    @classmethod
    def of(cls, rows: list[dict[str, object]]) -> "LayerReport":
        cells = _cells(rows)
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        numeric = [not isinstance(value, str) for value in rows[0].values()]
        lines = (
            "  ".join(
                cell.rjust(width) if right else cell.ljust(width)
                for cell, width, right in zip(line, widths, numeric, strict=True)
            ).rstrip()
            for line in cells
        )
        table = cls("\n".join(lines))
        table.rows = rows
        return table

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        lines = (
            "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in line)
            for line, tag in zip(_cells(self.rows), ["th"] + ["td"] * len(self.rows), strict=True)
        )
        return "<table>" + "".join(f"<tr>{line}</tr>" for line in lines) + "</table>"


def _cells(rows: list[dict[str, object]]) -> list[list[str]]:
    formats: dict[type, str] = {int: ",", float: ",.3f"}
    values = ([format(v, formats.get(type(v), "")) for v in row.values()] for row in rows)
    return [list(rows[0]), *values]


def summary(graph: Graph) -> LayerReport:
    """A module that only slices and joins between its layers is listed once, at its last place."""
    graph = graph.in_mode(training=False)
    values = graph.values(rows=1)

    def flops_of(node: Node) -> int:
        operands = [values[name] for name in node.inputs if name]
        return node.primitive.flops(values[node.outputs[0]], *operands)

    uncounted = {each.name: each.size for each in graph.parameters if not each.statistic}
    total = sum(uncounted.values())
    rows: list[dict[str, object]] = []

    def add(layer: str, shape: str, parameters: int, flops: int) -> None:
        rows.append({"layer": layer, "output": shape, "parameters": parameters, "FLOPs": flops})

    last = {node.layer: node for node in graph.nodes}
    for layer, group in groupby(graph.nodes, lambda node: node.layer):
        nodes = list(group)
        own = sum(uncounted.pop(name, 0) for node in nodes for name in node.inputs if name)
        if own or nodes[-1] is last[layer] or not all(node.primitive.only_moves for node in nodes):
            add(layer, str(values[nodes[-1].outputs[0]].shape[1:]), own, sum(map(flops_of, nodes)))
    trainable = sum(each.size for each in graph.parameters if each.trainable)
    title = "total" if trainable == total else f"total ({trainable:,} trainable)"
    add(title, "", total, sum(map(flops_of, graph.nodes)))
    return LayerReport.of(rows)


def profile(plan: Differentiation, repeats: int) -> LayerReport:
    """Each layer's calls are compiled apart, and run in their usual order."""
    for view in plan.given:
        plan.binding.array(view)[...] = np.random.default_rng(0).random(view.shape)
    for i in plan.packed:
        plan.binding.array(plan.given[i])[...] = 1  # full rows, since 0 is padding
    pieces = [
        (layer, direction, plan.binding.compile(list(group)))
        for direction, calls in (("forward", plan.forward_calls), ("backward", plan.backward_calls))
        for layer, group in groupby(calls, lambda call: call.layer)
    ]
    seconds = np.empty((repeats, len(pieces)))
    for repeat in seconds:
        for i, (_, _, run) in enumerate(pieces):
            start = time.perf_counter()
            run()
            repeat[i] = time.perf_counter() - start
    layers = {layer: {"forward": 0.0, "backward": 0.0} for layer, _, _ in pieces}
    layers["total"] = {"forward": 0.0, "backward": 0.0}
    for (layer, direction, _), best in zip(pieces, seconds.min(axis=0).tolist(), strict=True):
        for name in (layer, "total"):
            layers[name][direction] += 1000 * best
    return LayerReport.of(
        [
            {"layer": name, "forward ms": times["forward"], "backward ms": times["backward"]}
            for name, times in layers.items()
        ]
    )
