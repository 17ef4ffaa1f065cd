import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from sparkdl.data import DataError, survey
from sparkdl.data.times import time_parts, written_day_first
from tests.tables.rows import customers, encoded, measured

RANDOM = np.random.default_rng(0)


def encoding_of(**columns):
    return measured(pa.table(columns)).encoding


def test_ids_indexes_and_constants_are_left_out_and_logged():
    frame = customers().assign(
        ticket=RANDOM.permutation(300) + 1000,
        userId=RANDOM.integers(2**40, size=300) * 1.0,
        nothing=None,
        photo=b"x",
        store_id=RANDOM.integers(5, size=300),
        price=RANDOM.integers(10**6, size=300),
        flag=np.where(np.arange(300) % 2, 1.0, np.nan),
    )
    table = pa.Table.from_pandas(frame.set_index(RANDOM.random(300)))
    found = measured(table, ["churned"], log=(lines := []).append)
    left_out = {"customer_id", "country", "ticket", "userId", "nothing", "photo"}
    assert found.left_out.keys() == left_out | {"__index_level_0__"}
    assert "column 'country' is left out: it is the same in every row" in lines
    assert [each.name for each in found.encoding.categories] == ["plan", "store_id"]
    assert {x.name for x in found.encoding.numbers} == {
        "flag",
        "income",
        "joined",
        "price",
        "spend",
    }


def test_the_order_and_the_cuts_of_rows_and_columns_make_no_difference(monkeypatch):
    monkeypatch.setattr(survey, "_MOST_SAMPLED", 40)
    frame = customers().assign(items=[[1.0 * j for j in range(i % 7)] for i in range(300)])
    table = pa.Table.from_pandas(pd.concat([frame, frame[:100]]), preserve_index=False)
    mixed = table.take(RANDOM.permutation(400)).select(table.column_names[::-1])
    mixed = pa.Table.from_batches(mixed.to_batches(max_chunksize=7))
    assert measured(mixed, ["churned"]).encoding == measured(table, ["churned"]).encoding


def test_a_value_that_the_sample_misses_keeps_its_column(monkeypatch):
    monkeypatch.setattr(survey, "_MOST_SAMPLED", 10)
    encoding = encoding_of(noise=RANDOM.random(5000), alarm=np.arange(5000) == 77)
    assert encoding.scales[0].knots == (0, 1)


@pytest.mark.parametrize(
    "values",
    [
        1.7e18 + RANDOM.integers(10**9, size=99) * 1024,
        RANDOM.normal(size=99) * 1e-200,
        np.append(RANDOM.uniform(-1, 1, size=97) * 1.7e308, [np.inf, -np.inf]),
        np.exp(RANDOM.normal(size=99) * 40),
    ],
)
def test_numbers_of_any_size_and_skew_stay_apart_and_in_order(values):
    rows = encoded(encoding_of(x=values), x=np.sort(values))
    assert np.abs(rows).max() <= 3
    assert (np.diff(rows, axis=0) >= 0).all()
    assert np.abs(rows[:, 1] - np.linspace(0, 1, 99)).max() < 0.05


def test_a_column_may_come_in_another_type():
    encoding = encoding_of(x=[1, 5, 9] * 2, code=["7", "12A", "true"] * 2)
    expected = encoded(encoding, x=[5, None], code=["7", None])
    for x, code in [
        ([" 5.0", "NA"], [7, None]),
        ([Decimal(5), None], [7.0, np.nan]),
        (np.array([5, np.nan], np.float16), pa.array(["7", "NA"]).dictionary_encode()),
        (pa.array(["5", "five"], pa.string_view()), pa.array(["7", ""], pa.string_view())),
    ]:
        np.testing.assert_array_equal(encoded(encoding, code=code, x=x), expected)
    gaps = encoded(encoding, x=pa.nulls(1), code=pa.nulls(1))
    np.testing.assert_array_equal(gaps, expected[1:])
    with pytest.raises(DataError, match="'x': expected numbers, as in training, got type list"):
        encoded(encoding, x=[[5]], code=["7"])


