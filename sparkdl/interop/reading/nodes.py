"""Reads nodes in turn. It goes on past one that it must refuse, so as to list them all."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from onnx import (
    AttributeProto,
    GraphProto,
    NodeProto,
    TensorProto,
    checker,
    defs,
    helper,
    numpy_helper,
    shape_inference,
)

from sparkdl.graph import BATCH, Array
from sparkdl.interop.elements import ELEMENTS
from sparkdl.interop.reading import folding
from sparkdl.interop.reading.rules import BROADCASTING, RULES, attributes_of
from sparkdl.interop.reading.values import BATCHES, Known, aligned, builder, constant, number
from sparkdl.language import Tensor

ML = "ai.onnx.ml"
MASKING = 1e30  # an initializer with so large a value is a mask, and no weight

WITH_EXTRAS = ("Dropout", "MaxPool", "LayerNormalization", "BatchNormalization", "Attention")

# Rules trust their operands' count and rank, which a damaged file may not give them.
FAULTS = (
    ArithmeticError,
    AssertionError,
    AttributeError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
    checker.ValidationError,
    defs.SchemaError,
    shape_inference.InferenceError,
)


class Reader:
    """With `untie`, each use of an initializer that is all one value gets its own parameter,
    and so does an Identity of any initializer."""

    def __init__(self, opset: int, untie: bool) -> None:
        self.values: dict[str, Tensor] = {}
        self.narrow: set[str] = set()  # the integers of under 32 bits, whose arithmetic would wrap
        self.refused: list[str] = []
        self._lost: set[str] = set()  # the outputs of refused nodes
        self._opset, self._untie = opset, untie
        self._context = checker.C.CheckerContext()
        self._context.ir_version, self._context.opset_imports = 10, {"": opset, ML: 1}

    def read(self, graph: GraphProto) -> None:
        if graph.sparse_initializer:
            raise ValueError("expected dense initializers, got sparse ones")
        for tensor in graph.initializer:
            array = array_of(tensor)
            # Exporters store plain numbers, such as the 255 of x / 255, as initializers too.
            trainable = array.dtype.kind == "f" and array.ndim > 0 and array.size > 0
            trainable = trainable and float(max(-array.min(), array.max())) < MASKING
            self.values[tensor.name] = Known.of(tensor.name, array, trainable)
        for node in _needed(graph):
            name = str(node.name or node.output[0])
            builder().layer = name, node.op_type
            try:
                self._read(node)
            except FAULTS as error:
                layer = f"{name} ({node.op_type}): "
                reason = str(error).removeprefix(layer).strip().partition("\n")[0]
                self.refused.append(layer + reason)
                self._stand_in(node)

    def _read(self, node: NodeProto) -> None:
        kind, names = node.op_type, [name for name in node.input if name]
        if node.domain not in ("", "ai.onnx", ML):
            raise ValueError(f"the operators of {node.domain!r} are not supported")
        if kind not in {*RULES, *folding.FOLDED, "If"}:
            raise ValueError("the operator is not supported")
        if kind != "If":  # for which the checker would want the names of the outer graph
            node.domain = ML if node.domain == ML else ""
            checker.check_node(node, self._context)
        if self._lost.intersection(names):
            self._lost.update(node.output)
            return
        if undefined := [name for name in names if name not in self.values]:
            raise ValueError(f"expected operands that are defined before it, got {undefined}")
        if kind == "If":
            self._branch(node)
            return
        operands = {name: self.values[name] for name in names}
        fixed = {n: x for n, x in operands.items() if isinstance(x, Known) and not x.trainable}
        folds = kind in folding.FOLDED | BROADCASTING and len(fixed) == len(operands)
        results = (folds and folding.fold(node, fixed, self._opset)) or self._apply(node)
        if any(node.output[len(results) :]):
            raise ValueError(f"its output {list(filter(None, node.output))[-1]!r} is not supported")
        self.values.update(zip(node.output, results, strict=False))

    def _apply(self, node: NodeProto) -> list[Any]:
        kind, attributes = node.op_type, attributes_in(node)
        if kind not in RULES:
            raise ValueError("the operator is supported on constants of at most 2**26 values only")
        if unknown := sorted(attributes.keys() - attributes_of(RULES[kind])):
            raise ValueError(f"the attribute {', '.join(unknown)} is not supported")
        if kind == "Split":  # before opset 18 only the outputs say how many parts
            attributes.setdefault("num_outputs", len(node.output))
        if kind == "BatchNormalization" and self._opset < 14:  # and here, which mode
            attributes["training_mode"] = len(node.output) > 1
        operands = list(map(self._operand, node.input))
        returned = RULES[kind](
            *aligned(operands) if kind in BROADCASTING else operands, **attributes
        )
        results = [returned] if isinstance(returned, Tensor) else list(returned)
        if self.narrow.intersection(node.input) and not kind.startswith(("Cast", "Arg")):
            self._keep_narrow(node, results[0])
        # PyTorch writes a parameter that equals another as an Identity of that one.
        if self._untie and kind == "Identity" and isinstance(returned, Known):
            return [returned.apart(node.output[0])]
        return results

    def _keep_narrow(self, node: NodeProto, result: Tensor) -> None:
        if result.dtype == "int64" and not isinstance(result, Known):
            if node.op_type in ("Add", "Sub", "Mul", "Pow", "Neg", "Abs", "BitwiseNot"):
                raise ValueError("expected integers of 32 or 64 bits, since narrower ones wrap")
            self.narrow.update(node.output)

    def _operand(self, name: str) -> Tensor | None:
        value = self.values[name] if name else None
        if self._untie and isinstance(value, Known) and value.trainable:
            array = constant(value)
            if array.ndim == 1 and (array == array[0]).all():
                return value.apart(name)
        return value

    def _branch(self, node: NodeProto) -> None:
        taken = number(self.values[node.input[0]], "a condition")
        branch = attributes_in(node)["then_branch" if taken else "else_branch"]
        self.read(branch)
        for name, inner in zip(node.output, branch.output, strict=True):
            if inner.name in self._lost:
                self._lost.add(name)
            elif name:
                self.values[name] = self.values[inner.name]

    def _stand_in(self, node: NodeProto) -> None:
        """Inputs of the right shapes take the outputs' place, so later nodes are examined too."""
        self._lost.update(node.output)
        with suppress(*FAULTS):
            operands = {name: self.values[name] for name in node.input if name}
            dtypes = {element: dtype for dtype, element in ELEMENTS.items()}
            for name, (element, shape) in folding.inferred(node, operands, self._opset).items():
                if shape[:1] == BATCHES[-1:]:
                    given = builder().given(f"%{name}", dtypes[element], (BATCH, *shape[1:]))
                    self.values[name] = Tensor(given)
                    self._lost.remove(name)


