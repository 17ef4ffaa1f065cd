"""What PyTorch's two exporters write."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from sparkdl import from_onnx
from tests.interop.runtime import assert_same, normal
from tests.nn.case import Drawn, formula, ids, network
from tests.zoo.peers import TWINS, Twins, answer

pytestmark = pytest.mark.filterwarnings("ignore")


def _images(x, conv, norm, head):
    y = F.interpolate(F.relu6(norm(conv(x / 255))), scale_factor=2, mode="bilinear")
    y = F.interpolate(F.silu(F.pad(y, (1, -1, 0, 2))), size=x.shape[2:])
    y = F.avg_pool2d(F.hardswish(y), 3, 2, 1, ceil_mode=True).clamp(-0.1, 0.4)
    return F.log_softmax(head(y.amax(2).view(y.size(0), -1)), 1)


def _sequences(words, table, conv, gru):
    x = table(words) * (words != 0).unsqueeze(2)
    y, h = gru(F.max_pool1d(conv(x.transpose(1, 2)), 2).permute(2, 0, 1))
    return (y[1] + torch.cat([h[-1], h[0]], 1)).chunk(2, 1)[1].mean(1, keepdim=True).squeeze(1)


def _transformer(words, table, encoder):
    x = table(words)
    causal = torch.ones(6, 6, dtype=torch.bool).triu(1)
    return encoder(x + x.cumsum(1).sin(), causal, words == 0)[:, -1]


def _modern(x, norm, dense):
    y = F.layer_norm(F.gelu(norm(x)), (3, 4), eps=0.1)
    return dense(F.gelu(y, approximate="tanh").flatten(1))


def _twins(forward, rows, **makers):
    return Twins(lambda: network(nn, forward, **{k: make() for k, make in makers.items()}), [rows])


SMALL = {
    "images": _twins(
        _images,
        Drawn((3, 8, 8)),
        conv=lambda: nn.Conv2d(3, 4, 3),
        norm=lambda: nn.BatchNorm2d(4),
        head=lambda: nn.Linear(20, 3),
    ),
    "sequences": _twins(
        _sequences,
        ids((9,), 4),
        table=lambda: nn.Embedding(4, 3),
        conv=lambda: nn.Conv1d(3, 4, 2),
        gru=lambda: nn.GRU(4, 5, 2, bidirectional=True),
    ),
}
TRANSFORMER = _twins(
    _transformer,
    ids((6,), 5, start=1),
    table=lambda: nn.Embedding(5, 8),
    encoder=lambda: nn.TransformerEncoderLayer(8, 2, 12, 0.0, "gelu", batch_first=True),
)
MODERN = _twins(
    _modern, Drawn((3, 4)), norm=lambda: nn.LayerNorm(4), dense=lambda: nn.Linear(12, 2)
)
NETWORKS = TWINS | SMALL
LARGE = ("resnet20", "resnet18", "resnet50", "mobilenet_v2")


def export(peer, inputs, path, dynamo=False, free=True, **options):
    tensors = tuple(map(torch.from_numpy, inputs))
    names = [f"x{i}" for i in range(len(inputs))]
    if free and dynamo:
        batch, shapes = torch.export.Dim("batch"), torch.export.ShapesCollection()
        for tensor in tensors:
            shapes[tensor] = {0: batch}
        options["dynamic_shapes"] = shapes.dynamic_shapes(peer, tensors)
    elif free:
        options["dynamic_axes"] = {name: {0: "batch"} for name in names}
    torch.onnx.export(
        peer, tensors, path, input_names=names, dynamo=dynamo, verbose=False, **options
    )
    return path


def check(twins, path, rows=2, **options):
    """It predicts as PyTorch does at another batch size, and all its weights get gradients."""
    peer, inputs = twins.trained_peer(), twins.batch(5)
    model = from_onnx(export(peer, twins.batch(rows), path / "model.onnx", **options))
    assert_same(model.predict(*inputs), answer(peer, *inputs))
    model.backward(np.random.default_rng(0).standard_normal(model.forward(*inputs).shape))
    gradients = model.gradients()
    assert all(np.isfinite(each).all() and each.any() for each in gradients.values())
    matrices = sum(each.numel() for each in peer.parameters() if each.ndim > 1)
    assert sum(each.size for each in gradients.values()) >= matrices
    return model, peer


def _slow(names, slow):
    return [pytest.param(name, marks=[pytest.mark.full] * (name in slow)) for name in names]


@pytest.mark.parametrize("name", _slow(NETWORKS, LARGE))
@pytest.mark.parametrize(
    "options",
    [
        {"opset_version": 11},
        pytest.param({"opset_version": 13}, marks=pytest.mark.full),
        {"free": False, "rows": 1},
        pytest.param({"free": False, "rows": 2}, marks=pytest.mark.full),
    ],
    ids=["opset 11", "opset 13", "one row", "two rows"],
)
def test_the_torchscript_exporter(name, options, tmp_path):
    check(NETWORKS[name], tmp_path, **options)


@pytest.mark.parametrize("name", _slow(NETWORKS, NETWORKS.keys() - {"images"}))
@pytest.mark.parametrize("free", [True, pytest.param(False, marks=pytest.mark.full)])
def test_the_dynamo_exporter(name, free, tmp_path):
    check(NETWORKS[name], tmp_path, dynamo=True, free=free, rows=2 if free else 1)
    assert (tmp_path / "model.onnx.data").exists()


@pytest.mark.parametrize("opset", [7, 9, 10, 12])
def test_a_convolutional_network_in_older_opsets(opset, tmp_path):
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU6(), nn.MaxPool2d(2), nn.ZeroPad2d(1)
    wider = nn.Upsample(scale_factor=2) if opset >= 9 else nn.ZeroPad2d((0, 5, 0, 5))
    head = wider, nn.Flatten(), nn.Linear(400, 3), nn.LogSoftmax(1)
    twins = Twins(lambda: nn.Sequential(*layers, *head), [Drawn((3, 8, 8))])
    check(twins, tmp_path, opset_version=opset, do_constant_folding=False)


@pytest.mark.parametrize(
    "options",
    [
        {"opset_version": 14},
        pytest.param({"dynamo": True}, marks=pytest.mark.full),
        pytest.param({"dynamo": True, "opset_version": 23}, marks=pytest.mark.full),
    ],
    ids=["torchscript", "dynamo", "as Attention"],
)
def test_a_transformer(options, tmp_path):
    check(TRANSFORMER, tmp_path, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"do_constant_folding": False},
        {"do_constant_folding": False, "opset_version": 13},
        pytest.param({"dynamo": True, "opset_version": 18}, marks=pytest.mark.full),
    ],
    ids=["whole", "spelled out", "spelled out by dynamo"],
)
def test_gelu_and_layer_norm_have_pytorchs_gradients_under_its_names(options, tmp_path):
    model, peer = check(MODERN, tmp_path, **options)
    (x,) = MODERN.batch(4)
    model.zero_grad()
    model.backward(np.ones_like(model.forward(x)))
    peer(torch.from_numpy(x)).sum().backward()
    # Dynamo stores a scale of ones for a layer norm that has none, and every initializer trains.
    added = model.gradients().keys() - dict(peer.named_parameters()).keys()
    ones = [np.ones((3, 4)).tolist()] if options.get("dynamo") else []
    assert [model.state_dict()[name].tolist() for name in added] == ones
    for name, parameter in peer.named_parameters():
        assert_same(model.gradients()[name], parameter.grad.numpy())


@pytest.mark.parametrize("dynamo", [False, pytest.param(True, marks=pytest.mark.full)])
def test_equal_initial_values_do_not_tie_two_layers(dynamo, tmp_path):
    peer = nn.Sequential(nn.BatchNorm1d(3), nn.Tanh(), nn.BatchNorm1d(3)).eval()
    model = from_onnx(export(peer, [np.ones((2, 3), np.float32)], tmp_path / "m.onnx", dynamo))
    assert (len(model.gradients()), len(model.state_dict())) == (4, 8)


@pytest.mark.parametrize("opset", [13, 14])
def test_a_batch_norm_exported_in_training_measures_the_batch(opset, tmp_path):
    peer, x = nn.BatchNorm1d(3), normal(4, 3)
    mode = {"training": torch.onnx.TrainingMode.TRAINING, "do_constant_folding": False}
    model = from_onnx(export(peer, [x], tmp_path / "m.onnx", opset_version=opset, **mode))
    assert_same(model.predict(x), answer(peer, x))


def test_a_network_that_mixes_rows_is_refused(tmp_path):
    peer = formula(lambda x: x - x.mean(0))(nn)
    with pytest.raises(ValueError, match=r"\(ReduceMean\): expected an axis within a row"):
        from_onnx(export(peer, [np.ones((2, 3), np.float32)], tmp_path / "m.onnx"))
