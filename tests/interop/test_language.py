"""Every case of the tensor language goes out to ONNX Runtime and comes back."""

import numpy as np
import onnx
import pytest

import sparkdl
from sparkdl import from_onnx, nn, ops, to_onnx
from tests.interop.runtime import normal, run
from tests.language.case import Formula
from tests.language.cases import CASES
from tests.language.test_cases import CASTS, TIES, drawn
from tests.nn.case import formula
from tests.nn.comparison import listed


def assert_equal(got, expected):
    for ours, theirs in zip(listed(got), listed(expected), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=2e-5)


def go_and_return(model, batches, path):
    to_onnx(model, path)
    onnx.checker.check_model(path, full_check=True)
    back = from_onnx(path)
    for inputs in batches:
        expected = model.predict(*inputs)
        assert_equal(run(path, *inputs), expected)
        assert_equal(back.predict(*inputs), expected)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_every_case(case, tmp_path):
    batches = drawn(case, 1), drawn(case, 7, TIES)
    go_and_return(case.model("float32"), batches, tmp_path / "model.onnx")


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
@pytest.mark.parametrize("dtype", ["int64", "bool"])
def test_every_case_on_integers_and_bools(case, dtype, tmp_path):
    """As far as the language takes them."""

    def forward(ops, *given):
        pairs = zip(given, case.free, strict=True)
        return case.forward(ops, *(CASTS[dtype](x) if free else x for x, free in pairs))

    inputs = drawn(case, 3, [-7, -3, -2, -1, 1, 2, 3, 4])
    try:
        model = Formula(forward, *case.inputs).model("float32")
        model.predict(*inputs)
    except ValueError:
        return
    go_and_return(model, [inputs], tmp_path / "model.onnx")


def test_small_values_keep_their_digits(tmp_path):
    model = sparkdl.Model(formula(lambda x: (x.expm1(), x.log1p()))(nn), (6,))
    to_onnx(model, path := tmp_path / "model.onnx")
    x = np.float32([[1e-10, -3e-8, 1e-5, -1, 50, np.inf]])
    np.testing.assert_allclose(run(path, x), model.predict(x), rtol=2e-6)


def test_noise_is_drawn_there_and_here(tmp_path):
    pool = nn.MaxPool2d(2, 3, 1, ceil_mode=True)
    network = formula(lambda x: (ops.rand_like(x), ops.randn_like(x), pool(x)))
    model, x = sparkdl.Model(network(nn), (2, 5, 50)), normal(40, 2, 5, 50)
    to_onnx(model, path := tmp_path / "model.onnx")
    for uniform, gaussian, pooled in run(path, x), from_onnx(path).predict(x):
        moments = [uniform.mean(), uniform.var(), gaussian.mean(), gaussian.var()]
        assert moments == pytest.approx([1 / 2, 1 / 12, 0, 1], abs=0.07)
        assert_equal(pooled, model.predict(x)[2])


def test_layers_are_the_operators_that_runtimes_know(tmp_path):
    layers = nn.Linear(3, 3), nn.GELU(), nn.GELU("tanh"), nn.LeakyReLU(0.2), nn.ReLU6()
    network = nn.Sequential(*layers, formula(lambda x: x.clamp(0.1, 0.5))(nn))
    to_onnx(sparkdl.Model(network, (3,)), path := tmp_path / "model.onnx")
    kinds = [node.op_type for node in onnx.load(path).graph.node if node.op_type != "Constant"]
    assert kinds == ["Gemm", "Gelu", "Gelu", "LeakyRelu", "Clip", "Clip", "Identity"]


def test_buffers_stay_buffers_and_inference_is_written(tmp_path):
    class Network(nn.Module):
        def __init__(self):
            self.table = nn.Parameter((3, 2), nn.init.normal())
            self.register_buffer("shift", np.array([0.5, 2.0]))
            self.register_buffer("order", np.array([1, 0]))

        def forward(self, index):
            y = (self.table[index] + self.shift)[..., self.order]
            return y * 0 if self.training else y

    model = sparkdl.Model(Network(), (2,))
    go_and_return(model, [[np.array([[0, -1], [2, -3]])]], path := tmp_path / "model.onnx")
    back = from_onnx(path)
    assert (set(back.gradients()), set(back.state_dict())) == ({"table"}, set(model.state_dict()))
