from datetime import date
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from sparkdl.data import DataError, Field, arrays_to_batches, convert
from tests.data.tables import batch, dense, read, sparse, sparse_vectors, vectors

NUMBERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
NUMBERS += ["float16", "float32", "float64", "bool"]
GRID = np.arange(30.0).reshape(5, 2, 3)
FLAT = GRID.reshape(5, 6)
DOUBLE = pa.float64()


def tensors(array, **options):
    kind = pa.fixed_shape_tensor(DOUBLE, array.shape[1:], **options)
    storage = pa.FixedSizeListArray.from_arrays(pa.array(array.ravel()), array[0].size)
    return pa.ExtensionArray.from_storage(kind, storage)


ENCODINGS = {
    "list": pa.array(FLAT.tolist()),
    "large list": pa.array(FLAT.tolist(), pa.large_list(DOUBLE)),
    "fixed list": pa.array(FLAT.tolist(), pa.list_(DOUBLE, 6)),
    "nested": pa.array(GRID.tolist()),
    "nested fixed": pa.array(GRID.tolist(), pa.large_list(pa.list_(DOUBLE, 3))),
    "axes of 1": pa.array(GRID[:, None, :, None].tolist()),
    "tensor": tensors(GRID),
    "permuted tensor": tensors(GRID.transpose(0, 2, 1), permutation=[1, 0]),
    "list of tensors": pa.ListArray.from_arrays(range(0, 11, 2), tensors(GRID.reshape(10, 3))),
    "list of dictionary": pa.ListArray.from_arrays(
        range(0, 31, 6), pa.array(GRID.ravel()).dictionary_encode()
    ),
    "dictionary of lists": pa.DictionaryArray.from_arrays(
        [4, 3, 2, 1, 0], pa.array(FLAT[::-1].tolist())
    ),
    "dense vectors": vectors(*map(dense, FLAT)),
    "sparse vectors": sparse_vectors(FLAT),
}


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
@pytest.mark.parametrize("given", NUMBERS)
def test_every_number_type_reads_as_every_dtype(given, dtype):
    values = np.array([0, 1, 100]).astype(given)
    np.testing.assert_array_equal(read(batch(x=values), Field(("x",), (), dtype)), values)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_encodings_read_alike_whole_sliced_and_chunked(encoding):
    column, field = ENCODINGS[encoding], Field(("x",), (2, 3), "float32")
    np.testing.assert_array_equal(read(batch(x=column), field), GRID)
    np.testing.assert_array_equal(read(batch(x=column[2:4]), field), GRID[2:4])
    chunked = pa.table({"x": pa.chunked_array([column[3:], column[:0], column[:3]])})
    np.testing.assert_array_equal(read(chunked, field), GRID[[3, 4, 0, 1, 2]])


def test_a_tensor_has_the_axes_that_its_permutation_gives():
    stored = np.arange(48.0).reshape(2, 2, 3, 4)
    data = batch(x=tensors(stored, permutation=[2, 0, 1]))
    result = read(data, Field(("x",), (4, 2, 3), "float64"))
    np.testing.assert_array_equal(result, stored.transpose(0, 3, 1, 2))


def test_run_lengths_are_expanded():
    data = batch(x=pc.run_end_encode(pa.array([1, 1, 2, 2, 2]))[1:])
    assert read(data, Field(("x",), (), "int64")).tolist() == [1, 2, 2, 2]


def test_decimals_give_the_nearest_double():
    texts = ["0.1", "0", "-123456789.123456789", "0.000000003", "4.35"]
    data = batch(x=pa.array(map(Decimal, texts), pa.decimal128(38, 18)))
    assert read(data, Field(("x",), (), "float64")).tolist() == list(map(float, texts))


@pytest.mark.parametrize("kind", [pa.int64(), pa.uint64(), pa.decimal128(38, 4)])
def test_ids_never_pass_through_a_float(kind):
    data = batch(x=pa.array([2**62 + 1, None, 0], kind))
    assert read(data, Field(("x",), (), "int64"), skip_invalid=True).tolist() == [2**62 + 1, 0]


@pytest.mark.parametrize("width", [5, 200])
def test_dense_sparse_and_empty_vectors_mix(width):
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(40, width)) * (rng.random((40, width)) < rng.random((40, 1)) ** 3)
    matrix[::7] = 0
    rows = sparse_vectors(matrix).to_pylist()
    rows[::3] = map(dense, matrix[::3])
    result = read(batch(x=vectors(*rows)), Field(("x",), (width,), "float64"))
    np.testing.assert_array_equal(result, matrix)


def test_padding_does_not_fill_the_gaps_of_a_sparse_vector():
    data = batch(x=vectors(sparse(3, [1], [5.0])))
    assert read(data, Field(("x",), (3,), "float32", pad=-1)).tolist() == [[0, 5, 0]]


def test_columns_of_any_kind_and_name_are_joined_in_order():
    columns = {
        "a.b": pa.array([True, False]),
        "价格 (元)": pa.array([-3, 4], pa.int8()),
        "`v`": vectors(sparse(40, [39], [0.5]), dense([2.0] * 40)),
        "grid": pa.array([[[1, 2]], [[3, 4]]]),
        "": pa.array([200, 7], pa.uint8()),
    }
    data = pa.RecordBatch.from_pydict(dict(reversed(columns.items())))
    assert read(data, Field(tuple(columns), (45,), "float32")).tolist() == [
        [1, -3, *[0] * 39, 0.5, 1, 2, 200],
        [0, 4, *[2] * 40, 3, 4, 7],
    ]


