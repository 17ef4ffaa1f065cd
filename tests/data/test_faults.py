import re
from datetime import datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from sparkdl.data import Augment, DataError, Field, check_schema, convert, row_shape
from tests.data.tables import VECTOR, batch, build, dense, read, sparse, vectors

NAN, INF = float("nan"), float("inf")
SCALAR = Field(("x",), (), "float32")
PAIR = Field(("x",), (2,), "float32")
SQUARE = Field(("x",), (2, 2), "float32")
WIDE = Field(("x",), (50,), "float32")
ID = Field(("x",), (), "int64")
CLASS = Field(("x",), (), "int64", "label", limits=(3,))
NAMED = Field(("x",), (), "int64", "label", vocabularies={0: ("cat", "dog")})
SEQUENCE = Field(("x",), (2,), "int64", limits=(9,), pad=0)
ROWS, ONE = [[1, 2], [3, 4]], sparse(50, [3], [1.0])

# The field, the column's type, a good value, a bad one, and what the message says of it.
FAULTS = [
    (SCALAR, None, 1, None, "expected a value, got null"),
    (SCALAR, None, True, None, "got null"),
    (SCALAR, None, Decimal(1), None, "got null"),
    (SCALAR, None, 1.0, NAN, "expected a finite number, got nan"),
    (SCALAR, None, 1.0, -INF, "expected a finite number, got -inf"),
    (SCALAR, None, 1.0, 1e39, "fits in float32, got 1e+39"),
    (PAIR, None, [1, 2], None, "got null"),
    (PAIR, pa.list_(pa.int8(), 2), [1, 2], None, "got null"),
    (PAIR, None, [1, 2], [1, None], "got null at element 1"),
    (PAIR, None, [1, 2], [1, NAN], "got nan at element 1"),
    (PAIR, None, [1, 2], [], "expected 2 values in a row, got 0"),
    (Field(("x",), (7,), "float32"), None, [0] * 7, [0] * 11, "7 values in a row, got 11"),
    (SQUARE, None, ROWS, [[1], [2, 3, 4]], "ragged ones of 1 and 3"),
    (SQUARE, None, ROWS, [[1, 2], None], "expected a list, got null"),
    (SQUARE, None, ROWS, [[1, 2]] * 3, "expected shape (2, 2), got (3, 2)"),
    (
        Field(("x",), (3, 2, 2), "float32"),
        None,
        [ROWS] * 3,
        [[[0] * 3] * 2] * 2,
        "expected shape (3, 2, 2), got (2, 2, 3); move the last axis to the front",
    ),
    (WIDE, VECTOR, ONE, None, "got null"),
    (WIDE, VECTOR, ONE, dense([1.0]), "expected 50 values in a row, got 1"),
    (WIDE, VECTOR, ONE, dense(None), "got null"),
    (WIDE, VECTOR, ONE, sparse(2**31 - 1, [], []), "got 2147483647"),
    (WIDE, VECTOR, ONE, sparse(None, [], []), "size, got null"),
    (WIDE, VECTOR, ONE, sparse(50, [50], [1.0]), "from 0 to 49, got 50"),
    (WIDE, VECTOR, ONE, sparse(50, [-1], [1.0]), "from 0 to 49, got -1"),
    (WIDE, VECTOR, ONE, sparse(50, [4, 4], [1.0, 2.0]), "got 4 after 4"),
    (WIDE, VECTOR, ONE, sparse(50, [1, 2], [1.0]), "2 indices and 1 values"),
    (WIDE, VECTOR, ONE, sparse(50, None, [1.0]), "0 indices and 1 values"),
    (WIDE, VECTOR, ONE, sparse(50, [30], [INF]), "got inf at element 30"),
    (WIDE, VECTOR, ONE, {"type": 2, "values": []}, "got type 2"),
    (ID, None, 1.0, 1.5, "whole number that fits in 64 bits, got 1.5"),
    (ID, None, 1.0, 2.0**63, "fits in 64 bits"),
    (ID, pa.uint64(), 1, 2**63, "fits in 64 bits, got 9223372036854775808"),
    (ID, None, Decimal(1), Decimal("1.5"), "got 1.5"),
    (ID, None, Decimal(1), Decimal(2**64), "got 18446744073709551616"),
    (CLASS, None, 0, -1, "expected a class from 0 to 2, got -1"),
    (CLASS, None, 0.0, 1.5, "expected a class from 0 to 2, got 1.5"),
    (CLASS, None, 0.0, NAN, "got nan"),
    (CLASS, None, 0, 256, "got 256"),
    (CLASS, None, 0, 3, "expected a class from 0 to 2, got 3\n"),
    (CLASS, None, 1, 3, "from 0 to 2, got 3; the labels seem to be counted from 1"),
    (NAMED, None, "cat", "Dog ", "classes 'cat', 'dog', got 'Dog '; did you mean 'dog'?"),
    (NAMED, None, "cat", None, "got null"),
    (SEQUENCE, None, [1], [1, 9], "expected an id from 0 to 8, got 9 at element 1"),
    (SEQUENCE, None, [1], [1, 2, 3], "a list of at most 2, got one of 3"),
    (Field(("x",), (2,), "int64", limits=(9, 2)), None, [8, 1], [1, 2], "0 to 1, got 2"),
    (Field(("x",), (), "int64", lengths=True), None, [1], None, "got null"),
    (Field(("x",), (), "float32", "weight"), None, 0.0, -0.5, "weight of at least 0, got -0.5"),
]


