"""ONNX Runtime as the judge, and small ONNX files to put before it."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from tests.nn.comparison import listed


def run(path, *inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    types = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(int64)": np.int64}
    given = zip(session.get_inputs(), inputs, strict=True)
    return session.run(None, {slot.name: np.asarray(x, types[slot.type]) for slot, x in given})


def assert_same(got, expected, tolerance=2e-5):
    """Within `tolerance` of the largest expected value, or of 1 if that is more."""
    for ours, theirs in zip(listed(got), listed(expected), strict=True):
        assert ours.shape == theirs.shape
        bound = tolerance * max(1, np.abs(theirs).max())
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=bound, equal_nan=False)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def written(folder, text, opset=22, **initializers):
    """A file of a graph in ONNX's textual syntax. Lists among `initializers` are int64."""
    graph = onnx.parser.parse_graph(f"graph {text}")
    for name, values in initializers.items():
        graph.initializer.append(numpy_helper.from_array(np.asarray(values), name))
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)
    onnx.save(model, path := folder / "model.onnx")
    return path
