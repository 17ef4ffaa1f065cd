"""Padding, vocabularies and the ranges of ids, as `fit` and `evaluate` read them."""

import pyarrow as pa
import pytest

import sparkdl
from sparkdl import nn, zoo
from tests.nn.case import network
from tests.sequences.networks import assert_same_weights, fit, last_state, table, two_tables

WORDS = [[3, 1, 2], [], [4], [2, 2, 2, 1], [1, 4]]
SERIES = [[[word / 4, 1.0] for word in row] for row in WORDS]
TRIPS = table(
    driver=["bo", "al", "bo", "é"], start=["york", "bath", "ely", "york"], end=["ely"] * 3 + ["rye"]
)
TRIP = ["driver", "start", "end"]


def float64(module, shape):
    return sparkdl.Model(module, shape, dtype="float64")


def padded(rows, steps, filling):
    return [row + [filling] * (steps - len(row)) for row in rows]


@pytest.mark.parametrize(
    ("make", "filling"),
    [
        (lambda: zoo.text_classifier(5, 1, 3, 2), 0),
        (lambda: nn.EmbeddingBag(6, 1, padding_idx=-1), 5),
    ],
)
def test_the_amount_of_padding_changes_nothing(make, filling):
    by_hand, tight, loose = (float64(make(), (steps,)) for steps in (4, 4, 40))
    fit(by_hand, table(features=padded(WORDS, 4, filling)))
    for model in (tight, loose):
        fit(model, table(features=WORDS))
        assert_same_weights(model, by_hand)


def test_lengths_come_from_a_column_or_from_the_lists():
    by_hand, counted, measured = last_state(4), last_state(6), last_state(6)
    lengths = list(map(len, SERIES))
    fit(by_hand, table(x=padded(SERIES, 4, [9.0, 9.0]), n=lengths), features=["x", "n"])
    fit(counted, table(x=SERIES, n=lengths), features=["x", "n"])
    fit(measured, table(x=SERIES), features=["x", "x"])
    assert_same_weights(counted, by_hand)
    assert_same_weights(measured, by_hand)
    with pytest.raises(ValueError, match=r"column 'n'.* from 0 to 6, got 7"):
        fit(counted, table(x=SERIES, n=[1, 0, 1, 7, 1]), features=["x", "n"])


def test_a_label_for_each_step_is_padded_with_what_the_loss_ignores():
    def tagger(steps):
        def forward(words, embedding, gru, lengths):
            return gru(embedding(words), lengths=lengths(words))[0].transpose(1, 2)

        gru = nn.GRU(2, 3, batch_first=True, bidirectional=True)
        layers = {"embedding": nn.Embedding(5, 2), "gru": gru, "lengths": nn.Lengths()}
        return float64(network(nn, forward, **layers), (steps,))

    by_hand, by_fit = tagger(4), tagger(40)
    fit(by_hand, table(features=padded(WORDS, 4, 0), label=padded(WORDS, 4, -100)), "cross_entropy")
    fit(by_fit, table(features=WORDS, label=WORDS), "cross_entropy")
    assert_same_weights(by_fit, by_hand)


def test_lists_are_not_padded_for_a_network_that_would_read_it():
    with pytest.raises(ValueError, match="expected 4 values"):
        fit(float64(nn.EmbeddingBag(6, 1), (4,)), table(features=WORDS))


def test_a_list_is_never_cut():
    with pytest.raises(ValueError, match="at most 3, got one of 4"):
        fit(float64(zoo.text_classifier(5, 1), (3,)), table(features=WORDS))


@pytest.mark.parametrize(("column", "value", "last"), [("a", 30, 29), ("b", 9, 8), ("c", -1, 8)])
def test_an_id_outside_its_table_is_named_with_its_column(column, value, last):
    model = float64(two_tables(nn), (3,))
    data = table(**{"a": [29, 0], "b": [8, 0], "c": [8, 0]} | {column: [1, value]})
    with pytest.raises(ValueError, match=f"column '{column}'.* from 0 to {last}, got {value}"):
        fit(model, data, features=["a", "b", "c"])
    with pytest.warns(UserWarning, match="1 invalid"):
        assert fit(model, data, features=["a", "b", "c"], handle_invalid="skip").skipped == 1


def test_text_is_numbered_from_one_and_shared_tables_share_a_vocabulary():
    by_text, by_id = (float64(two_tables(nn), (3,)) for _ in range(2))
    fit(by_text, TRIPS, features=TRIP)
    fit(by_id, table(features=[[2, 4, 2], [1, 1, 2], [2, 2, 2], [3, 4, 3]]))
    assert_same_weights(by_text, by_id, tolerance=0)


def test_a_vocabulary_is_saved_kept_and_sends_unseen_values_to_row_zero(tmp_path):
    model = float64(two_tables(nn), (3,))
    fit(model, TRIPS, features=TRIP)
    model.save(tmp_path)
    model, later = sparkdl.load(tmp_path), table(driver=["aa"], start=["rye"], end=["bath"])
    fit(model, later, features=TRIP)
    loss = sparkdl.evaluate(model, later, "l1", features=TRIP)["loss"]
    assert loss == pytest.approx(abs(model.predict([0, 3, 1]).item()), rel=1e-12)
    with pytest.raises(ValueError, match="column 'ids': expected text"):
        sparkdl.evaluate(model, table(ids=[[1, 2, 3]]), "l1", features="ids")


def test_numbers_get_a_vocabulary_when_the_table_asks():
    asked = float64(two_tables(nn, categorical=True), (3,))
    fit(asked, table(a=[2**60 + 1, 2**60], b=[-5, 700], c=[700, 700]), features=["a", "b", "c"])
    plain = float64(two_tables(nn), (3,))
    fit(plain, table(features=[[2, 1, 2], [1, 2, 2]]))
    assert_same_weights(asked, plain, tolerance=0)


@pytest.mark.parametrize(
    ("bag", "message"),
    [
        (nn.EmbeddingBag(3, 1), "column 'driver': expected at most 2 distinct values"),
        (nn.EmbeddingBag(4, 1, padding_idx=-1), "at most 2 distinct values"),
        (nn.EmbeddingBag(9, 1, padding_idx=1), "padding_idx of 0 or -1"),
    ],
)
def test_a_vocabulary_must_fit_its_table(bag, message):
    with pytest.raises(ValueError, match=message):
        fit(float64(bag, (1,)), TRIPS, features="driver")


def test_text_and_ids_cannot_share_a_table():
    data = TRIPS.set_column(3, "end", pa.array([1, 2, 3, 4]))
    with pytest.raises(ValueError, match=r"column 'end': expected text.*'start'"):
        fit(float64(two_tables(nn), (3,)), data, features=TRIP)


def test_only_a_fit_makes_a_vocabulary():
    with pytest.raises(ValueError, match="no vocabulary"):
        sparkdl.evaluate(float64(two_tables(nn), (3,)), TRIPS, "mse", features=TRIP)


def test_spark_reads_lists_of_words_as_this_process_does(spark):
    data = table(features=[[f"w{word}" for word in row] for row in WORDS * 8])
    here, there = (float64(zoo.text_classifier(5, 1, 3, 2), (6,)) for _ in range(2))
    frame = spark.createDataFrame(data.to_pylist())
    fit(here, data)
    fit(there, frame, workers=2)
    assert_same_weights(here, there)
    assert here._state.description == there._state.description
    loss = sparkdl.evaluate(here, data, "mse")["loss"]
    assert sparkdl.evaluate(there, frame, "mse")["loss"] == pytest.approx(loss, rel=1e-10)
