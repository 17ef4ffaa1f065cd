"""Every layer's case goes out to ONNX Runtime and comes back."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pyarrow as pa
import pytest

import sparkdl
from benchmarks import networks
from sparkdl import nn, optim, zoo
from sparkdl.graph.primitive import PRIMITIVES
from sparkdl.interop import files, from_onnx, to_onnx
from sparkdl.interop.writing.writer import FORMS
from sparkdl.model.state import Vocabulary
from tests.interop.runtime import assert_same, normal, run
from tests.nn.case import Case, ids, network
from tests.nn.cases import CASES
from tests.nn.cases.registration import CASES as OWN_OPERATIONS

IMAGE = (2, 7, 6)

# What PyTorch has no equal of, so that the layers' own cases leave it out.
MORE = [
    Case(lambda nn: nn.Conv2d(2, 3, (2, 3), 2, "same", (1, 2)), IMAGE),
    Case(lambda nn: nn.ConvTranspose2d(2, 3, (1, 5), (3, 2), "same"), IMAGE),
    Case(lambda nn: nn.MaxPool2d((2, 3), 2, "same", ceil_mode=True), IMAGE),
    Case(lambda nn: nn.MaxPool2d(3, 1, "same", 3), IMAGE),
    Case(lambda nn: nn.MaxPool2d(2, 3, 1, ceil_mode=True), (2, 5, 6)),
    Case(lambda nn: nn.AvgPool2d((2, 3), 2, "same"), IMAGE),
    Case(lambda nn: nn.AvgPool2d(2, 3, 1, ceil_mode=True), (2, 5, 6)),
    Case(lambda nn: nn.AdaptiveAvgPool2d((7, 2)), IMAGE),
    Case(lambda nn: nn.Dropout(0.3), IMAGE),
    Case(lambda nn: network(nn, lambda x, e: (e(x), x, x / 2), e=nn.Embedding(5, 2)), ids((3,), 5)),
    Case(lambda nn: network(nn, lambda x, input: x * input, input=nn.Parameter(3)), (3,)),
]
ALL = {name: case for name, case in CASES.items() if case not in OWN_OPERATIONS}
ALL |= {f"more{i}": case for i, case in enumerate(MORE)}


def go_and_return(model, inputs, path, tolerance=2e-5):
    expected = model.predict(*inputs)
    to_onnx(model, path)
    onnx.checker.check_model(path, full_check=True)
    assert_same(run(path, *inputs), expected, tolerance)
    back = from_onnx(path)
    assert_same(back.predict(*inputs), expected, tolerance)
    return back


@pytest.mark.parametrize("name", ALL)
def test_every_layer(name, tmp_path):
    case, random = ALL[name], np.random.default_rng(0)
    model = case.model("float32")
    moved = {n: w + random.uniform(-0.2, 0.2, w.shape) for n, w in model.state_dict().items()}
    model.load_state_dict(moved)
    inputs = case.batch(random)
    back = go_and_return(model, inputs, tmp_path / "model.onnx")
    assert back.gradients().keys() <= model.gradients().keys()
    graph = model._state.graph.in_mode(training=False)
    used = {name for node in graph.nodes for name in node.inputs}
    assert sum(g.size for g in back.gradients().values()) == sum(
        each.size for each in graph.parameters if each.trainable and each.name in used
    )
    to_onnx(back, tmp_path / "again.onnx")
    assert_same(run(tmp_path / "again.onnx", *inputs), model.predict(*inputs))


def test_every_primitive_has_a_form():
    assert {name for name, kind in PRIMITIVES.items() if kind not in FORMS} == {
        "ensemble",  # which only training has
        "int8_matmul",
        "registered",
        "registered_loss",
    }


def test_a_users_own_operation_is_refused_by_name(tmp_path):
    with pytest.raises(ValueError, match=r"expected built-in layers, got wave \(Wave\)"):
        to_onnx(OWN_OPERATIONS[0].model(), tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", networks.NAMES)
def test_the_reference_networks_after_50_steps(name, tmp_path):
    model = sparkdl.Model(networks.build(name, nn), networks.INPUT_SHAPE)
    images = np.random.default_rng(0).random((200, *networks.INPUT_SHAPE), np.float32)
    labels, loss = (
        (images, "mse") if name == "autoencoder" else (np.arange(200) % 10, "cross_entropy")
    )
    options = {"optimizer": optim.Adam(lr=0.001), "batch_size": 4, "epochs": 1, "progress": False}
    assert len(sparkdl.fit(model, (images, labels), loss=loss, **options).steps) == 50

    batch, path = images[:7], tmp_path / "model.onnx"
    to_onnx(model, path)
    back = from_onnx(path)
    for got in run(path, batch)[0], back.predict(batch):
        np.testing.assert_allclose(got, model.predict(batch), rtol=0, atol=1e-4)
    # It goes on training as the original does.
    for each in model, back:
        each.zero_grad()
        each.backward(np.ones_like(each.forward(batch)))
    for arrays in sparkdl.Model.gradients, sparkdl.Model.state_dict:
        assert arrays(back).keys() == arrays(model).keys()
        for key, expected in arrays(model).items():
            assert_same(arrays(back)[key], expected, 1e-4)


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
@pytest.mark.parametrize("lengths", [[3, 0, 1], [0, 0, 0]])
def test_an_empty_sequence_keeps_its_first_state(kind, lengths, tmp_path):
    def forward(x, h, lengths, layer):
        h = h.transpose(0, 1)
        y, last = layer(x, (h, h * 2) if kind is nn.LSTM else h, lengths=lengths)
        return y, *(state.transpose(0, 1) for state in (last if kind is nn.LSTM else [last]))

    layer = kind(2, 4, batch_first=True, bidirectional=True)
    model = sparkdl.Model(network(nn, forward, layer=layer), [(3, 2), (2, 4), ()])
    go_and_return(model, [normal(3, 3, 2), normal(3, 2, 4), lengths], tmp_path / "model.onnx")


def test_class_names_and_vocabularies_survive(tmp_path):
    model = sparkdl.Model(nn.EmbeddingBag(4, 2), (1,))
    model.class_names = ['"no"\n', "是"]
    words = (Vocabulary(0, 0, ("", "a,b", "é")),)
    model._state.description = replace(model._state.description, vocabularies=words)
    back = go_and_return(model, [[[1], [3]]], tmp_path / "model.onnx")
    assert (back.class_names, back._state.description.vocabularies) == (model.class_names, words)


def _bag_of_words():
    return nn.Sequential(nn.EmbeddingBag(9, 2, padding_idx=-1, sparse=True), nn.Linear(2, 2))


def _own_padding():
    def forward(words, table, lengths, gru):
        return gru(table(words), lengths=lengths(words))[1][0]

    layers = {"lengths": nn.Lengths(8), "gru": nn.GRU(2, 2, batch_first=True)}
    return network(nn, forward, table=nn.Embedding(9, 2, padding_idx=8), **layers)


@pytest.mark.parametrize(
    "make", [lambda: zoo.text_classifier(9, 2, 3, 3), _bag_of_words, _own_padding]
)
def test_a_model_of_words_reads_its_columns_and_trains_as_before(make, tmp_path):
    data = pa.table({"features": [["a", "b", "c"], ["b"], []], "label": ["x", "y", "x"]})
    options = {"loss": "cross_entropy", "optimizer": optim.Adam(lr=0.1), "progress": False}
    model = sparkdl.Model(make(), (4,))
    sparkdl.fit(model, data, **options)
    to_onnx(model, tmp_path / "model.onnx")
    back = from_onnx(tmp_path / "model.onnx")
    ours, theirs = (sparkdl.fit(m, data, epochs=3, **options).steps for m in (back, model))
    assert [step.loss for step in ours] == pytest.approx([step.loss for step in theirs], rel=1e-4)
    flags = [{p.name: p.sparse for p in m._state.graph.parameters} for m in (back, model)]
    assert flags[0] == flags[1]


def test_float64_goes_out_as_float32(tmp_path):
    model = sparkdl.Model(nn.Conv2d(2, 3, 3), IMAGE, dtype="float64")
    assert go_and_return(model, [normal(2, *IMAGE)], tmp_path / "m.onnx").dtype == "float32"


def test_large_weights_go_in_a_file_beside_it(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "LARGEST_INLINE", 10)
    go_and_return(sparkdl.Model(nn.Linear(3, 4), (3,)), [normal(2, 3)], tmp_path / "new" / "m.onnx")
    assert (tmp_path / "new" / "m.onnx.data").stat().st_size == 16 * 4


def test_a_file_of_the_first_release_keeps_its_meaning():
    """That release wrote it from a `zoo.text_classifier`, and measured this loss."""
    model = from_onnx(Path(__file__).with_name("first_release.onnx"))
    data = pa.table({"features": [["a", "b", "c"], ["b"], []], "label": ["x", "y", "x"]})
    assert sparkdl.evaluate(model, data)["loss"] == pytest.approx(0.559921, rel=1e-5)
    assert (model.class_names, model.vocabularies) == (["x", "y"], {(0, 0): ["a", "b", "c"]})
    original = sparkdl.Model(zoo.text_classifier(9, 2, 3, 3), (4,))
    assert model.gradients().keys() == original.gradients().keys()
