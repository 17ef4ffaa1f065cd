"""Holding a formula against PyTorch, value by value, infinities and NaN included."""

import numpy as np
import torch

from tests.nn.case import exact
from tests.nn.comparison import TOLERANCE, backward, listed


class Expected:
    """PyTorch's outputs for these inputs, and its gradients for random ones of the outputs."""

    def __init__(self, forward, inputs, dtype):
        self.dtype, random = dtype, np.random.default_rng(0)
        self.inputs = [x.astype(dtype) if x.dtype.kind == "f" else x for x in inputs]
        given = [torch.tensor(x, requires_grad=x.dtype.kind == "f") for x in self.inputs]
        default = torch.get_default_dtype()
        torch.set_default_dtype(getattr(torch, dtype))
        try:
            outputs = listed(forward(torch, *given))
        finally:
            torch.set_default_dtype(default)
        self.outputs = [y.detach().numpy() for y in outputs]
        self.seeds = [exact(random.standard_normal(y.shape)) for y in outputs]
        for y, seed in zip(outputs, self.seeds, strict=True):
            if y.requires_grad:
                y.backward(torch.tensor(seed, dtype=y.dtype), retain_graph=True)
        self.gradients = [
            None if not x.requires_grad else np.zeros(x.shape) if x.grad is None else x.grad.numpy()
            for x in given
        ]

    def check(self, model, what="", gradients=True):
        given = [x.copy() for x in self.inputs]
        self._assert_all(f"{what} output", listed(model.forward(*given)), self.outputs)
        if gradients:
            self._assert_all(f"{what} gradient", backward(model, self.seeds), self.gradients)
        self._assert_all(f"{what} prediction", listed(model.predict(*given)), self.outputs)
        assert [x.tobytes() for x in given] == [x.tobytes() for x in self.inputs]

    def _assert_all(self, what, arrays, expected):
        for i, (got, wanted) in enumerate(zip(arrays, expected, strict=True)):
            if wanted is None:
                assert got is None, f"{what} {i}"
                continue
            # We have one float and one integer, whatever `float()` or `int()` is to PyTorch.
            dtype = {"f": self.dtype, "i": "int64", "b": "bool"}[wanted.dtype.kind]
            assert (got.shape, got.dtype) == (wanted.shape, dtype), f"{what} {i}"
            bound = TOLERANCE.get(dtype)
            close = np.isclose(got, wanted, bound, bound, True) if bound else got == wanted
            assert close.all(), f"{what} {i}: {got[~close][:5]} for {wanted[~close][:5]}"
