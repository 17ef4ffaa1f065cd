import numpy as np
import pytest

import sparkdl
from sparkdl import nn, optim
from sparkdl.engine import cpu

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((256, 40), np.float32)
DATA = X, X[:, :4].argmax(1)


def fitted(dtype="float32", **arguments):
    network = nn.Sequential(nn.Linear(40, 48), nn.ReLU(), nn.Linear(48, 4))
    model = sparkdl.Model(network, (40,), dtype=dtype)
    history = sparkdl.fit(
        model, DATA, "cross_entropy", optim.SGD(0.1), 64, 5, progress=False, **arguments
    )
    return model, history


@pytest.fixture
def with_bf16(monkeypatch):
    """The kernels emulate the instructions where they are missing."""
    monkeypatch.setattr(cpu, "has_bf16", lambda: True)


def test_rounded_products_train_to_nearly_the_same_weights(with_bf16):
    exact, rounded = (fitted(precision=x)[0].state_dict()["0.weight"] for x in ("float32", "bf16"))
    assert 1e-6 < np.abs(exact - rounded).max() < 2e-3


def test_validation_is_not_rounded(with_bf16):
    model, history = fitted(precision="bf16", validation=DATA)
    loss = sparkdl.evaluate(model, DATA)["loss"]
    assert history.epochs[-1]["val_loss"] == pytest.approx(loss, rel=1e-7)


def test_a_processor_without_the_instructions_keeps_to_float32_and_says_so(monkeypatch):
    monkeypatch.setenv("SPARKDL_ISA", "baseline")
    with pytest.warns(UserWarning, match="needs AVX512-BF16, so 1 of the 1 shards"):
        model, _ = fitted(precision="bf16")
    assert np.array_equal(model.predict(X), fitted()[0].predict(X))


def test_other_precisions_and_a_float64_model_are_refused():
    with pytest.raises(ValueError, match=r"precision: expected .*'bf16'.*got 'fp16'"):
        fitted(precision="fp16")
    with pytest.raises(ValueError, match="needs a model whose dtype is float32"):
        fitted("float64", precision="bf16")
