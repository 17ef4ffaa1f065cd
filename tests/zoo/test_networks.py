import pytest

import sparkdl
from sparkdl import zoo
from tests.interop.runtime import assert_same, run
from tests.zoo.peers import TWINS, answer, weights

# As torchvision's documentation states them.
PARAMETERS = {"resnet18": 11_689_512, "resnet50": 25_557_032, "mobilenet_v2": 3_504_872}


@pytest.mark.parametrize("name", sorted(set(zoo.__all__) - {"pretrained"}))
def test_each_equals_its_twin_in_pytorch_and_in_onnx_runtime(name, tmp_path):
    twins = TWINS[name]
    model, peer, inputs = twins.model(name), twins.trained_peer(), twins.batch(3)
    model.load_state_dict(weights(peer))
    expected = answer(peer, *inputs)
    assert_same(model.predict(*inputs), expected)
    if name in PARAMETERS:
        assert model.summary().rows[-1]["parameters"] == PARAMETERS[name]
    sparkdl.to_onnx(model, tmp_path / "model.onnx")
    assert_same(run(tmp_path / "model.onnx", *inputs), expected)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: zoo.resnet18(classes=0), "classes: expected an integer of at least 1, got 0"),
        (lambda: zoo.mlp(hidden=[8, "4"]), "hidden: expected an integer, got '4'"),
        (lambda: zoo.unet(depth=40), "depth: expected an integer of at most 12"),
        (lambda: sparkdl.Model(zoo.unet(), (1, 4, 4)), r"down\.2\.0 \(MaxPool2d\): expected"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
