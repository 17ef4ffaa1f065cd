"""Holding an imported model against its module, in float64."""

import copy

import numpy as np
import torch

import sparkdl
from sparkdl.interop.pytorch.exporting import tensors_in
from tests.nn.comparison import backward, listed


def call(module, batch):
    result = module(**batch) if isinstance(batch, dict) else module(*batch)
    return list(tensors_in(result))


def arrays(batch):
    given = batch.values() if isinstance(batch, dict) else batch
    return [each.detach().numpy() for each in given if isinstance(each, torch.Tensor)]


def assert_close(got, expected, what, tolerance):
    expected = expected.detach().to_dense().numpy()
    assert got.shape == expected.shape, what
    bound = tolerance * max(1, np.abs(expected.astype(float)).max())
    np.testing.assert_allclose(got.astype(float), expected, rtol=0, atol=bound, err_msg=what)


def prepared(build):
    """Off its initial values, whose zeros and ones would hide faults."""
    torch.manual_seed(0)
    module = build().double()
    with torch.no_grad():
        for each in module.parameters():
            each += 0.05 * torch.randn_like(each)
    return module


def assert_equal(model, module, batch, tolerance=1e-9):
    """In training, in every gradient and buffer, and then in inference. Changes both alike."""
    module.train().zero_grad()
    outputs = call(module, batch)
    seeds = [torch.randn(y.shape, dtype=torch.float64) for y in outputs]
    for got, expected in zip(listed(model.forward(*arrays(batch))), outputs, strict=True):
        assert_close(got, expected, "output", tolerance)
    sum((y * seed).sum() for y, seed in zip(outputs, seeds, strict=True)).backward()
    model.zero_grad()
    backward(model, [seed.numpy() for seed in seeds])
    named = module.named_parameters(remove_duplicate=False)
    trained = {name: each for name, each in named if each.requires_grad}
    gradients, state = model.gradients(), model.state_dict()
    assert gradients.keys() == trained.keys()
    for name, each in trained.items():
        expected = torch.zeros_like(each) if each.grad is None else each.grad
        assert_close(gradients[name], expected, name, tolerance)
    assert state.keys() == module.state_dict().keys()
    for name, expected in module.state_dict().items():
        assert_close(state[name], expected, name, tolerance)
    predictions = listed(model.predict(*arrays(batch)))
    for got, expected in zip(predictions, call(module.eval(), batch), strict=True):
        assert_close(got, expected, "prediction", tolerance)


def check(build, draw, folder, tolerance=1e-9):
    """`draw(rows)` gives a batch. It is imported at one row, and checked at others."""
    module = prepared(build)
    model = sparkdl.from_torch(module, draw(1))
    model.save(folder)
    assert_equal(model, copy.deepcopy(module), draw(2), tolerance)
    assert_equal(sparkdl.load(folder), module, draw(5), tolerance)
