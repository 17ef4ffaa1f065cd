"""A few rows of the data, in this process and as `Model.predict` takes them."""

from sparkdl.data import DataError, check_schema, convert
from sparkdl.graph import Array
from sparkdl.model.state import Description
from sparkdl.training.inputs.categories import check_categories
from sparkdl.training.inputs.fields import Columns, input_fields, select
from sparkdl.training.inputs.source import Source


def sampled_inputs(
    description: Description, source: Source, columns: Columns, most: int
) -> list[Array]:
    """Invalid rows are left out, unless there are no others."""
    select(source, columns)
    check_categories(description, columns.features, source.schemas[0])
    fields = input_fields(description, columns.features)
    check_schema(source.schemas[0], fields)
    rows = source.sample(columns.names(), most)
    if not len(rows):
        raise DataError("data: expected rows, but it is empty")
    inputs, valid = convert(rows, fields, skip_invalid=True)
    return inputs if valid.any() else convert(rows, fields, skip_invalid=False)[0]
