"""Scoring a DataFrame with a model, from Python or from SQL."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import types as T

from sparkdl import _checks
from sparkdl.data import Field, check_schema
from sparkdl.graph import Shape
from sparkdl.model import Model, state_of
from sparkdl.model.state import State
from sparkdl.spark.batches import bound, row_bytes
from sparkdl.spark.delivery import deliver
from sparkdl.spark.frames import check_frame
from sparkdl.spark.heads import Head
from sparkdl.spark.naming import key_columns, picked
from sparkdl.spark.schemas import arrow_schema
from sparkdl.spark.scorer import Scorer
from sparkdl.spark.udf import vectorized
from sparkdl.tabular.predictions import named_output, named_outputs
from sparkdl.training.inputs.categories import check_categories
from sparkdl.training.inputs.fields import grouped, input_fields

Features = str | Sequence[str | Sequence[str]]


def score(
    model: Model,
    data: DataFrame,
    features: Features = "features",
    handle_invalid: str = "error",
    *,
    output: str = "prediction",
) -> DataFrame:
    """`data` with one more column: the network's output for each row, as arrays of its shape.

    A model with `class_names` gives the best class's name instead, and a network with several
    outputs a struct of `output_0`, `output_1`... With `handle_invalid="skip"`, an invalid row stays
    and its prediction is null. The weights are those that `model` has now.
    """
    state = state_of(model)
    added = {_checks.instance("output", output, str, "a column's name"): lambda result: result}
    return scored(state, data, features, handle_invalid, *_outputs(state), added)


def register_function(
    spark: SparkSession,
    name: str,
    model: Model,
    features: Features | None = None,
    handle_invalid: str = "error",
) -> Any:
    """Makes `name(...)` in this session's SQL give what `score` gives. Returns the UDF.

    It takes one argument for each of the model's inputs. To join columns into an input, list them
    in `features` as for `fit`: it then takes those, in that order.
    """
    state = state_of(model)
    if not _checks.instance("name", name, str, "a function's name").isidentifier():
        _checks.refuse("name", "letters, digits and underscores", name)
    if features is None:
        features = [f"argument {i + 1}" for i in range(len(state.graph.inputs))]
    fields, (head, results) = _fields(state, features), _outputs(state)
    scorer = _scorer(spark, state, fields, _read_by(fields), handle_invalid, head)
    bound(spark, row_bytes(None, fields))
    return spark.udf.register(name, vectorized(spark, scorer, results))


def scored(
    state: State,
    data: DataFrame,
    features: Features,
    handle_invalid: str,
    head: Head,
    results: T.StructType,
    added: Mapping[str, Callable[[Column], Column]],
) -> DataFrame:
    """`data` and the `added` columns, each of which is made from the result of `head`."""
    check_frame("data", data, streaming=True)
    fields = _fields(state, features)
    schema = arrow_schema(data)
    check_categories(state.description, [field.columns for field in fields], schema)
    check_schema(schema, fields)
    for name in added:
        if name.casefold() in map(str.casefold, data.columns):
            raise ValueError(f"the data has a column {name!r} already: drop it, or rename one")
    read = _read_by(fields)
    keys = key_columns(data, read) if handle_invalid == "error" else []
    frame, arguments = picked(data, keys, read)
    scorer = _scorer(data.sparkSession, state, fields, [*keys, *read], handle_invalid, head)
    bound(data.sparkSession, row_bytes(schema, fields))
    result = vectorized(data.sparkSession, scorer, results)(*arguments)
    extended = frame.select("*", *(make(result).alias(name) for name, make in added.items()))
    return extended if frame is data else extended.toDF(*data.columns, *added)


def arrays_of(kind: T.DataType, shape: Shape) -> T.DataType:
    return T.ArrayType(arrays_of(kind, shape[1:])) if shape else kind


def _fields(state: State, features: Features) -> list[Field]:
    groups = grouped("features", features, len(state.graph.inputs), "inputs")
    return input_fields(state.description, groups)


def _read_by(fields: Sequence[Field]) -> list[str]:
    return list(dict.fromkeys(name for field in fields for name in field.columns))


def _scorer(
    spark: SparkSession,
    state: State,
    fields: Sequence[Field],
    columns: Sequence[str],
    handle_invalid: str,
    head: Head,
) -> Scorer:
    skip = _checks.choice("handle_invalid", handle_invalid, ("error", "skip")) == "skip"
    values = sum(field.size for field in fields) + sum(map(math.prod, state.output_shapes))
    features = tuple(field.columns for field in fields)
    return Scorer(deliver(spark, state), features, columns, skip, head, values)


def _outputs(state: State) -> tuple[Head, T.StructType]:
    names, named = state.description.class_names or (), named_output(state)
    number = T.FloatType() if state.description.dtype == "float32" else T.DoubleType()
    kinds = {"float": number, "int64": T.LongType(), "bool": T.BooleanType()}
    results = T.StructType()
    for i, shape in enumerate(state.output_shapes):
        kind = arrays_of(kinds[state.output_dtypes[i]], shape)
        results.add(f"output_{i}", T.StringType() if i == named else kind)
    return partial(named_outputs, names, named), results
