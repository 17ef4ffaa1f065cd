import json
import sys

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch

import sparkdl
from sparkdl import optim, zoo
from tests.interop.runtime import assert_same, run
from tests.zoo.peers import TWINS, answer, weights

SHAPE = (3, 35, 40)
IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}


def pictures(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def logits(peer, pixels, mean, std):
    mean, std = (np.reshape(each, (3, 1, 1)) for each in (mean, std))
    return answer(peer, ((pixels / 255 - mean) / std).astype(np.float32))


@pytest.fixture(scope="module")
def peer():
    return TWINS["resnet18"].trained_peer()


@pytest.fixture(scope="module")
def folder(peer, tmp_path_factory):
    path = tmp_path_factory.mktemp("weights")
    safetensors.numpy.save_file(weights(peer), path / "model.safetensors")
    return path


@pytest.fixture
def configured(folder, tmp_path):
    def with_config(text):
        (tmp_path / "model.safetensors").symlink_to(folder / "model.safetensors")
        (tmp_path / "config.json").write_text(text)
        return tmp_path

    return with_config


def test_a_folder_of_weights_takes_pixels(folder, peer, tmp_path):
    model, pixels = zoo.pretrained(folder, SHAPE), pictures(2, *SHAPE)
    assert_same(model.predict(pixels), logits(peer, pixels, **IMAGENET))
    sparkdl.to_onnx(model, tmp_path / "model.onnx")
    assert_same(run(tmp_path / "model.onnx", pixels), model.predict(pixels))


def test_grey_pictures_and_the_folders_own_statistics(configured, peer):
    own = {"mean": [0.5, 0.1, 0.2], "std": [1, 0.5, 0.25]}
    source = configured(json.dumps({"architecture": "resnet18", "pretrained_cfg": own}))
    model, pixels = zoo.pretrained(source, (1, 35, 40)), pictures(2, 1, 35, 40)
    assert_same(model.predict(pixels), logits(peer, pixels, **own))


def test_only_a_new_head_trains_over_a_frozen_body_and_only_it_is_reset(folder):
    model = zoo.pretrained(folder, SHAPE, classes=3, freeze_body=True)
    before = model.state_dict()

    def changed():
        return {name for name, x in model.state_dict().items() if (x != before[name]).any()}

    data = pictures(6, *SHAPE), np.arange(6) % 3
    sparkdl.fit(model, data, loss="cross_entropy", optimizer=optim.SGD(lr=0.1), progress=False)
    assert changed() == {"fc.weight", "fc.bias"}
    model.reset(seed=0)
    assert not changed()
    model.freeze("layer4", frozen=False)
    assert {name.split(".")[0] for name in model.gradients()} == {"layer4", "fc"}


def test_missing_extra_and_misshapen_arrays_are_listed(peer, tmp_path):
    arrays = weights(peer) | {"head.bias": np.zeros(2), "bn1.bias": np.zeros(3)}
    del arrays["layer2.0.conv1.weight"]
    safetensors.numpy.save_file(arrays, tmp_path / "model.safetensors")
    listed = (
        r"missing layer2.0.conv1.weight; unexpected head.bias; bn1.bias: expected shape \(64,\)"
    )
    with pytest.raises(ValueError, match=f"is no resnet18: .*{listed}"):
        zoo.pretrained(tmp_path, SHAPE, classes=2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"architecture": "vit"}', "architecture: expected one of 'resnet18', 'resnet50'"),
        ('{"architecture": "resnet18", "std": [0, 1, 1]}', "std: expected a number above 0"),
        ('{"architecture": ', "config.json: Expecting value"),
        ("[]", "config.json: expected a JSON object"),
    ],
)
def test_a_bad_configuration(configured, text, message):
    with pytest.raises(ValueError, match=message):
        zoo.pretrained(configured(text), SHAPE)


def test_sources_that_cannot_be_read(folder, tmp_path, monkeypatch):
    with pytest.raises(ValueError, match=r"has no file model\.safetensors"):
        zoo.pretrained(tmp_path)
    (tmp_path / "model.safetensors").write_bytes((folder / "model.safetensors").read_bytes()[:-9])
    with pytest.raises(ValueError, match="not a usable safetensors file"):
        zoo.pretrained(tmp_path)
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(ValueError, match="pip install huggingface_hub"):
        zoo.pretrained("timm/resnet18.a1_in1k")


@pytest.mark.full
@pytest.mark.parametrize("architecture", ["resnet18", "resnet50"])
def test_hugging_faces_weights_give_pytorchs_logits(architecture):
    from huggingface_hub import hf_hub_download

    name, peer = f"timm/{architecture}.a1_in1k", TWINS[architecture].peer().eval()
    peer.load_state_dict(safetensors.torch.load_file(hf_hub_download(name, "model.safetensors")))
    # Blocks of colour excite the network more as photographs do than noise would.
    pixels = pictures(4, 3, 14, 14).repeat(16, axis=2).repeat(16, axis=3)
    got, expected = zoo.pretrained(name).predict(pixels), logits(peer, pixels, **IMAGENET)
    print(f"{name}: largest difference {np.abs(got - expected).max():.1e}")
    np.testing.assert_allclose(got, expected, rtol=0, atol=1e-3)
