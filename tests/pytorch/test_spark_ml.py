"""The estimators and scoring, with a PyTorch module as the network."""

import copy

import numpy as np
import pytest
import torch
from pyspark.ml.linalg import Vectors
from torch import nn

import sparkdl
from sparkdl import optim
from sparkdl.model import state_of
from sparkdl.spark import NeuralClassifier, NeuralRegressor, register_function, score
from tests.training.rows import frame

RANDOM = np.random.default_rng(0)
ROWS, STEPS = 12, 3
SETTINGS = {"optimizer": optim.SGD(0.1), "epochs": STEPS, "numWorkers": 2}


def trained_in_pytorch(module, loss):
    module = copy.deepcopy(module).train()
    optimizer = torch.optim.SGD(module.parameters(), 0.1)
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss(module).backward()
        optimizer.step()
    return module.eval()


def column(rows, name):
    return np.array([row[name] for row in rows.orderBy("id").collect()])


def assert_close(got, expected):
    np.testing.assert_allclose(got, expected.detach(), atol=2e-5)


class Pictures(nn.Module):
    """Returns a dict of one, as Hugging Face's models do."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(1, 2, 3), nn.Tanh(), nn.Flatten(), nn.Linear(8, 1))

    def forward(self, pixel_values=None, labels=None):
        return {"logits": self.layers(pixel_values / 255)}


@pytest.mark.parametrize(
    ("kind", "loss"),
    [(NeuralClassifier, nn.BCEWithLogitsLoss()), (NeuralRegressor, nn.SmoothL1Loss())],
)
def test_an_estimator_trains_as_pytorch_does_and_its_model_saves(spark, kind, loss, tmp_path):
    pixels, labels = RANDOM.integers(256, size=(ROWS, 1, 4, 4)), np.arange(ROWS) % 2
    rows = frame(spark, id=np.arange(ROWS), features=pixels, label=labels)
    module, x = Pictures(), torch.tensor(pixels).float()
    before, target = copy.deepcopy(module.state_dict()), torch.tensor(labels).float()[:, None]
    expected = trained_in_pytorch(module, lambda net: loss(net(x)["logits"], target))(x)["logits"]

    estimator = kind(network=module, inputShape=[1, 4, 4], loss=loss, **SETTINGS)
    fitted = estimator.fit(rows)
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)
    assert not state_of(fitted.model).graph.inputs[0].integer
    assert_close(sparkdl.to_torch(fitted.model, module)(x)["logits"].detach(), expected)

    fitted.save(str(tmp_path / "model"))
    scored = type(fitted).load(str(tmp_path / "model")).transform(rows)
    if kind is NeuralClassifier:
        assert_close(column(scored, "probability")[:, 1:], expected.sigmoid())
    else:
        assert_close(column(scored, "prediction"), expected[:, 0])
        assert_close(column(score(fitted.model, rows), "prediction"), expected)
        register_function(spark, "pictures", fitted.model)
        assert_close(column(rows.selectExpr("id", "pictures(features) y"), "y"), expected)


def test_an_unfitted_estimator_saves_once_its_module_is_imported(spark, tmp_path):
    module, path = nn.Linear(2, 2), tmp_path / "estimator"
    estimator = NeuralClassifier(network=module, loss=nn.CrossEntropyLoss(label_smoothing=0.25))
    with pytest.raises(ValueError, match=r"network=sparkdl\.from_torch\(module, example\)"):
        estimator.save(str(path))
    assert not path.exists()
    estimator.setNetwork(sparkdl.from_torch(module, torch.zeros(1, 2))).save(str(path))
    loaded = NeuralClassifier.load(str(path))
    assert loaded.getLoss() == {**loaded.getLoss(), "label_smoothing": 0.25}
    assert_close(loaded.getNetwork().state_dict()["weight"], module.weight)


@pytest.mark.full
def test_bert_takes_its_inputs_by_name_from_vectors(spark):
    import transformers

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2, "vocab_size": 9}
    steady = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0, "initializer_range": 0.3}
    config = transformers.BertConfig(num_hidden_layers=1, num_labels=3, **sizes, **steady)
    module = transformers.BertForSequenceClassification(config)
    mask = 1 * (np.arange(5) < RANDOM.integers(1, 6, size=(ROWS, 1)))
    ids, labels = RANDOM.integers(1, 9, size=mask.shape) * mask, np.arange(ROWS) % 3
    rows = spark.createDataFrame(
        [(i, Vectors.dense(mask[i]), Vectors.dense(ids[i]), i % 3.0) for i in range(ROWS)],
        ["id", "attention_mask", "input_ids", "label"],
    )
    batch = {"input_ids": torch.tensor(ids), "attention_mask": torch.tensor(mask)}
    peer = trained_in_pytorch(module, lambda net: net(**batch, labels=torch.tensor(labels)).loss)

    features = ["attention_mask", "input_ids"]
    fitted = NeuralClassifier(network=module, featuresCols=features, **SETTINGS).fit(rows)
    assert [each.integer for each in state_of(fitted.model).graph.inputs] == [True, True]
    assert_close(column(fitted.transform(rows), "rawPrediction"), peer(**batch).logits)
