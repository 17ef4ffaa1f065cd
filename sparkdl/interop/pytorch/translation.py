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
from sparkdl.interop.pytorch.causes import Cause, place_of_node
from sparkdl.interop.pytorch.exporting import CUMULATIVE, PREFIX
from sparkdl.interop.pytorch.layers import LOOKUPS, NEED_THE_MODE, OPERATORS
from sparkdl.interop.pytorch.values import constant, dtype_of, size_of
from sparkdl.interop.pytorch.weights import Weights
from sparkdl.language import Tensor, apply, as_tensor
from sparkdl.primitives.normalization import BatchNorm

_NO_MEANING = ("layout", "device", "pin_memory", "memory_format", "non_blocking", "implicit")
_CHECKS = ("_assert", "sym_constrain", "_functional_assert", "_functional_sym_constrain")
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
        self._moved: set[str] = set()  # the buffers that batch norms move

    def run(self, inputs: Sequence[Tensor]) -> list[Any]:
        *nodes, end = self._program.graph.nodes
        signature, given = self._program.graph_signature, iter(inputs)
        for node, spec in zip(nodes, signature.input_specs, strict=False):
            if spec.kind == InputKind.USER_INPUT:
                self._values[node] = next(given)
                self._note_batch(node.meta["val"].shape[0])
            else:
                self._attempt(node, self._held, str(spec.target))
        for node in nodes[len(signature.input_specs) :]:
            self._attempt(node, self._computed, node)
        outputs = []
        for node, spec in zip(end.args[0], signature.output_specs, strict=True):
            if spec.kind == OutputKind.USER_OUTPUT:
                outputs.append(self._values[node])
            elif spec.kind != OutputKind.USER_INPUT_MUTATION:
                name = str(spec.target).removeprefix(PREFIX)
                if name not in self._moved:
                    what = f"{name} is changed in forward, and only a batch norm's buffers can be"
                    self._causes.append(Cause(what, place_of_node(node)))
        return [_ours(each) for each in outputs if each is not _FAILED]

    def _note_batch(self, size: Any) -> None:
        symbol = size.node.expr if isinstance(size, torch.SymInt) else None
        bounds = self._program.range_constraints.get(symbol)
        if bounds is None or bounds.lower > 2 or bounds.upper < _ANY_BATCH:
            self._causes.append(Cause("forward fixes the batch size, or branches or loops on it"))
        self._batch.add(symbol)

    def _held(self, target: str) -> Any:
        name = target.removeprefix(PREFIX)
        if self._weights and name in self._weights:
            return self._weights.tensor(name)
        return (self._program.state_dict | self._program.constants)[target].detach()

    def _attempt(self, node: Node, function: Any, argument: object) -> None:
        """After a failure, a stand-in of the right type lets the search for causes go on."""
        path, kind = [("", ""), *node.meta.get("nn_module_stack", {}).values()][-1]
        path = f"{path}.".removeprefix(PREFIX).rstrip(".")
        self._builder.layer = path, kind.rpartition(".")[2] or "Module"
        try:
            self._values[node] = function(argument)
        except (ValueError, TypeError) as error:
            name = f"{node.target}".removesuffix(".default")
            self._causes.append(Cause(f"{name}: {error}", place_of_node(node) or path))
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
        if name.startswith(_CHECKS):
            return None
        args, kwargs = torch.fx.map_arg((node.args, node.kwargs), self._values.__getitem__)
        if target is operator.getitem:
            if args[0] is not _FAILED and args[0][args[1]] is None and 0 not in expected.shape:
                raise ValueError(f"expected result {args[1]} of {node.args[0]} to go unused")
            return args[0] if args[0] is _FAILED else args[0][args[1]]
        flat: list[object] = []
        args, kwargs = map_aggregate((args, kwargs), self._sized)
        map_aggregate((args, kwargs), flat.append)
        if any(each is _FAILED for each in flat):
            return map_aggregate(expected, self._stand_in)
        if isinstance(expected, torch.Tensor) and 0 in self._shape(expected):
            return None
        if not any(isinstance(each, Tensor | Size) for each in flat) and _is_repeatable(node):
            return node.target(*args, **kwargs)
        if name.startswith(_BATCH_NORM):
            return self._batch_norm(node, name, *map(_ours, args))
        if name not in OPERATORS:
            raise ValueError("an operator that sparkdl lacks")
        return self._checked(self._applied(name, map_aggregate(args, _ours), kwargs), expected)

    def _sized(self, value: Any) -> Any:
        if isinstance(value, torch.SymFloat | torch.SymBool):
            raise ValueError("a number that is read from a tensor, or from the batch size")
        return size_of(value, self._batch) if isinstance(value, torch.SymInt) else value

    def _applied(self, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        keywords = {key: _ours(x) for key, x in kwargs.items() if key not in _NO_MEANING}
        if (dtype := keywords.pop("dtype", None)) and isinstance(args[0], Tensor):
            args = [as_tensor(args[0], dtype_of(dtype)), *args[1:]]
        if name in NEED_THE_MODE:
            keywords["training"] = self._training
        if name in LOOKUPS and any(args[LOOKUPS[name] :][:1]) and self._is_held(args[0]):
            assert self._weights is not None
            self._weights.change(args[0]._value().name, sparse=True)
        return OPERATORS[name](*args, **keywords)

    def _is_held(self, x: Any) -> bool:
        return self._weights is not None and x._value().name in self._weights

    def _checked(self, result: Any, expected: Any) -> Any:
        """With PyTorch's dtypes. A shape that differed would be a wrong translation."""
        if isinstance(expected, list | tuple):
            return [self._checked(*pair) for pair in zip(result, expected, strict=True)]
        if not isinstance(result, Tensor):
            return result
        if result.shape != (shape := self._shape(expected)):
            raise ValueError(f"a form that sparkdl lacks, which gives shape {shape}")
        return as_tensor(result, dtype_of(expected.dtype))

    def _batch_norm(self, node: Node, name: str, x: Tensor, *args: Any) -> list[Any]:
        """Its last two results are the running statistics, which a plan moves by itself."""
        *state, momentum, epsilon = args
        measures = state.pop() if isinstance(state[-1], bool) else False
        weight, bias, mean, variance = [*state, None, None][:4]
        batches = None
        if measures and mean is not None:
            if not (self._training and self._is_held(mean) and self._is_held(variance)):
                raise ValueError("expected running statistics to be buffers that move in training")
            batches = self._move(mean, variance)
        primitive = BatchNorm(epsilon, None if momentum == CUMULATIVE else momentum, mean is None)
        return [
            apply(primitive, x, weight, bias, mean, variance, batches),
            None,
            None,
            mean,
            variance,
        ]

    def _move(self, mean: Any, variance: Any) -> Tensor | None:
        """Returns the count of batches that stands beside them, if there is one."""
        assert self._weights is not None
        names = [mean._value().name, variance._value().name]
        count = names[0].removesuffix("running_mean") + "num_batches_tracked"
        names += [count] * (count in self._weights)
        for name in names:
            self._weights.change(name, frozen=False)
            self._moved.update((name, *self._weights.parameters[name].aliases))
        return Tensor(self._builder.values[count]) if count in names else None


def _ours(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    return constant(value) if value.numel() else None


def _is_repeatable(node: Node) -> bool:
    if not isinstance(node.target, torch._ops.OpOverload):
        return False
    return torch.Tag.nondeterministic_seeded not in node.target.tags and "empty" not in node.name
