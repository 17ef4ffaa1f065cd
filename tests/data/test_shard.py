import os
import tracemalloc

import numpy as np
import pytest

from sparkdl.data import DataError, Field, arrays_to_batches
from sparkdl.data.shuffle import Shuffle
from tests.data.tables import batch, build, fill, sparse_vectors

ROWS = 300
RNG = np.random.default_rng(0)
MATRIX = RNG.normal(size=(ROWS, 80)) * (RNG.random((ROWS, 80)) < RNG.random((ROWS, 1)) ** 4)
DATA = batch(n=np.arange(ROWS), v=sparse_vectors(MATRIX), x=MATRIX.tolist())
FIELDS = [
    Field(("n",), (), "int64", "label"),
    Field(("v",), (80,), "float64"),
    Field(("n", "x", "v"), (161,), "float32"),
]


def cut(data, rows):
    return [data[start : start + rows] for start in range(0, data.num_rows, rows)]


def bytes_held(batches, fields, **options):
    batches = list(batches)
    ours = [tracemalloc.Filter(True, "*/sparkdl/data/*")]
    tracemalloc.start()
    try:
        with build(batches, fields, **options):
            traces = tracemalloc.take_snapshot().filter_traces(ours).traces
            return sum(trace.size for trace in traces)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("memory", [None, 0, 50_000])
def test_an_epoch_has_each_row_once_in_the_same_order_wherever_it_is_kept(memory, tmp_path):
    with build([DATA], FIELDS) as shard:
        expected = fill(shard, FIELDS, order=(7, 1, 0))[0]
    with build(cut(DATA, 41), FIELDS, memory=memory, spill_dirs=[str(tmp_path)]) as shard:
        assert sorted(expected) == list(range(ROWS)) != expected.tolist()
        for start in (290, 0, 150, 149, 7):
            for stop in (start, start + 1, min(start + 64, ROWS)):
                rows, vectors, joined = fill(shard, FIELDS, start, stop, (7, 1, 0))
                np.testing.assert_array_equal(rows, expected[start:stop])
                np.testing.assert_array_equal(vectors, MATRIX[rows])
                whole = np.column_stack([rows, MATRIX[rows], MATRIX[rows]])
                np.testing.assert_array_equal(joined, whole.astype(np.float32))
                fill(shard, FIELDS, 0, 1, (7, 2, 0))
        assert not list(tmp_path.iterdir())


def test_seed_epoch_and_rank_each_change_the_order():
    orders = [(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1), (2**32, 0, 0), (2**63 - 1, 0, 0)]
    assert len({Shuffle(50, order).rows(0, 50).tobytes() for order in orders}) == len(orders)


@pytest.mark.parametrize("rows", [1, 7, 8, 9, 23, 64, 100, 1001])
def test_windows_make_one_permutation_that_can_be_entered_anywhere(rows):
    whole = Shuffle(rows, (1,), window=8).rows(0, rows)
    assert sorted(whole) == list(range(rows))
    shuffle = Shuffle(rows, (1,), window=8)
    for start in np.random.default_rng(0).permutation(rows)[:100]:
        stop = min(start + 11, rows)
        np.testing.assert_array_equal(shuffle.rows(start, stop), whole[start:stop])


def test_rows_sorted_by_label_are_mixed_in_every_window():
    labels = Shuffle(10_000, (0,), window=1000).rows(0, 10_000) // 1000
    assert min(len(set(step)) for step in labels.reshape(-1, 100).tolist()) == 10


def test_the_digest_follows_the_content_and_not_the_batches():
    def digest(batches, memory=None):
        with build(batches, FIELDS, memory=memory) as shard:
            return shard.digest

    assert digest([DATA]) == digest(cut(DATA, 7)) == digest(cut(DATA, 100), memory=0)
    changed = MATRIX.copy()
    changed[5, 5] += 1
    others = [
        [DATA[1:]],
        [DATA[1:], DATA[:1]],
        [batch(n=DATA["n"], v=sparse_vectors(changed), x=DATA["x"])],
        [],
    ]
    assert len({digest(batches) for batches in [[DATA], *others]}) == 5


@pytest.mark.parametrize(("given", "stored"), [("uint8", 1), ("float16", 2), ("float64", 4)])
def test_a_column_is_stored_once_in_its_narrowest_type(given, stored):
    batches = arrays_to_batches({"x": np.ones((1000, 784), dtype=given)})
    fields = [Field(("x",), (1, 28, 28), "float32"), Field(("x",), (784,), "float32", "label")]
    assert stored <= bytes_held(batches, fields) / 784_000 < 1.3 * stored


def test_sparse_rows_stay_sparse():
    data = batch(v=sparse_vectors(np.eye(200, 10_000)))
    assert bytes_held([data], [Field(("v",), (10_000,), "float32")]) < 50_000


def test_what_is_over_the_budget_leaves_memory():
    batches = list(arrays_to_batches({"x": np.ones((100, 250), dtype=np.float32)})) * 20
    fields = [Field(("x",), (250,), "float32")]
    assert bytes_held(batches, fields, memory=500_000) < 500_000 < bytes_held(batches, fields)


def test_files_are_closed_with_the_shard_and_after_an_error():
    before = os.listdir("/dev/fd")
    with build([DATA], FIELDS, memory=0) as shard:
        assert len(os.listdir("/dev/fd")) > len(before)
    with pytest.raises(DataError):
        build([DATA, batch(n=[1])], FIELDS, memory=0)
    assert os.listdir("/dev/fd") == before
    with pytest.raises(ValueError, match="closed"):
        fill(shard, FIELDS)


def test_spilling_passes_over_a_missing_folder_and_names_the_last_resort(tmp_path):
    missing = str(tmp_path / "missing")
    with build([DATA], FIELDS, memory=0, spill_dirs=[missing, str(tmp_path)]) as shard:
        assert fill(shard, FIELDS)[0].tolist() == list(range(ROWS))
    with pytest.raises(OSError, match=r"outgrew shard_memory .*missing"):
        build([DATA], FIELDS, memory=0, spill_dirs=[missing])


@pytest.mark.parametrize("batches", [[], [DATA[:0]]])
def test_a_shard_may_be_empty(batches):
    with build(batches, FIELDS) as shard:
        assert (shard.rows, shard.skipped, shard.first_skip) == (0, 0, None)
        assert fill(shard, FIELDS, order=(0, 0, 0))[1].shape == (0, 80)
        with pytest.raises(ValueError, match=r"within \[0, 0\), got \[0, 1\)"):
            fill(shard, FIELDS, 0, 1)
