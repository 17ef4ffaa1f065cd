"""The number of threads changes no bit of what a network computes or learns."""

import numpy as np
import pytest

import sparkdl
from sparkdl import _kernels, optim, zoo
from tests.zoo.peers import TWINS

PROGRAM = _kernels.Program
ROWS = {"resnet18": 6, "resnet50": 4, "mobilenet_v2": 6}  # the others take 48


def results(name, threads, monkeypatch):
    # Every program gets these threads, however few the cores and however small the work.
    monkeypatch.setattr(_kernels, "Program", lambda isa, dtype, _: PROGRAM(isa, dtype, threads))
    rows = ROWS.get(name, 48)
    model, inputs = TWINS[name].model(name), TWINS[name].batch(rows)
    output = model.forward(*inputs)
    target = np.random.default_rng(0).standard_normal(output.shape, np.float32)
    found = {"output": output, "backward": model.backward(target), "gradients": model.gradients()}
    sparkdl.fit(
        model,
        (tuple(inputs) if len(inputs) > 1 else inputs[0], target),
        "mse",
        optim.LAMB(),
        batch_size=rows,
        epochs=2,
        clip_norm=0.1,
        progress=False,
    )
    return found | {"state": model.state_dict(), "prediction": model.predict(*inputs)}


@pytest.mark.parametrize("name", sorted(set(zoo.__all__) - {"pretrained"}))
def test_one_two_and_three_threads_agree(name, monkeypatch):
    alone = results(name, 1, monkeypatch)
    assert np.isfinite(alone["prediction"]).all()
    for threads in (2, 3):
        np.testing.assert_equal(results(name, threads, monkeypatch), alone, f"{threads} threads")
