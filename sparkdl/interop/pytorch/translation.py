"""Following an exported graph in the tensor language.

A node's value is one of our tensors, or one of PyTorch's if it is a constant. What is computed from
constants alone, such as a causal mask, is computed here, by PyTorch.
"""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node
from torch.fx.node import map_aggregate

from sparkdl.graph import Builder, Size
from sparkdl.interop.pytorch.batch import FIXED
from sparkdl.interop.pytorch.causes import Cause, current_place, place_of_node
from sparkdl.interop.pytorch.exporting import PREFIX
from sparkdl.interop.pytorch.operators import OPERATORS
from sparkdl.interop.pytorch.operators.complex_numbers import ON_COMPLEX, Complex
from sparkdl.interop.pytorch.operators.layers import LOOKUPS, NEED_THE_MODE, PACKED
from sparkdl.interop.pytorch.statistics import Moved, Statistics
from sparkdl.interop.pytorch.values import dtype_of, ours, size_of, wrapped
from sparkdl.interop.pytorch.weights import Weights
from sparkdl.language import Tensor, as_tensor

_NO_MEANING = ("layout", "device", "pin_memory", "memory_format", "non_blocking", "implicit")
_TAKE_EMPTY = ("cat", "slice_scatter")
_BATCH_NORM = "_native_batch_norm_legit"
_ANY_BATCH = 2**12  # PyTorch's own kernels limit the batch size, but never to less

_FAILED = object()  # what a cause left no value for