def _needed(graph: GraphProto) -> list[NodeProto]:
    """The nodes that the outputs depend on, with their unused outputs struck out."""
    wanted = {output.name for output in graph.output}
    nodes = []
    for node in reversed(graph.node):
        if wanted.intersection(node.output):
            if node.op_type in WITH_EXTRAS:
                node.output[1:] = [name if name in wanted else "" for name in node.output[1:]]
            wanted.update(filter(None, _uses(node)))
            nodes.append(node)
    return nodes[::-1]


def _uses(node: NodeProto) -> Iterator[str]:
    yield from node.input
    for attribute in node.attribute:
        yield from (output.name for output in attribute.g.output)
        for inner in attribute.g.node:
            yield from _uses(inner)


def attributes_in(node: NodeProto) -> dict[str, Any]:
    return {each.name: _attribute(each) for each in node.attribute}


def _attribute(attribute: AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute)
    if attribute.type == AttributeProto.TENSOR:
        return array_of(value)
    if attribute.type == AttributeProto.STRINGS:
        return [each.decode() for each in value]
    return value.decode() if attribute.type == AttributeProto.STRING else value


def array_of(tensor: TensorProto) -> Array:
    try:
        if min(tensor.dims, default=0) < 0:
            raise ValueError("a size is negative")
        return np.asarray(numpy_helper.to_array(tensor))
    except FAULTS as error:
        raise ValueError(
            f"the array {tensor.name!r} of shape {tuple(tensor.dims)} is damaged: {error}"
        ) from None