@pytest.mark.parametrize("length", [4, 100])
@pytest.mark.parametrize("pad", [0, -1])
def test_short_lists_are_padded_and_their_lengths_kept(length, pad):
    rows = [[5, 6], [], [7] * length]
    data = batch(x=pa.array(rows, pa.list_(pa.uint8())))
    result = read(data, Field(("x",), (length,), "int64", limits=(8,), pad=pad))
    assert result.tolist() == [row + [pad] * (length - len(row)) for row in rows]
    assert read(data, Field(("x",), (), "int64", lengths=True)).tolist() == [2, 0, length]


def test_sequences_of_steps_are_padded_by_whole_steps():
    data = batch(x=[[[1.0, 2.0]], [], [[3.0, 4.0], [5.0, 6.0]]])
    result = read(data, Field(("x",), (2, 2), "float32", pad=0))
    assert result.tolist() == [[[1, 2], [0, 0]], [[0, 0], [0, 0]], [[3, 4], [5, 6]]]
    assert read(data, Field(("x",), (), "int64", lengths=True)).tolist() == [1, 0, 2]


@pytest.mark.parametrize(
    ("column", "words"),
    [
        (pa.array(["猫", "dog"]), ("dog", "猫")),
        (pa.array(["猫", "dog"], pa.large_string()).dictionary_encode(), ("dog", "猫")),
        (pa.array([10, -2]), ("-2", "10")),
        (pa.array([1.0, 1e10]), ("1.0E10", "1.0")),
        (pa.array([1.0, 0.1], pa.float32()), ("0.1", "1")),
        (pa.array([True, False]), ("False", "true")),
        (pa.array([Decimal("1.50"), Decimal("2.00")]), ("2.00", "1.50")),
        (pa.array([date(2020, 1, 2), date(1999, 12, 31)]), ("1999-12-31", "2020-01-02")),
    ],
)
def test_categories_are_matched_by_their_text(column, words):
    data = batch(x=column)
    assert read(data, Field(("x",), (), "int64", "label", vocabularies={0: words})).tolist() == [
        1,
        0,
    ]
    assert read(data, Field(("x",), (), "int64", vocabularies={0: words[:1]})).tolist() == [0, 1]


def test_vocabularies_serve_joined_columns_and_lists_of_tokens():
    data = batch(n=[300, 2], city=["Oslo", "Lima"], text=[["b", "?", "a"], []])
    joined = Field(("n", "city"), (2,), "int64", limits=(301, 2), vocabularies={1: ("Lima",)})
    assert read(data, joined).tolist() == [[300, 0], [2, 1]]
    tokens = Field(("text",), (4,), "int64", vocabularies={0: ("a", "b")}, pad=3)
    assert read(data, tokens).tolist() == [[2, 0, 1, 3], [3, 3, 3, 3]]


def test_the_ignored_label_may_lie_outside_the_classes():
    field = Field(("y",), (), "int64", "label", limits=(200,), ignore=-100)
    assert read(batch(y=[199.0, -100.0]), field).tolist() == [199, -100]


def test_a_batch_without_rows_gives_empty_tensors():
    data, field = batch(x=ENCODINGS["nested"][:0]), Field(("x",), (2, 3), "float32")
    (tensor,), valid = convert(data, [field], skip_invalid=False)
    assert (tensor.shape, valid.shape) == ((0, 2, 3), (0,))


@pytest.mark.parametrize(
    "array",
    [
        GRID,
        np.asfortranarray(GRID),
        GRID[::-1],
        GRID.astype(">f4"),
        GRID.astype(np.longdouble),
        GRID.astype(object),
        GRID > 7,
    ],
)
def test_numpy_arrays_read_right_in_any_layout(array):
    (data,) = arrays_to_batches({"x": array})
    np.testing.assert_array_equal(read(data, Field(("x",), (2, 3), "float64")), array)


def test_a_contiguous_array_is_not_copied():
    (data,) = arrays_to_batches({"x": GRID})
    assert np.shares_memory(data["x"].flatten().flatten().to_numpy(), GRID)


@pytest.mark.parametrize("dtype", ["U", "S", object])
def test_numpy_text_stays_text(dtype):
    (data,) = arrays_to_batches({"y": np.array(["cat", "ox"], dtype=dtype)})
    assert data["y"].to_pylist() == ["cat", "ox"]


def test_masked_values_are_null():
    (data,) = arrays_to_batches({"x": np.ma.masked_equal([[1, 2], [3, 4]], 3)})
    assert data["x"].to_pylist() == [[1, 2], [None, 4]]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"x": GRID, "y": np.zeros(4)}, "5 in 'x', 4 in 'y'"),
        ({"x": np.array(1.0)}, r"'x'.*shape \(\)"),
        ({"x": np.zeros((3, 0))}, r"'x'.*shape \(3, 0\)"),
        ({"x": np.zeros(3, complex)}, "'x'.*complex128"),
        ({"x": np.array([1, "a"], object)}, "'x'.*one type"),
    ],
)
def test_unusable_arrays_are_refused(columns, message):
    with pytest.raises(DataError, match=message):
        list(arrays_to_batches(columns))
