"""The onnx package's own tests of single nodes: none may be wrong, and 90% must run."""

import warnings

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.backend.test.case import node as node_cases

from sparkdl.interop import from_onnx

ON_IMAGES = {
    *("Conv", "ConvTranspose", "AveragePool", "MaxPool"),
    *("GlobalAveragePool", "BatchNormalization"),
}
ON_MATRICES = {
    *("Gemm", "Flatten", "Softmax", "LogSoftmax"),
    *("Relu", "LeakyRelu", "Sigmoid", "Tanh", "Gelu"),
}


def _keeps_the_batch(node, inputs):
    attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    axis = attributes.get("axis", 1) % inputs[0].ndim
    if node.op_type == "Gemm":
        bias_for_each_row = len(inputs) > 2 and inputs[2].ndim == 2 and len(inputs[2]) > 1
        return not (attributes.get("transA") or bias_for_each_row)
    return axis == 1 if node.op_type == "Flatten" else axis != 0


@pytest.fixture(scope="module")
def cases():
    """Those of one node and one output, whose inputs are arrays, the first of float32."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        every = node_cases.collect_testcases()
    found = []
    for case in every:
        inputs, outputs = case.data_sets[0]
        arrays = inputs and all(isinstance(each, np.ndarray) for each in [*inputs, *outputs])
        single = len(case.model.graph.node) == len(outputs) == 1
        if single and arrays and inputs[0].dtype == np.float32:
            found.append((case, case.model.graph.node[0], inputs, outputs[0]))
    return found


def _runs(case, inputs, expected, path):
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    for declared, array in zip(model.graph.input[1:], inputs[1:], strict=True):
        model.graph.initializer.append(numpy_helper.from_array(array, declared.name))
    del model.graph.input[1:]
    onnx.save(model, path)
    try:
        imported = from_onnx(path)
    except ValueError:
        return False
    got = imported.predict(inputs[0])
    assert got.shape == expected.shape, case.name
    np.testing.assert_allclose(got, expected, case.rtol, max(case.atol, 1e-6), err_msg=case.name)
    return True


def test_the_core_operators_run(cases, tmp_path):
    ran = {
        case.name: _runs(case, inputs, expected, tmp_path / "node.onnx")
        for case, node, inputs, expected in cases
        if (node.op_type in ON_IMAGES and inputs[0].ndim == 4)
        or (node.op_type in ON_MATRICES and inputs[0].ndim >= 2 and _keeps_the_batch(node, inputs))
    }
    refused = [name for name in ran if not ran[name]]
    print(f"{len(ran) - len(refused)} of {len(ran)} ran; refused: {refused}")
    assert len(ran) > 60
    assert len(refused) <= 0.1 * len(ran), refused


def test_every_other_case_is_right_or_refused(cases, tmp_path):
    ran = [_runs(case, inputs, y, tmp_path / "node.onnx") for case, _, inputs, y in cases]
    print(f"{sum(ran)} of {len(ran)} ran")
    assert sum(ran) > 150
