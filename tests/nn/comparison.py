"""Holding a model against what PyTorch computes, in float64, from the same weights and inputs."""

import numpy as np
import torch

from tests.nn.case import exact

# Of the largest expected value in an array, or of 1 if that is more.
TOLERANCE = {"float32": 2e-5, "float64": 1e-11}


def listed(result):
    return list(result) if isinstance(result, tuple | list) else [result]


def assert_close(got, expected, dtype, what=""):
    expected = np.asarray(expected)
    assert (got.shape, got.dtype) == (expected.shape, dtype), what
    bound = TOLERANCE[dtype] * max(1, np.abs(expected).max())
    np.testing.assert_allclose(got, expected, rtol=0, atol=bound, err_msg=what, equal_nan=False)


def backward(model, seeds):
    return listed(model.backward(seeds if isinstance(model.output_shape, list) else seeds[0]))


def _measured(state):
    return {name: each for name, each in state.items() if "num_batches_tracked" not in name}


class Expected:
    """One training pass of a case in PyTorch, and inference after it.

    The weights are moved off their initial values, whose zeros and ones would hide faults.
    """

    def __init__(self, case, seed=0):
        self.case, random = case, np.random.default_rng(seed)
        self.weights = {
            name: exact(each + random.uniform(-0.2, 0.2, each.shape))
            for name, each in _measured(case.model().state_dict()).items()
        }
        self.inputs = case.batch(random)
        peer = case.reference(torch.nn).double()
        given = {name: torch.tensor(each) for name, each in self.weights.items()}
        peer.load_state_dict(given, strict=False)
        inputs = [torch.tensor(x, requires_grad=x.dtype.kind == "f") for x in self.inputs]
        outputs = listed(peer(*inputs))
        self.outputs = [y.detach().numpy() for y in outputs]
        self.seeds = [exact(random.standard_normal(y.shape)) for y in outputs]
        pairs = zip(outputs, self.seeds, strict=True)
        sum((y * torch.tensor(seed)).sum() for y, seed in pairs).backward()
        self.input_gradients = [_gradient(x) if x.requires_grad else None for x in inputs]
        self.gradients = {
            name: _gradient(each)
            for name, each in peer.named_parameters(remove_duplicate=False)
            if each.requires_grad
        }
        self.state = {name: each.numpy() for name, each in _measured(peer.state_dict()).items()}
        self._places = [each.ctypes.data for each in self.state.values()]
        self.predictions = [y.detach().numpy() for y in listed(peer.eval()(*inputs))]

    def model(self, dtype="float64"):
        model = self.case.model(dtype)
        model.load_state_dict(self.weights)
        return model

    def check(self, dtype):
        model = self.model(dtype)
        given = [x.astype(dtype) if x.dtype.kind == "f" else x.copy() for x in self.inputs]
        seeds = [seed.astype(dtype) for seed in self.seeds]
        _assert_all("output", listed(model.forward(*given)), self.outputs, dtype)
        _assert_all("input gradient", backward(model, seeds), self.input_gradients, dtype)
        _assert_named("gradient", model.gradients(), self.gradients, dtype)
        _assert_all("prediction", listed(model.predict(*given)), self.predictions, dtype)
        state = _measured(model.state_dict())
        _assert_named("state", state, self.state, dtype)
        # PyTorch's order, but that a shared array's other names follow its first.
        first = dict(zip(self.state, map(self._places.index, self._places), strict=True))
        assert list(state) == sorted(self.state, key=first.get)
        for array, original in zip(given + seeds, self.inputs + self.seeds, strict=True):
            np.testing.assert_array_equal(array, original, "an argument was modified")


def _gradient(tensor):
    return np.zeros(tensor.shape) if tensor.grad is None else tensor.grad.to_dense().numpy()


def _assert_all(what, arrays, expected, dtype):
    for i, (got, wanted) in enumerate(zip(arrays, expected, strict=True)):
        if wanted is None:
            assert got is None, f"{what} {i}"
        else:
            assert_close(got, wanted, dtype, f"{what} {i}")


def _assert_named(what, arrays, expected, dtype):
    assert arrays.keys() == expected.keys(), what
    for name, wanted in expected.items():
        assert_close(arrays[name], wanted, dtype, f"{what} {name}")