def test_gaps_and_words_have_rows_and_rare_words_share_that_of_unseen_ones():
    encoding = encoding_of(a=["x", "x", "NA", "NA", "once", None], b=["p", "q"] * 3)
    rows = encoded(encoding, a=["NA", "x", None, "once", "new"], b=["p", "q", None, "NA", "new"])
    assert rows.T.tolist() == [[3, 4, 2, 0, 0], [6, 7, 1, 1, 1]]


def test_a_column_with_too_many_words_to_count_keeps_its_common_ones(monkeypatch):
    monkeypatch.setattr("sparkdl.tabular.measuring.MOST_WORDS", 20)
    words = ["common"] * 50 + ["usual"] * 50 + [f"w{i}" for i in range(100)]
    assert encoding_of(x=words).categories[0].words == ("common", "usual")


def test_text_that_spells_numbers_or_dates_is_read_as_such():
    encoding = encoding_of(
        amount=["1.5", "NA", "2e3", "-4"] * 2,
        code=["007", "12", "13", "14"] * 2,
        count=["1", "2", "3", "4"] * 2,
        day=["31/01/2024", "1/2/2024", "", "3/4/2024"] * 2,
    )
    kinds = {each.name: (each.kind, each.day_first) for each in encoding.numbers}
    assert kinds == {"amount": ("number", False), "count": ("number", False), "day": ("time", True)}
    assert encoding.text_columns == ["code", "count"]


@pytest.mark.parametrize(
    "values",
    [
        pa.array([datetime.datetime(2024, 5, 31, 15, 30), None], pa.timestamp("ns")),
        pa.array([datetime.datetime(2024, 5, 31, 13, 30), None], pa.timestamp("s", "UTC")),
        pa.array(["2024-05-31T15:30:00+02:00", "NA"]),
        pa.array(["31.05.2024 15:30", None]),
        pa.array(["31-May-2024 15:30", "31 Mayday"]),
        pa.array(["May 31, 2024, 3:30 pm", None]),
        pa.array(["5/31/24 3:30 PM", "soon"]),
    ],
)
def test_a_times_parts_follow_the_local_clock(values):
    day_first = written_day_first([str(values[0])])
    found = time_parts(values, "Europe/Berlin", bool(day_first))
    assert found[:, 0].tolist() == [1_717_169_400, 4, 30, 4, 15.5]
    assert np.isnan(found[:, 1]).all()


def test_a_few_marks_for_gaps_do_not_cost_a_column_of_numbers_or_dates():
    days = [f"{day}/{month}/2024" for day in (1, 2, 13) for month in range(1, 13)]
    amounts = [f"{i}.5" for i in range(36)]
    encoding = encoding_of(day=[*days, "0000-00-00", "TBD"], amount=[*amounts, " ", "unknown"])
    kinds = {each.name: (each.kind, each.day_first, each.gaps) for each in encoding.numbers}
    assert kinds == {"amount": ("number", False, True), "day": ("time", True, True)}
    assert written_day_first([*days, *"abcdefghij"]) is None


def test_a_categorical_label_names_classes_however_many_numbers_it_has():
    frame = pd.DataFrame({"x": RANDOM.random(90), "y": np.arange(90) % 30})
    assert measured(frame, ["y"]).target.task == "regression"
    assert len(measured(frame.astype({"y": "category"}), ["y"]).target.classes[0]) == 30


def test_text_for_a_gap_is_no_label_unless_it_is_declared_one():
    frame = pd.DataFrame({"x": RANDOM.random(8), "y": ["a", "b", "NA", ""] * 2})
    found = measured(frame, ["y"])
    assert (found.target.classes, found.unlabelled) == ((("a", "b"),), 4)
    for rows, options in (frame[:3].astype({"y": "category"}), {}), (frame, {"missing": []}):
        with pytest.warns(UserWarning, match="'y' has the text 'NA', which is learnt as a class"):
            assert measured(rows, ["y"], **options).target.classes == (("NA", "a", "b"),)


@pytest.mark.parametrize(
    ("labels", "task"),
    [
        ([f"{i % 30}" for i in range(90)], "classes"),
        ([f"{i % 3}.5" for i in range(90)], "classes"),
        ([f"{i}" for i in range(90)], "regression"),
        ([f"{i % 30}%" for i in range(90)], "regression"),
    ],
)
def test_a_label_of_text_is_a_quantity_if_it_has_many_numbers_that_are_no_codes(labels, task):
    assert measured(pa.table({"x": RANDOM.random(90), "y": labels}), ["y"]).target.task == task


