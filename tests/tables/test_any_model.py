"""`predict` and `importance` for models that `fit` trained."""

import numpy as np
import pyarrow as pa
import pytest

import sparkdl
from sparkdl import nn, optim

X = np.random.default_rng(0).normal(size=(200, 3)).astype(np.float32)
ROWS = pa.table({"a": X[:, 0], "b": X[:, 1], "c": X[:, 2]})


def fitted(outputs, label, loss):
    model, table = sparkdl.Model(nn.Linear(3, outputs), (3,)), ROWS.append_column("y", [label])
    options = {"features": ["c", "a", "b"], "label": "y", "progress": False}
    sparkdl.fit(model, table, loss, optim.Adam(0.1), 20, 5, **options)
    return model, table


@pytest.mark.parametrize(
    ("outputs", "label", "loss"),
    [
        (2, (X[:, 0] > 0).astype(np.int32), "cross_entropy"),
        (3, np.where(X[:, 0] > 0, "up", "down"), "cross_entropy"),
        (1, X[:, 0] > 0, "bce_with_logits"),
        (
            2,
            np.where(X[:, 0] > 0, "up", "down"),
            lambda y, label: nn.functional.cross_entropy(y, label, reduction="none"),
        ),
    ],
)
def test_classes_have_the_labels_type_and_two_probabilities(outputs, label, loss):
    model, table = fitted(outputs, label, loss)
    scored = sparkdl.predict(model, table)
    assert scored["prediction"].type == table["y"].type
    assert (np.asarray(scored["prediction"]) == label).mean() > 0.9
    probabilities = np.array(scored["probability"].to_pylist())
    assert probabilities.shape == (200, 2)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    rises = sparkdl.importance(model, table)
    assert rises["a"] > 1 > 10 * max(rises["b"], rises["c"])


def test_a_quantity_is_a_number_and_features_can_be_named_anew():
    model, table = fitted(1, X[:, 0] * 2, "mse")
    expected = model.predict(X[:, [2, 0, 1]])[:, 0]
    np.testing.assert_allclose(sparkdl.predict(model, table)["prediction"], expected)
    renamed = table.rename_columns(["p", "q", "r", "y"])
    scored = sparkdl.predict(model, renamed, features=["r", "p", "q"])
    np.testing.assert_allclose(scored["prediction"], expected)
    assert sparkdl.importance(model, table)["a"] == pytest.approx(8 * X[:, 0].var(), rel=0.15)


def test_an_invalid_row_is_refused_by_its_number_or_gets_null():
    model, _ = fitted(1, X[:, 0], "mse")
    rows = pa.table({"a": [1.0, None], "b": [0, 0], "c": [0, 0]})
    with pytest.raises(ValueError, match=r"'a': expected a value, got null\n  in row 1"):
        sparkdl.predict(model, rows)
    scored = sparkdl.predict(model, rows, handle_invalid="skip")
    assert scored["prediction"].is_null().to_pylist() == [False, True]


def test_a_model_that_was_never_fitted_gives_its_outputs():
    class Two(nn.Module):
        def forward(self, x):
            return x * 2, x.sum(1)

    rows = pa.table({"features": [[1.0, 2.0]]})
    model = sparkdl.Model(nn.ReLU(), (2,))
    assert sparkdl.predict(model, rows)["prediction"].to_pylist() == [[1, 2]]
    with pytest.raises(ValueError, match="no fit has told this model what its task is"):
        sparkdl.importance(model, rows)
    model.class_names = ["low", "high"]
    assert sparkdl.predict(model, rows)["prediction"].to_pylist() == ["high"]
    both = sparkdl.predict(sparkdl.Model(Two(), (2,)), rows)["prediction"].to_pylist()
    assert both == [{"output_0": [2, 4], "output_1": 3}]
