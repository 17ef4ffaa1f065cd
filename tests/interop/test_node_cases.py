"""The onnx package's own tests of single nodes. None may be wrong, and node_cases.txt lists those
that run, so that a loss is seen.

Most have no batch, so each is tried twice: with its first operand as the data, and with that as a
weight, on which the node may work along any axis.
"""

import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.case import node as node_cases

from sparkdl.interop import from_onnx
from sparkdl.interop.reading.nodes import WITH_EXTRAS
from sparkdl.interop.reading.rules import RULES
from tests.nn.comparison import listed

PINNED = Path(__file__).with_name("node_cases.txt")
# The onnx package has no case for these, or for PyTorch's kind of GRU. Other files here test them.
WITHOUT_CASES = {"RandomUniformLike", "RandomNormalLike", "Scaler", "GRU"}


def as_data(graph, inputs):
    for declared, array in zip(graph.input[1:], inputs[1:], strict=True):
        graph.initializer.append(numpy_helper.from_array(array, declared.name))
    del graph.input[1:]
    return inputs[0]


def as_weight(graph, inputs):
    """A weight is not folded. Each result is repeated for the rows of an input of (batch,)."""
    before, after, node = [], [], helper.make_node
    for i, (declared, array) in enumerate(zip(graph.input, inputs, strict=True)):
        name = declared.name
        if i == 0 and graph.node[0].op_type != "ConstantOfShape":
            element = declared.type.tensor_type.elem_type
            before += [node("Gather", ["weight", "zero"], ["first"])]
            before += [node("Cast", ["first"], [name], to=element)]
            name, array = "weight", array[None].astype(np.result_type(array, np.float32))
        graph.initializer.append(numpy_helper.from_array(array, name))
    graph.initializer.append(numpy_helper.from_array(np.array(0), "zero"))
    for i, output in enumerate(graph.output):
        ones = np.ones(len(output.type.tensor_type.shape.dim), np.int64)
        graph.initializer.append(numpy_helper.from_array(ones, f"ones{i}"))
        after += [node("Concat", ["batch", f"ones{i}"], [f"shape{i}"], axis=0)]
        after += [node("Expand", [output.name, f"shape{i}"], [f"rows{i}"])]
        output.name = f"rows{i}"
    nodes = [*before, *graph.node, node("Shape", ["rows"], ["batch"]), *after]
    del graph.input[:], graph.node[:]
    graph.input.append(helper.make_tensor_value_info("rows", TensorProto.FLOAT, ["N"]))
    graph.node.extend(nodes)
    return np.zeros(1)


def arrays_of(given):
    return [numpy_helper.to_array(x) if isinstance(x, TensorProto) else np.array(x) for x in given]


def runs(case, way, path):
    inputs, outputs = map(arrays_of, case.data_sets[0])
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    model.ir_version = max(model.ir_version, 4)  # from which an initializer need not be an input
    model.opset_import[0].version = max(model.opset_import[0].version, 9)
    if model.graph.node[0].op_type in WITH_EXTRAS:  # whose further outputs are not read
        del model.graph.output[1:], outputs[1:]
    x = way(model.graph, inputs)
    onnx.save(model, path)
    try:
        results = listed(from_onnx(path).predict(x))
    except ValueError:
        return False
    for got, expected in zip(results, outputs, strict=True):
        got = got[0] if way is as_weight else got
        assert got.shape == expected.shape, case.name
        assert got.dtype.kind == expected.dtype.kind.replace("u", "i"), case.name
        np.testing.assert_allclose(
            got, expected, case.rtol, max(case.atol, 1e-6), err_msg=case.name
        )
    return True


def is_plain(case):
    """One node on arrays, whose result is not drawn at random."""
    arrays = [array for part in case.data_sets[0] for array in part]
    numeric = all(isinstance(x, np.ndarray | np.generic | TensorProto) for x in arrays) and all(
        x.dtype.isbuiltin == 1 and x.dtype.kind in "biuf" for x in arrays_of(arrays)
    )
    return numeric and len(case.model.graph.node) == 1 and "training_dropout" not in case.name


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    """For each case of an operator that we read: that operator, and the ways in which it ran."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        cases = filter(is_plain, node_cases.collect_testcases())
    path, found = tmp_path_factory.mktemp("nodes") / "node.onnx", {}
    for case in cases:
        if (operator := case.model.graph.node[0].op_type) in RULES:
            ways = [as_data, as_weight] if case.data_sets[0][0] else [as_weight]
            passed = [way.__name__.removeprefix("as_") for way in ways if runs(case, way, path)]
            found[case.name.removeprefix("test_")] = operator, passed
    return found


def test_those_that_ran_before_still_run(ran):
    """Another version of onnx has other cases."""
    pinned = {name: ways for name, *ways in map(str.split, PINNED.read_text().splitlines())}
    shared = pinned.keys() & ran.keys()
    assert len(shared) > 0.8 * len(pinned)
    assert {name: ran[name][1] for name in shared} == {name: pinned[name] for name in shared}


def test_every_operator_has_a_case_that_runs(ran):
    assert RULES.keys() - {operator for operator, ways in ran.values() if ways} == WITHOUT_CASES
