"""The first release's programs give what they gave, and its interrupted fits go on."""

import hashlib
import json
import shutil
import warnings

import numpy as np
import pytest

from sparkdl import nn
from sparkdl.model import saving
from sparkdl.model.model import from_state
from tests.release import first_programs as first

EXPECTED = json.loads((first.FOLDER / "expected.json").read_text())


@pytest.mark.parametrize("name", first.NETWORKS)
def test_a_network_is_the_same_traced_anew_or_loaded_from_format_1(name):
    traced = first.model(first.NETWORKS[name])
    manifest = saving.identity(traced._state)
    assert hashlib.sha256(manifest).hexdigest() == EXPECTED[name]["manifest"]
    loaded = from_state(saving.deserialise(manifest, saving.serialise(traced._state)[1]))
    assert saving.identity(loaded._state) == manifest
    loaded.reset(1)
    for model in traced, loaded:
        for found, expected in zip(first.results(model), EXPECTED[name]["results"], strict=True):
            np.testing.assert_allclose(found, expected, rtol=1e-11, atol=1e-12)


def resume(name, model, folder, epochs=2):
    if not folder.exists():
        shutil.copytree(first.FOLDER / name, folder)
    taken = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        history = first.train(model, epochs, checkpoint_dir=folder, on_step=taken.append)
    trusted = any("only its arrays" in str(each.message) for each in caught)
    return [step.loss for step in history.steps], len(taken), trusted


@pytest.mark.parametrize("name", first.TRAINED)
def test_a_fit_goes_on_and_then_has_a_digest_of_today(name, tmp_path):
    network, folder = first.TRAINED[name], tmp_path / name
    losses, *rest = resume(name, first.model(network), folder)
    np.testing.assert_allclose(losses, EXPECTED[name], rtol=1e-11)
    assert rest == [2, name != "plain"]
    assert resume(name, first.model(network), folder, 3)[1:] == (2, False)


class Exp(nn.Module):
    def forward(self, x):
        return x.exp()


def plain(activation):
    return nn.Sequential(nn.Flatten(), nn.Linear(12, 2), activation, nn.Linear(2, 1))


@pytest.mark.parametrize(
    ("name", "network", "dtype", "difference"),
    [
        ("plain", plain(nn.Tanh()), "float64", "its network is"),
        ("plain", plain(Exp()), "float64", "its network is"),
        ("axes", first.TRAINED["axes"], "float32", "its network is float64"),
        ("axes", first.pooled(bias=False), "float64", r"0.bias is \(2,\), and this fit's is None"),
        ("axes", first.TRAINED["subclass"], "float64", r"1.weight is None, and .* is \(1, 12\)"),
    ],
)
def test_another_network_is_refused(name, network, dtype, difference, tmp_path):
    with pytest.raises(ValueError, match=f"another run.*{difference}"):
        resume(name, first.model(network, dtype), tmp_path / name)


def test_an_estimator_looks_for_its_checkpoints_where_it_did(spark, tmp_path):
    assert first.estimators_folder(spark, tmp_path) == EXPECTED["estimator"]
