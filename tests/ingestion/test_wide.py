"""Many scalar columns cross the shuffle in arrays, and nothing else changes."""

import pytest

from sparkdl.spark import packing, split
from tests.ingestion.fits import assert_same_weights, linear, train

TYPES = ["float", "int", "boolean", "decimal(9, 2)"] * 32 + ["double"]
NAMES = [f"x.{i}" for i in range(len(TYPES))]


def wide(spark, rows, last="1"):
    """The types alternate, and each row occurs twice."""
    values = [f"(id div 2 * {i + 1} % 7) / 4" for i in range(len(TYPES) - 2)] + [last, "id div 2"]
    columns = map("cast({} AS {}) AS `{}`".format, values, TYPES, NAMES)
    return spark.range(rows).selectExpr("id", *columns, "id div 2 % 3 AS label")


def test_packed_columns_train_to_the_same_bits(spark, monkeypatch):
    def fitted():
        model = linear(len(NAMES))
        history = train(
            model, wide(spark, 40), features=NAMES, batch_size=8, validation=wide(spark, 6)
        )
        return model, history.epochs[-1].val_loss

    assert len(split.Part.of(wide(spark, 1), 0, NAMES).packs) == 4
    packed, loss = fitted()
    monkeypatch.setattr(packing, "_FEWEST", 1000)
    apart, expected = fitted()
    assert loss == expected
    assert_same_weights(packed, apart, rtol=0)


def test_a_gap_in_a_packed_column_is_named(spark):
    with pytest.raises(ValueError, match=r"(?s)column 'x\.127'.*null.*id=5"):
        train(linear(len(NAMES)), wide(spark, 8, "if(id = 5, NULL, 1)"), features=NAMES)
