"""From a network to its graph."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from sparkdl.graph import Graph, Shape
from sparkdl.nn.module import Module
from sparkdl.nn.parameters import Parameter
from sparkdl.nn.recorder import Recorder, Rows
from sparkdl.nn.tensor import Tensor


def trace(network: Module, shapes: Sequence[Shape]) -> Graph:
    names: dict[int, list[str]] = defaultdict(list)
    members = list(_members(network, "", ()))
    for path, member in members:
        names[id(member)].append(path)
    recorder = Recorder(dict(names))
    with recorder.active():
        inputs = [recorder.add_input(i, shape) for i, shape in enumerate(shapes)]
        result = network(*(Tensor(each.name) for each in inputs))
        with recorder.inside(network):
            several = isinstance(result, tuple | list) and len(result) > 0
            outputs = tuple(map(_output, result if several else [result]))
    # PyTorch lists parameters as the modules were made, not as they are called.
    rank = {identity: i for i, identity in enumerate(names)}
    listed = sorted(recorder.parameters.items(), key=lambda item: rank[item[0][0]])
    parameters = tuple(parameter for _, parameter in listed)
    graph = Graph(tuple(inputs), parameters, tuple(recorder.nodes), outputs, several)
    frozen = [path for path, member in members if isinstance(member, Module) and member.frozen]
    graph = graph.with_frozen([p for p in frozen if any(x.lies_under(p) for x in parameters)], True)
    indices = graph.index_sources()
    return replace(graph, inputs=tuple(replace(x, integer=x.name in indices) for x in inputs))


def _members(
    module: Module, path: str, outer: tuple[int, ...]
) -> Iterator[tuple[str, Module | Parameter]]:
    yield path, module
    prefix, outer = f"{path}." if path else "", (*outer, id(module))
    for name, value in vars(module).items():
        if isinstance(value, Parameter):
            yield prefix + name, value
    for name, child in module.named_children():
        if id(child) not in outer:
            yield from _members(child, prefix + name, outer)


def _output(result: object) -> str:
    if not isinstance(result, Tensor):
        got = type(result).__name__
        raise ValueError(f"expected forward to return a tensor or a tuple of them, got a {got}")
    batch = [size for size in result.shape if isinstance(size, Rows)]
    if batch != [Rows()] or result.shape[0] != Rows():
        raise ValueError(
            f"expected an output with the batch on its first axis, got {result.shape}"
            + "; transpose it, or select along the axes before" * (batch == [Rows()])
        )
    return result._value()