@pytest.mark.parametrize(("field", "kind", "good", "bad", "problem"), FAULTS)
def test_an_invalid_row_is_named_or_skipped(field, kind, good, bad, problem):
    data = batch(x=pa.array([good, good, bad, good], kind), name=["a", "b", "c", "d"])
    with pytest.raises(DataError, match=f"^column 'x': .*{re.escape(problem)}") as error:
        build([data[:1], data[1:]], [field])
    error.match(r"in row 2 \(counted from 0\): .*name='c'")

    with build([data, data], [field], skip_invalid=True) as shard:
        assert (shard.rows, shard.skipped, shard.first_skip) == (6, 2, str(error.value))
    assert convert(data, [field], skip_invalid=True)[1].tolist() == [True, True, False, True]
    clean = batch(x=pa.array([good] * 3, kind))
    np.testing.assert_array_equal(read(data, field, skip_invalid=True), read(clean, field))


def test_the_earliest_row_is_told_and_a_skipped_row_leaves_every_field():
    data = batch(x=[1.0, 2.0, NAN, 4.0], y=[0, 5, 1, 2])
    fields = [SCALAR, Field(("y",), (), "int64", "label", limits=(3,))]
    with pytest.raises(DataError, match=r"'y'.*got 5\n  in the row with x=2.0, y=5$"):
        convert(data, fields, skip_invalid=False)
    tensors, _ = convert(data, fields, skip_invalid=True)
    assert [tensor.tolist() for tensor in tensors] == [[1, 4], [0, 2]]


def test_a_message_stays_short_whatever_the_row_holds():
    data = batch(
        x=pa.array([None]),
        text=["line\n" * 10_000],
        grid=[[[0.5] * 500] * 500],
        blob=[bytes(10_000)],
        when=[datetime(2020, 1, 2)],
        far=pa.array([2**31 - 1], pa.date32()),
        tags=pa.array([[("k", 1)] * 10_000], pa.map_(pa.string(), pa.int8())),
        kind=pa.array(["a"]).dictionary_encode(),
    )
    with pytest.raises(DataError, match=r"blob=<10,000 bytes>, when=2020-01-02.*'a'") as error:
        convert(data, [SCALAR], skip_invalid=False)
    assert len(str(error.value)) < 700
    assert str(error.value).count("\n") == 1