class Translation:
    """Adds one mode's program to the current builder, and to `causes` what it cannot. Without
    `weights`, all that the module holds is constant."""

    def __init__(
        self, program: ExportedProgram, training: bool, weights: Weights | None, causes: list[Cause]
    ) -> None:
        self._program, self._training = program, training
        self._weights, self._causes = weights, causes
        self._builder = Builder.current()
        self._values: dict[Node, Any] = {}
        self._batch: set[Any] = set()
        specs = program.graph_signature.output_specs
        changed = [str(each.target).removeprefix(PREFIX) for each in specs]
        self._statistics = Statistics(weights, training, changed)

    def run(self, inputs: Sequence[Tensor]) -> list[Any]:
        *nodes, end = self._program.graph.nodes
        signature = self._program.graph_signature
        pairs = zip(end.args[0], signature.output_specs, strict=True)
        # A token only orders checks, such as that a matrix has an inverse.
        results = [(node, spec) for node, spec in pairs if spec.kind != OutputKind.TOKEN]
        needed = _needed(nodes, {node for node, _ in results})
        specs = dict(zip(nodes, signature.input_specs, strict=False))
        given = [node for node, spec in specs.items() if spec.kind == InputKind.USER_INPUT]
        self._values.update(zip(given, inputs, strict=True))
        for node in given:
            self._note_batch(node)
        for node in (each for each in nodes if each in needed and each not in given):
            if node in specs and specs[node].kind == InputKind.TOKEN:
                self._values[node] = None
            elif node in specs:
                self._attempt(node, self._held, str(specs[node].target))
            else:
                self._attempt(node, self._computed, node)
        outputs = []
        for node, spec in results:
            if spec.kind == OutputKind.USER_OUTPUT:
                outputs.append(self._values[node])
            elif spec.kind != OutputKind.USER_INPUT_MUTATION:
                self._note_change(node, str(spec.target).removeprefix(PREFIX))
        return [ours(each) for each in outputs if each is not _FAILED]

    def _note_batch(self, node: Node) -> None:
        size = node.meta["val"].shape[0]
        symbol = size.node.expr if isinstance(size, torch.SymInt) else None
        bounds = self._program.range_constraints.get(symbol)
        if bounds is None or bounds.lower > 2 or bounds.upper < _ANY_BATCH:
            if all(each.what != FIXED for each in self._causes):
                self._causes.append(Cause(FIXED))
            if bounds is None:
                self._values[node] = self._stand_in(node.meta["val"])
        self._batch.add(symbol)

    def _note_change(self, node: Node, name: str) -> None:
        counted = self._weights and self._weights.first_name(name) in self._statistics.counts
        refused = self._causes and _BATCH_NORM in str(node.args[:1])
        if not (counted or refused or isinstance(self._values[node], Moved)):
            what = f"{name} is changed in forward, and only a batch norm's buffers can be"
            self._causes.append(Cause(what, place_of_node(node)))

    def _held(self, target: str) -> Any:
        name = target.removeprefix(PREFIX)
        tensor = (self._program.state_dict | self._program.constants)[target].detach()
        if self._weights is None:
            return tensor
        self._weights.require_apart(name, tensor)
        return self._weights.tensor(name) if name in self._weights else tensor

    def _attempt(self, node: Node, function: Any, argument: object) -> None:
        """After a failure, a stand-in of the right type lets the search for causes go on."""
        path, kind = [("", ""), *node.meta.get("nn_module_stack", {}).values()][-1]
        path = f"{path}.".removeprefix(PREFIX).rstrip(".")
        self._builder.layer = path, kind.rpartition(".")[2] or "Module"
        count = len(self._builder.nodes)
        try:
            self._values[node] = function(argument)
        except (ValueError, TypeError) as error:
            del self._builder.nodes[count:]
            source = node.args[0] if node.target is operator.getitem else node
            name = str(source.target if argument is node else argument)
            name = name.removesuffix(".default").removeprefix(PREFIX)
            where = place_of_node(node)
            if path and where in ("", current_place()):  # as in a Sequential of PyTorch's layers
                name = f"layer {path} ({self._builder.layer[1]}): {name}"
            self._causes.append(Cause(f"{name}: {error}", where))
            self._values[node] = map_aggregate(node.meta.get("val"), self._stand_in)

    def _stand_in(self, expected: object) -> Any:
        try:
            assert isinstance(expected, torch.Tensor)
            name = f"%failed{len(self._builder.values)}"
            return Tensor(
                self._builder.given(name, dtype_of(expected.dtype), self._shape(expected))
            )
        except (ValueError, AssertionError):
            return _FAILED

    def _shape(self, expected: torch.Tensor) -> tuple[Any, ...]:
        return tuple(size_of(size, self._batch) for size in expected.shape)

    def _computed(self, node: Node) -> Any:
        target, expected = node.target, node.meta.get("val")
        name = str(target).removeprefix("aten.").removesuffix(".default")
        if isinstance(expected, torch.SymInt | torch.SymFloat | torch.SymBool):
            return expected  # it is looked at only if a tensor depends on it
        args, kwargs = torch.fx.map_arg((node.args, node.kwargs), self._values.__getitem__)
        if target is operator.getitem:
            return _item(node, *args)
        flat: list[object] = []
        args, kwargs = map_aggregate((args, kwargs), self._sized)
        map_aggregate((args, kwargs), flat.append)
        if any(each is _FAILED for each in flat):
            return map_aggregate(expected, self._stand_in)
        if name.startswith(_BATCH_NORM):
            return self._statistics.batch_norm(*map(ours, args))
        if any(isinstance(each, Moved) for each in flat):
            raise ValueError("expected running statistics not to be used once they have moved")
        lost = any(self._values[each] is None for each in node.all_input_nodes)
        varies = lost or any(isinstance(each, Tensor | Complex | Size) for each in flat)
        if not varies and _is_repeatable(node):
            return node.target(*args, **kwargs)
        if _is_empty(node):
            return None
        if name not in _TAKE_EMPTY and any(map(_is_empty, node.all_input_nodes)):
            raise ValueError("expected operands that have elements")
        table: Any = PACKED if name in PACKED else OPERATORS
        if any(map(_is_complex, [node, *node.all_input_nodes])):
            table = ON_COMPLEX
        if name not in table:
            kind = " for complex numbers" * (table is ON_COMPLEX)
            raise ValueError(f"an operator that sparkdl lacks{kind}")
        args, kwargs = self._arguments(name, *map_aggregate((args, kwargs), ours))
        result = self._checked(table[name](*args, **kwargs), expected)
        computes = isinstance(result, Tensor) and not node.target.is_view
        return wrapped(result, expected.dtype) if computes else result

    def _sized(self, value: Any) -> Any:
        if isinstance(value, torch.SymFloat | torch.SymBool):
            raise ValueError("a number that is read from a tensor, or from the batch size")
        return size_of(value, self._batch) if isinstance(value, torch.SymInt) else value

    def _arguments(self, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        keywords = {key: x for key, x in kwargs.items() if key not in _NO_MEANING}
        dtype = keywords.pop("dtype", None)
        if dtype and isinstance(args[0], Tensor):
            args = [as_tensor(args[0], dtype_of(dtype.to_real())), *args[1:]]
        if name in NEED_THE_MODE:
            keywords["training"] = self._training
        if name in LOOKUPS and self._weights and (table := args[0]._value().name) in self._weights:
            self._weights.look_up(table, sparse=any(args[LOOKUPS[name] :][:1]))
        return args, keywords

    def _checked(self, result: Any, expected: Any) -> Any:
        """With PyTorch's dtypes. A shape that differed would be a wrong translation."""
        if isinstance(expected, list | tuple):
            return [self._checked(*pair) for pair in zip(result, expected, strict=True)]
        if isinstance(result, Tensor | Complex) and result.shape != self._shape(expected):
            raise ValueError(f"a form that sparkdl lacks, which gives {self._shape(expected)}")
        if isinstance(result, Complex) and not expected.is_complex():
            raise ValueError("expected .real or .abs() in place of a cast from complex numbers")
        return as_tensor(result, dtype_of(expected.dtype)) if isinstance(result, Tensor) else result


def _needed(nodes: Sequence[Node], results: set[Node]) -> set[Node]:
    """The rest are checks of shapes and values, and what those read."""
    needed = set(results)
    for node in reversed(nodes):
        needed.update(node.all_input_nodes if node in needed else ())
    return needed


def _item(node: Node, results: Any, index: int) -> Any:
    if results is _FAILED:
        return results
    if results[index] is None and not _is_empty(node):
        raise ValueError(f"expected its result {index} to go unused")
    return results[index]


def _is_empty(node: Node) -> bool:
    return any(
        type(size) is int and not size for size in getattr(node.meta.get("val"), "shape", ())
    )


def _is_complex(node: Node) -> bool:
    return isinstance(value := node.meta.get("val"), torch.Tensor) and value.is_complex()


def _is_repeatable(node: Node) -> bool:
    if not isinstance(node.target, torch._ops.OpOverload):
        return False
    return torch.Tag.nondeterministic_seeded not in node.target.tags and "empty" not in node.name
