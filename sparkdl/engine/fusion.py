"""Joining element-wise operations and their reductions into programs, each one pass over memory.

Most element-wise values are never stored: each program that needs one computes it again from
values that are, in backward too. A stored value joins a program that reads the same arrays, or
becomes the epilogue of the product that it follows.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from sparkdl.graph import Node, Shape, Value
from sparkdl.primitives.elementwise import Arange, Cast, Constant, Elementwise, Noise
from sparkdl.primitives.fused import MOST_INPUTS, MOST_INSTRUCTIONS, MOST_OUTPUTS, Fused
from sparkdl.primitives.movement import Expand, Permute, Reshape, Slice
from sparkdl.primitives.reductions import Reduce

# Past these, computing a value again would cost more than reading it.
_MOST_REPEATED, _MOST_READ, _MOST_READ_TWICE = 32, 5, 2

_NO_WORK = (Reshape, Permute, Slice, Expand, Constant, Arange)


@dataclass(slots=True, eq=False)
class _Program:
    """`work` numbers the nodes that it computes, from the stored values `reads`."""

    shape: Shape
    work: set[int]
    reads: set[str]
    results: list[Node] = field(default_factory=list)
    axes: tuple[int, ...] | None = None  # that its reductions share
    step: int = -1
    follows: str | None = None  # the product whose epilogue it is


@dataclass(slots=True)
class _Step:
    node: Node | None
    program: _Program | None = None


def fuse(
    phases: Sequence[Sequence[Node]],
    values: Mapping[str, Value],
    outputs: Collection[str],
    apart: bool = False,
) -> list[list[Node]]:
    """Each phase's nodes, with programs for the element-wise ones. Phases run at separate times, so
    no program spans two. With `apart`, each operation is a program of its own."""
    return _Fusion([node for phase in phases for node in phase], values, outputs, apart).run(phases)


class _Fusion:
    def __init__(
        self, nodes: list[Node], values: Mapping[str, Value], outputs: Collection[str], apart: bool
    ) -> None:
        self._nodes, self._values, self._apart = nodes, values, apart
        self._shapes = [self._shape_of_work(node) for node in nodes]
        self._wanted: set[str | None] = set(outputs)  # by what is no program
        self._broadcast: set[str | None] = set()
        self._readers = Counter(name for node in nodes for name in set(node.inputs))
        for node, shape in zip(nodes, self._shapes, strict=True):
            if shape is None:
                self._wanted.update(node.inputs)
            else:
                self._broadcast.update(x for x in node.inputs if x and values[x].shape != shape)
        self._unstored: dict[str | None, _Program] = {}
        self._steps: list[_Step] = []
        self._step_of: dict[str, int] = {}  # of what is not there when its phase begins
        self._latest: dict[str, _Program] = {}  # to read or write each array

    def _shape_of_work(self, node: Node) -> Shape | None:
        """None if no program can do it."""
        primitive, result = node.primitive, self._values[node.outputs[0]]
        if not isinstance(primitive, Elementwise | Reduce | Cast | Noise | Constant):
            return None
        for value in (result, *result.operands):
            if value and value.dtype == "int64":
                return None
        if isinstance(primitive, Constant):
            return None if result.shape else ()
        return result.operand().shape if isinstance(primitive, Reduce) else result.shape

    def run(self, phases: Sequence[Sequence[Node]]) -> list[list[Node]]:
        placed, count = [], 0
        for phase in phases:
            first, front = len(self._steps), []
            for i in range(count, count := count + len(phase)):
                if self._place(i, first):
                    front.append(_Step(self._nodes[i]))
            placed.append(front + self._steps[first:])
        programs = [step.program for step in self._steps if step.program]
        readers = Counter(name for program in programs for name in program.reads)
        readers.update(filter(None, self._wanted))
        return [
            [
                node
                for step in steps
                for node in (step.node, step.program and self._node(step.program, readers))
                if node
            ]
            for steps in placed
        ]

    def _place(self, i: int, first: int) -> bool:
        """Returns whether the node goes in front, where it cannot part a product from its
        epilogue. That is for constants, and for views of what is given."""
        node, shape = self._nodes[i], self._shapes[i]
        name, primitive = node.outputs[0], node.primitive
        if shape is None:
            if isinstance(primitive, _NO_WORK) and self._step_of.keys().isdisjoint(node.inputs):
                return True
            self._step_of.update(dict.fromkeys(node.outputs, len(self._steps)))
            self._steps.append(_Step(node))
            return False
        program = _Program(shape, {i}, set())
        for operand in filter(None, node.inputs):
            if inner := self._unstored.get(operand):
                program.work |= inner.work
                program.reads |= inner.reads
            else:
                program.reads.add(operand)
        if isinstance(primitive, Constant):
            self._unstored[name] = program
            return name in self._wanted
        if isinstance(primitive, Reduce) or self._must_store(name, program):
            program.results.append(node)
            program.axes = primitive.axes if isinstance(primitive, Reduce) else None
            self._store(name, program, first)
        else:
            self._unstored[name] = program
        return False

    def _must_store(self, name: str, program: _Program) -> bool:
        if self._apart or name in self._wanted or name in self._broadcast:
            return True
        if len(program.work) > _MOST_REPEATED or len(program.reads) > _MOST_READ:
            return True
        return self._readers[name] > 1 and len(self._whole(program)) > _MOST_READ_TWICE

    def _whole(self, program: _Program) -> list[str]:
        return [name for name in program.reads if self._values[name].shape == program.shape]

    def _store(self, name: str, program: _Program, first: int) -> None:
        ready = max([self._step_of.get(each, -1) for each in program.reads], default=-1)
        whole = [] if self._apart else self._whole(program)
        host = self._steps[ready].node if ready >= first else None
        if host and host.primitive.takes_epilogue and host.outputs[0] in whole and not program.axes:
            program.step, program.follows = ready, host.outputs[0]
            other = self._steps[ready].program
        else:
            others = [self._latest[each] for each in whole if each in self._latest]
            later = [each for each in others if each.step >= max(ready, first) and not each.follows]
            other = max(later, key=lambda each: each.step, default=None)
        if other and _absorbs(other, program):
            program = other
        elif program.follows and not other:
            self._steps[ready].program = program
        else:
            program.step, program.follows = len(self._steps), None
            self._steps.append(_Step(None, program))
        self._step_of[name] = program.step
        self._latest.update(dict.fromkeys([*whole, name], program))

    def _node(self, program: _Program, readers: Mapping[str, int]) -> Node:
        work = [self._nodes[i] for i in sorted(program.work)]
        inputs = sorted(program.reads)
        constants = {x.outputs[0]: p for x in work if isinstance(p := x.primitive, Constant)}
        noises = {x.outputs[0]: q for x in work if isinstance(q := x.primitive, Noise)}
        slots = {name: i for i, name in enumerate([*inputs, *constants, *noises])}
        first, code = len(slots), list[tuple[str, tuple[int, ...]]]()
        for node in work:
            operands = tuple([slots[name] for name in node.inputs if name])
            if isinstance(node.primitive, Elementwise):
                slots[node.outputs[0]] = first + len(code)
                code.append((node.primitive.function, operands))
            elif operands:  # a bool is a float in memory, and a reduction is how a slot is stored
                slots[node.outputs[0]] = operands[0]
        results = [node for node in program.results if node.outputs[0] in readers]
        fused = Fused(
            program.shape,
            tuple([float(each.values[0]) for each in constants.values()]),
            tuple([each.stream for each in noises.values()]),
            tuple(code),
            tuple([slots[node.outputs[0]] for node in results]),
            tuple([x.primitive if isinstance(x.primitive, Reduce) else None for x in results]),
            after=inputs.index(program.follows) if program.follows else None,
            alone=readers.get(program.follows or "") == 1,
        )
        names = tuple([node.outputs[0] for node in results])
        return Node(fused, tuple(inputs), names, results[0].path, results[0].kind)


def _absorbs(program: _Program, other: _Program) -> bool:
    """Add the work of `other` to `program`, if one pass can do both."""
    own = {node.outputs[0]: node for node in program.results}
    reads, work = program.reads | (other.reads - own.keys()), program.work | other.work
    if (
        program.shape != other.shape
        or (program.axes and other.axes and program.axes != other.axes)
        or any(isinstance(own[name].primitive, Reduce) for name in other.reads & own.keys())
        or len(reads) > MOST_INPUTS
        or len(own) == MOST_OUTPUTS
        or len(work) > MOST_INSTRUCTIONS
    ):
        return False
    program.reads, program.work, program.axes = reads, work, program.axes or other.axes
    program.results += other.results
    return True
