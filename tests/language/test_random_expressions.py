import functools

import numpy as np
import pytest
import torch

import sparkdl
from sparkdl import _kernels, optim
from sparkdl.engine import compiler, fusion
from tests.language.random_expression import random_case
from tests.nn.comparison import Expected, assert_close

SETS = _kernels.instruction_sets()


@pytest.mark.parametrize("seed", range(100))
def test_equals_pytorch_fused_and_unfused(seed, monkeypatch):
    """In float64, since float32's rounding would tip a comparison now and then."""
    monkeypatch.setenv("SPARKDL_ISA", SETS[seed % len(SETS)])
    expected = Expected(random_case(seed))
    expected.check("float64")
    monkeypatch.setattr(compiler, "fuse", functools.partial(fusion.fuse, apart=True))
    expected.check("float64")


def wavy(outputs):
    return sum(y.sin().flatten(1).mean(1) if y.ndim > 1 else y for y in outputs)


@pytest.mark.parametrize("seed", range(100, 130))
def test_a_step_of_fit_equals_pytorchs(seed):
    """In `fit`, forward, loss and backward are fused with each other."""
    expected = Expected(case := random_case(seed))
    model, peer = expected.model(), case.reference(torch.nn).double()
    peer.load_state_dict({name: torch.tensor(each) for name, each in expected.weights.items()})
    loss = wavy(peer(*map(torch.tensor, expected.inputs))).mean()
    loss.requires_grad_().backward()
    options = {"optimizer": optim.SGD(1.0), "epochs": 1, "progress": False}
    history = sparkdl.fit(model, (expected.inputs,), loss=wavy, label=None, **options)
    assert_close(np.float64(history.epochs[0].loss), loss.item(), "float64")
    for name, each in peer.named_parameters():
        moved = each if each.grad is None else each - each.grad
        assert_close(model.state_dict()[name], moved.detach(), "float64", name)
