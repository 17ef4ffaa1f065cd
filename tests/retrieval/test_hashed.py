import numpy as np
import onnxruntime
import pyarrow as pa
import pytest

import sparkdl
from sparkdl import nn, ops, optim
from sparkdl.data import convert
from sparkdl.model import state_of
from sparkdl.training.inputs.fields import input_fields

EXTREMES = np.array([-(2**63), -1, 0, 1, 2, 2**31 - 1, 2**53 + 1, 2**63 - 1])


def numbering(rows, padding=None):
    """A model that gives each id's row."""
    model = sparkdl.Model(nn.Embedding(rows, 1, padding, hashed=True), ())
    model.load_state_dict({"weight": np.arange(rows)[:, None]})
    return model


def read(model, **columns):
    fields = input_fields(state_of(model).description, [tuple(columns)])
    return convert(pa.table(columns), fields, skip_invalid=False)[0][0].tolist()


def test_saved_tables_keep_their_rows():
    assert numbering(1000).predict(EXTREMES).ravel().tolist() == [
        152,
        32,
        0,
        692,
        939,
        599,
        984,
        528,
    ]
    assert read(numbering(9), id=["fig", "東"]) == [-5408759221200797394, -3536463146659735302]


@pytest.mark.parametrize("step", [1, 1000, 2**31 - 1, 2**32, -(2**40)])
def test_regular_ids_spread_as_random_ones_do(step):
    rows = numbering(1000).predict(np.arange(100_000) * step).ravel().astype(int)
    assert 70 < np.bincount(rows, minlength=1000).var() < 130


@pytest.mark.parametrize("padding", [0, 3, 6])
def test_the_padding_keeps_its_row_to_itself(padding):
    ids = np.arange(-200, 200)
    rows = numbering(7, padding).predict(ids).ravel()
    assert ids[rows == padding].tolist() == [padding]
    assert set(rows) == set(range(7))


def test_an_id_is_the_same_as_text_and_as_a_number():
    model = numbering(9)
    assert read(model, id=[*map(str, EXTREMES)]) == read(model, id=EXTREMES) == EXTREMES.tolist()
    assert read(model, id=[7.0]) == [7]
    assert read(model, id=[str(2**64 - 1)]) == read(model, id=pa.array([2**64 - 1], pa.uint64()))
    assert len(set(read(model, id=["7", "07", "+7", "7 "]))) == 4
    for ids, message in ([2.0**60], "merge neighbouring ids"), (["a", None], "got null"):
        with pytest.raises(ValueError, match=message):
            read(model, id=ids)


class Mixed(nn.Module):
    def __init__(self):
        self.users, self.days = nn.Embedding(999, 4, hashed=True, sparse=True), nn.Embedding(3, 4)
        self.tags = nn.EmbeddingBag(999, 4, padding_idx=0, hashed=True)
        self.head = nn.Linear(12, 2)

    def forward(self, ids, tags):
        parts = self.users(ids[:, 0]), self.days(ids[:, 1]), self.tags(tags)
        return self.head(ops.cat(parts, 1))


def test_text_trains_with_no_vocabulary_and_exports(tmp_path):
    numbers = np.arange(200)
    columns = {"user": [f"u{i % 10}" for i in numbers], "day": ["mon", "tue"] * 100}
    columns |= {"tags": [["x", "y", "z"][: i % 4] for i in numbers], "label": numbers % 10 // 5}
    model, features = sparkdl.Model(Mixed(), [(2,), (3,)]), [["user", "day"], "tags"]
    sparkdl.fit(model, pa.table(columns), optimizer=optim.Adam(0.1), epochs=20, features=features)
    assert list(model.vocabularies) == [(0, 1)]
    model.save(tmp_path / "model")
    loaded = sparkdl.load(tmp_path / "model")
    assert sparkdl.evaluate(loaded, pa.table(columns), features=features)["accuracy"] == 1

    inputs = np.column_stack([EXTREMES, EXTREMES % 3]), np.resize(EXTREMES, (8, 3))
    sparkdl.to_onnx(model, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    names = [each.name for each in session.get_inputs()]
    (theirs,) = session.run(None, dict(zip(names, inputs, strict=True)))
    np.testing.assert_allclose(theirs, model.predict(*inputs), atol=1e-5)


def test_a_table_is_hashed_or_has_a_vocabulary():
    with pytest.raises(ValueError, match="categorical or hashed, not both"):
        nn.Embedding(9, 2, categorical=True, hashed=True)