def test_joined_lists_must_add_up_and_keep_their_widths():
    field = Field(("a", "b"), (3,), "float32")
    data = batch(a=[[1, 2], [1], [4], [1]], b=[[3], [2, 3], [5, 6], [2, 3, 4]])
    assert read(data, field, skip_invalid=True).tolist() == [[1, 2, 3], [4, 5, 6]]
    with pytest.raises(DataError, match="'a': expected 1 values as in the other rows, got 2"):
        read(data, field)
    with pytest.raises(DataError, match=r"'a', 'b': expected 3 values in a row, got 4 \(1 \+ 3\)"):
        read(data[3:], field)


def test_a_column_may_not_change_its_type():
    with pytest.raises(DataError, match="'x': expected type uint8 throughout, got double"):
        build([batch(x=np.ones(1, np.uint8)), batch(x=[0.5])], [SCALAR])


@pytest.mark.parametrize(
    ("columns", "field", "message"),
    [
        ([("X ", pa.int8())], SCALAR, "'x' is missing: the data has 'X '; did you mean 'X '"),
        ([("x", pa.int8())] * 2, SCALAR, "2 of that name"),
        ([("x", pa.string())], SCALAR, "numbers as features, got type string; .*StringIndexer"),
        ([("x", pa.list_(pa.string()))], PAIR, "got type list<item: string>"),
        ([("x", pa.date32())], CLASS, "numbers as labels, got type date32"),
        ([("x", pa.map_(pa.int8(), pa.int8()))], PAIR, "got type map"),
        ([("x", pa.list_(pa.int8(), 11))], PAIR, "expected 2 values in a row, got 11"),
        ([("x", pa.int8())], PAIR, "expected 2 values in a row, got 1"),
        ([("x", pa.fixed_shape_tensor(pa.int8(), [2, 25]))], WIDE, r"\(50,\), got \(2, 25\)"),
        ([("x", pa.int8())], Field(("x",) * 11, (7,), "float32"), "3 more: expected 7 .* got 11"),
        ([("x", pa.binary())], WIDE, r"images need a shape \(C, H, W\)"),
        ([("x", pa.binary())], Field(("x", "x"), (2, 2), "float32"), "cannot be joined"),
        ([("x", VECTOR)], NAMED, "as categories"),
        ([("x", pa.int8())], Field(("x",), (), "int64", lengths=True), "expected lists"),
    ],
)
def test_a_schema_that_cannot_work_is_refused(columns, field, message):
    with pytest.raises(DataError, match=message):
        check_schema(pa.schema(columns), [field])


def test_row_shape_is_that_of_the_valid_rows():
    data = batch(
        n=[1, 2, 3, 4],
        grid=[None, [[1]], [[1, 2, 3]] * 2, [[4, 5, 6]] * 2],
        v=vectors(None, sparse(9, [], []), dense([0.0] * 9), None),
    )
    assert row_shape(data, ["n"]) == (1,)
    assert row_shape(data, ["grid"]) == (2, 3)
    assert row_shape(data, ["v"]) == (9,)
    assert row_shape(data, ["n", "grid", "v"]) == (16,)
    with pytest.raises(DataError, match="'v': expected a value, got null"):
        row_shape(data[:1], ["v"])
    with pytest.raises(DataError, match="no rows"):
        row_shape(data[:0], ["v"])


def test_fields_and_augmentations_check_their_arguments():
    with pytest.raises(ValueError, match="1 to 67,108,864 values"):
        Field(("x",), (2**13, 2**13 + 1), "float32")
    with pytest.raises(ValueError, match=r"augment: .*got \(784,\)"):
        Field(("x",), (784,), "float32", augment=Augment(flip=True))
    with pytest.raises(ValueError, match=r"pad: .*at least 0, got -1"):
        Augment(pad=-1)
