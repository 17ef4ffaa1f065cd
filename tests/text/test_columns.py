"""String columns in this process."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import sparkdl
from sparkdl import optim
from sparkdl.data import DataError, ShardBuilder
from sparkdl.model import state_of
from sparkdl.training.inputs.fields import input_fields
from tests.checkpoints.run import Halt, at_step, halt, outcome
from tests.texts import sentences, text_model

TEXTS, TOPICS = sentences(60)
SECONDS = sentences(60, seed=1)[0]
TOKENIZER = state_of(text_model()).description.tokenizer


def fitted(data, **arguments):
    model = text_model()
    settings = {"optimizer": optim.Adam(0.05), "batch_size": 16, "epochs": 2, "progress": False}
    return model, sparkdl.fit(model, data, **settings | arguments)


def shard_of(texts, max_length=40, rows_at_once=7, memory=None):
    fields = input_fields(state_of(text_model(max_length=max_length)).description, [("text",)])
    builder = ShardBuilder(fields, skip_invalid=False, memory=memory, spill_dirs=[])
    for batch in pa.table({"text": texts}).to_batches(rows_at_once):
        builder.add(batch)
    return builder.finish()


def test_a_fit_learns_from_strings():
    model, _ = fitted((TEXTS, TOPICS), epochs=10)
    assert sparkdl.evaluate(model, sentences(30, seed=2))["accuracy"] == 1
    assert model.class_names[model.predict("my plum").argmax()] == "fruit"
    assert model.vocabularies == {}


@pytest.mark.parametrize(
    "column",
    [
        pa.array(TEXTS, pa.string_view()),
        pa.array(TEXTS, pa.large_string()),
        pa.array(TEXTS).dictionary_encode(),
        pa.chunked_array([TEXTS[:9], TEXTS[9:]]),
        pa.array([row[row > 0] for row in TOKENIZER.padded(TEXTS)]),
    ],
    ids=["view", "large", "dictionary", "chunked", "ids"],
)
def test_a_column_trains_as_its_ids_do(column):
    expected = outcome(*fitted((TOKENIZER.padded(TEXTS), TOPICS)))
    assert outcome(*fitted(pa.table({"features": column, "label": TOPICS}))) == expected


@pytest.mark.parametrize("form", [list, tuple, np.array, pd.Series])
def test_arrays_of_texts_and_of_pairs_train_as_their_ids_do(form):
    single, pairs = TOKENIZER.padded(TEXTS), TOKENIZER.padded(TEXTS, SECONDS)
    assert outcome(*fitted((form(TEXTS), TOPICS))) == outcome(*fitted((single, TOPICS)))
    expected = outcome(*fitted((pairs, TOPICS)))
    assert outcome(*fitted(([form(TEXTS), form(SECONDS)], TOPICS))) == expected
    frame = pd.DataFrame({"b": SECONDS, "a": TEXTS, "label": TOPICS})
    assert outcome(*fitted(frame, features=["a", "b"])) == expected


def test_two_strings_are_two_rows():
    assert fitted((["fig", "saw"], [0, 1]))[1].epochs[0]["rows"] == 2


@pytest.mark.parametrize("null", [None, np.nan, pd.NA])
def test_a_null_is_invalid_and_an_empty_text_is_not(null):
    data = ["", "fig", null], [0, 1, 2]
    with pytest.raises(DataError, match=r"'features': expected a value, got null\n  in row 2"):
        fitted(data)
    with pytest.warns(UserWarning, match="1 invalid training rows"):
        assert fitted(data, handle_invalid="skip")[1].epochs[0]["rows"] == 2


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"a": [1.5]}, "'a': expected one string in each row, got type double"),
        ({"a": ["fig"], "b": [["saw"]]}, "'b': expected one string in each row, got type list"),
        (dict.fromkeys("abc", ("fig",)), "one column of text, or two for pairs, got 3"),
        ({"a": pa.array([b"caf\xe9"]).view(pa.string())}, "'a': expected text in UTF-8"),
    ],
)
def test_other_columns_are_refused(columns, message):
    with pytest.raises(DataError, match=message):
        fitted(pa.table(columns | {"label": [0]}), features=list(columns))


def test_cut_texts_are_counted_in_one_warning():
    data = ["fig " * 38, "fig " * 39, "saw " * 500], [0, 1, 2]
    with pytest.warns(UserWarning, match=r"4 of 6 rows is longer than max_length \(40") as caught:
        fitted(data, validation=data)
    assert [each.filename for each in caught] == [__file__]


@pytest.mark.parametrize("memory", [None, 100])
def test_a_shard_gives_the_tokens_however_they_came_and_are_kept(memory):
    texts = [*TEXTS, "", "fig " * 38]
    with shard_of(texts, memory=memory) as shard, shard_of(texts, rows_at_once=100) as whole:
        shard.fill([out := np.full((len(texts), 40), -1)], 0, len(texts))
        np.testing.assert_array_equal(out, TOKENIZER.padded(texts))
        assert shard.digest == whole.digest


def test_a_shard_holds_no_padding():
    with shard_of(["fig " * 198] * 10, max_length=512) as shard:
        assert sum(each.resident for each in shard._storage.buffers) <= 10 * (200 * 6 + 16)


def test_a_checkpoint_resumes_on_the_same_texts_alone(tmp_path):
    saving = {"checkpoint_dir": tmp_path, "checkpoint_every": 2}
    with pytest.raises(Halt):
        fitted((TEXTS, TOPICS), on_step=at_step(5, halt), **saving)
    with pytest.raises(ValueError, match="its training data is 60 rows with digest"):
        fitted(([*TEXTS[:-1], "axe axe axe"], TOPICS), **saving)
    steps = []
    resumed = fitted((TEXTS, TOPICS), on_step=steps.append, **saving)
    assert len(steps) <= 4
    assert outcome(*resumed) == outcome(*fitted((TEXTS, TOPICS)))
