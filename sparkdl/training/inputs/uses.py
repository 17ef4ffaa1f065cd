"""What a network does with each value of its inputs, which tells how their columns are read."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from sparkdl.graph import Array, Graph, Node, Value
from sparkdl.model.moves import numbered
from sparkdl.primitives.elementwise import Constant, Elementwise
from sparkdl.primitives.embedding import Embedding, EmbeddingBag, Lengths
from sparkdl.primitives.hashing import Hash
from sparkdl.primitives.movement import Permute
from sparkdl.primitives.recurrent import Recurrent

_ANY_ID = 2**63 - 1


@dataclass(frozen=True)
class EmbeddingTable:
    name: str
    rows: int
    padding: int | None
    categorical: bool


@dataclass
class Use:
    """Of one input. Each mask says which values of a flattened row something reads."""

    tables: list[tuple[EmbeddingTable, Array]] = field(default_factory=list)
    hashes: list[tuple[Hash, Array]] = field(default_factory=list)
    ends_at: int | None = None  # the padding by which `nn.Lengths` measures it
    cut_by_lengths: bool = False  # a recurrent layer passes over its last steps
    longest: int | None = None  # it is itself a length, of at most this
    channels_last: bool = False  # it is images of (H, W, C), as Keras has them

    def tables_at(self, values: slice) -> set[EmbeddingTable]:
        return {table for table, mask in self.tables if mask[values].any()}

    def limits(self) -> tuple[int, ...]:
        if not self.tables:
            return ()
        ends = np.min([np.where(mask, table.rows, _ANY_ID) for table, mask in self.tables], axis=0)
        return tuple((ends[:1] if (ends == ends[0]).all() else ends).tolist())

    def hashed_places(self) -> frozenset[int]:
        """Those that nothing but hashed tables looks up."""
        hashed, plain = (
            {place for _, mask in each for place in np.flatnonzero(mask).tolist()}
            for each in (self.hashes, self.tables if self.hashes else [])
        )
        return frozenset(hashed - plain)

    def pad(self) -> int | None:
        """What fills a short list, or None if the network would take any filling for data."""
        paddings = {table.padding for table in self.tables_at(slice(-1, None))}
        paddings |= {each.padding for each, mask in self.hashes if mask[-1]}
        if self.cut_by_lengths:
            return min(filter(None, paddings), default=0) if self.ends_at is None else self.ends_at
        return paddings.pop() if len(paddings) == 1 else None


def uses_of(graph: Graph) -> list[Use]:
    uses = [Use() for _ in graph.inputs]
    values = graph.values(rows=1)
    shapes = {name: value.shape for name, value in values.items()}
    for node in filter(lambda node: node.inputs, graph.nodes):
        primitive, first = node.primitive, str(node.inputs[0])
        if isinstance(primitive, Embedding | EmbeddingBag):
            name = str(node.inputs[1])
            table = EmbeddingTable(name, shapes[name][0], primitive.padding, primitive.categorical)
            for i, mask in _moved_into(graph, first).items():
                uses[i].tables.append((table, mask))
        elif isinstance(primitive, Hash):
            for i, mask in _moved_into(graph, first).items():
                uses[i].hashes.append((primitive, mask))
        elif (padding := _padding_sought(values[node.outputs[0]])) is not None:
            for i in _moved_into(graph, first):
                uses[i].ends_at = padding
        elif isinstance(primitive, Recurrent) and (lengths := _lengths_of(node)):
            steps = shapes[first][1]
            read = {first}.union(*(each.inputs for each in graph.ending_at(first).nodes))
            for each, use in zip(graph.inputs, uses, strict=True):
                use.cut_by_lengths |= each.name in read and each.shape[:1] == (steps,)
            for i, mask in _moved_into(graph, lengths).items():
                uses[i].longest = steps if mask.size == 1 else None
    for each, use in zip(graph.inputs, uses, strict=True):
        use.channels_last = _has_channels_last(values[each.name], values.values())
    return uses


def _has_channels_last(images: Value, values: Iterable[Value]) -> bool:
    """Whether they are turned to (C, H, W), after any arithmetic that keeps their shape."""
    if images.rank != 4 or images.shape[3] not in (1, 3, 4):
        return False
    alike, turned = {images}, (1, images.shape[3], *images.shape[1:3])
    for value in values:
        if alike.intersection(value.operands):
            grey = images.shape[3] == 1 < images.shape[1] and value.shape == turned
            if grey or value.primitive == Permute((0, 3, 1, 2)):
                return True
            if value.shape == images.shape and not isinstance(value.primitive, Permute):
                alike.add(value)
    return False


def _padding_sought(value: Value) -> int | None:
    """The id that `nn.Lengths` looks for, or a comparison such as `ids != 0`."""
    match value.primitive, value.operands[-1] and value.operand(-1).primitive:
        case Lengths(padding), _:
            return padding
        case Elementwise("eq" | "ne"), Constant(_, (number,), "int64"):
            return int(number)
    return None


def _lengths_of(recurrent: Node) -> str | None:
    return recurrent.inputs[5] if len(recurrent.inputs) > 5 else None


def _moved_into(graph: Graph, value: str) -> dict[int, Array]:
    """Which of each input's values make up `value`."""
    part, sources = graph.ending_at(value), graph.sources(value)
    parameters = {each.name for each in graph.parameters}
    if sources & parameters or not all(node.primitive.only_moves for node in part.nodes):
        return {}
    numbers = numbered(part)
    masks = {
        i: np.isin(numbers[each.name].ravel(), numbers[value])
        for i, each in enumerate(graph.inputs)
        if each.name in sources
    }
    return {i: mask for i, mask in masks.items() if mask.any()}
