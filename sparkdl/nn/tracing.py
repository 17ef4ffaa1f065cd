"""From a network to its graph."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from sparkdl.graph import BATCH, Array, Graph, Input, Shape, Size
from sparkdl.language import Tensor
from sparkdl.language.recorder import Recorder, numbers_rows
from sparkdl.nn.buffers import Buffer
from sparkdl.nn.module import Module
from sparkdl.nn.parameters import Parameter

Member = Module | Parameter | Buffer


def trace(
    network: Module, shapes: Sequence[Shape], precision: str = "float32"
) -> tuple[Graph, dict[str, Array]]:
    """The graph, and the values of its buffers."""
    names: dict[int, list[str]] = defaultdict(list)
    members = list(_members(network, "", ()))
    for path, member in members:
        names[id(member)].append(path)
    buffers = {path: member for path, member in members if isinstance(member, Buffer)}
    integers: set[str] = set()
    while True:
        recorder = Recorder(dict(names), precision)
        for buffer in buffers.values():
            buffer.declare(recorder)
        graph = _graph(network, shapes, integers, recorder, names)
        if not recorder.used_as_integers:
            break
        integers |= recorder.used_as_integers
    frozen = [path for path, x in members if isinstance(x, Module) and x.frozen is True]
    paths = [path for path in frozen if any(each.lies_under(path) for each in graph.parameters)]
    return graph.with_frozen(paths, True), {path: each.values for path, each in buffers.items()}


def _graph(
    network: Module,
    shapes: Sequence[Shape],
    integers: Collection[str],
    recorder: Recorder,
    names: Mapping[int, object],
) -> Graph:
    inputs = [Input(x := f"%input{i}", shape, x in integers) for i, shape in enumerate(shapes)]
    given = [recorder.given(x.name, x.dtype, (BATCH, *x.shape)) for x in inputs]

    def run() -> tuple[tuple[str, ...], bool]:
        result = network(*map(Tensor, given))
        with recorder.inside(network):
            several = isinstance(result, tuple | list) and len(result) > 0
            return tuple(map(output_name, result if several else [result])), several

    with recorder.active():
        (outputs, several), in_training = run(), None
        if recorder.asked_for_mode:
            recorder.start_training()
            in_training, _ = run()
            with recorder.inside(network):
                require_alike(recorder, outputs, in_training)
    # PyTorch lists parameters as the modules were made, not as they are called.
    rank = {identity: i for i, identity in enumerate(names)}
    listed = sorted(recorder.parameters.items(), key=lambda item: rank[item[0][0]])
    parameters = tuple(parameter for _, parameter in listed)
    differing = None if in_training == outputs else in_training
    return Graph(tuple(inputs), parameters, tuple(recorder.nodes), outputs, several, differing)


def _members(module: Module, path: str, outer: tuple[int, ...]) -> Iterator[tuple[str, Member]]:
    yield path, module
    prefix, outer = f"{path}." if path else "", (*outer, id(module))
    for kind in Parameter, Buffer:
        for name, value in vars(module).items():
            if isinstance(value, kind):
                yield prefix + name, value
    for name, child in module.named_children():
        if id(child) not in outer:
            yield from _members(child, prefix + name, outer)


def output_name(result: object) -> str:
    if not isinstance(result, Tensor):
        got = type(result).__name__
        raise ValueError(f"expected forward to return a tensor or a tuple of them, got a {got}")
    batch = [size for size in result.shape if isinstance(size, Size)]
    if batch != [BATCH] or result.shape[0] != BATCH:
        raise ValueError(
            f"expected an output with the batch on its first axis, got {result.shape}"
            + "; transpose it, or select along the axes before" * (batch == [BATCH])
        )
    if numbers_rows(value := result._value()):
        raise ValueError("expected an output that does not depend on a row's place in its batch")
    return value.name


def require_alike(recorder: Recorder, *modes: Sequence[str]) -> None:
    inference, training = ([Tensor(recorder.values[name]) for name in mode] for mode in modes)
    if repr(inference) != repr(training):
        raise ValueError(
            f"expected the same outputs in both modes, got {training} in training and "
            f"{inference} in inference"
        )