def test_a_columns_own_texts_tell_its_decimal_mark():
    assert encoding_of(x=["1.200", "2,5", "3"] * 2).scales[0].knots == (2.5, 3, 1200)
    assert encoding_of(x=["1.200", "2.5", "3"] * 2).scales[0].knots == (1.2, 2.5, 3)
    with pytest.warns(UserWarning, match="'x': the comma in '1,200' is taken to group thousands"):
        assert encoding_of(x=["1,200", "25", "3"] * 2).scales[0].knots == (3, 25, 1200)


def test_a_small_sample_of_many_rows_does_not_make_an_id_of_a_quantity(monkeypatch):
    monkeypatch.setattr(survey, "_MOST_SAMPLED", 50)
    cents = np.random.default_rng(0).integers(50_000, size=100_000)
    assert encoding_of(cents=cents, row=np.arange(100_000)).names == ("cents",)


def test_versions_and_sizes_are_no_dates():
    assert [written_day_first([x]) for x in ("1.2.24", "10-20-30", "13/13/2024")] == [None] * 3


def test_structs_vectors_and_lists_are_read_by_their_parts():
    def vector(i):
        sparse = {"type": 0, "size": 3, "indices": [1], "values": [i * 1.0]}
        return (
            sparse if i % 2 else {"type": 1, "size": None, "indices": None, "values": [i, i, 0.0]}
        )

    columns = {
        "home": [{"city": "ab"[i % 2], "plot": {"area": i / 2}} if i else None for i in range(8)],
        "vector": [vector(i) for i in range(8)],
        "visits": [[i, 2 * i][: i % 3] for i in range(8)],
    }
    encoding = encoding_of(**columns)
    places = {each.name: [x.place for x in each.scales] for each in encoding.numbers}
    assert places == {"home.plot.area": [0], "vector": [0, 1], "visits": [0, 1]}
    gaps = np.isnan(encoded(encoding, **columns)[:3, :5])
    assert gaps.astype(int).tolist() == [[1, 0, 0, 1, 1], [0, 0, 0, 0, 1], [0, 0, 0, 0, 0]]
    with pytest.raises(DataError, match="'vector': expected 3 values, as in training, got 2"):
        encoded(encoding, **columns | {"vector": [[1.0, 2.0]] * 8})
    with pytest.raises(DataError, match=r"'home\.plot\.area' is missing"):
        encoded(encoding, **columns | {"home": [{"city": "a"}] * 8})


def test_a_list_of_text_marks_the_words_that_recur():
    encoding = encoding_of(genres=[["war", "drama"], ["drama", None], ["war", "noir", "drama"], []])
    assert encoding.numbers[0].tags == ("drama", "war")
    ranks = encoded(encoding, genres=[["new", "war"], None, ["drama"]])[:, 2:]
    assert ranks.tolist() == [[0, 1], [0.5, 0.5], [1, 0]]
    assert encoded(encoding, genres=[[]])[:, 2:].tolist() == [[0, 0]]


def test_a_vector_past_the_limit_is_refused_before_it_is_written_out():
    wide = {"type": 0, "size": 2**30, "indices": [1], "values": [1.0]}
    with pytest.raises(DataError, match="'x': expected at most 32,768 values in a row"):
        encoding_of(x=[wide] * 100)


def test_rows_without_a_label_or_a_weight_do_not_count():
    table = pa.table(
        {"x": [*"aabbccdd"], "w": [1, 1, 2, 2, 0, 0, 1, 1], "y": [0, 1] * 3 + [np.nan, None]}
    )
    found = measured(table, ["y"], weight="w")
    assert (found.rows, found.unlabelled) == (4, 2)
    assert found.encoding.categories[0].words == ("a", "b")
    with pytest.raises(DataError, match="'w': expected a weight of at least 0, got -1"):
        measured(table.set_column(1, "w", [[-1] * 8]), ["y"], weight="w")
