import pytest

from sparkdl.files.columns import ColumnSpec
from sparkdl.files.spec import SourceSpec
from sparkdl.job import rows

AS_A_TABLE = {"all_rows": True, "categories": True, "gaps": True}


def read_rows(spark, path, features=("x",), labels=("label",), **options):
    """The wanted columns as tuples, as a table's network would get them. None is for no Spark."""
    source = SourceSpec(str(path), ColumnSpec((features,), labels), **AS_A_TABLE | options)
    found = rows.read(spark, source)
    listed = found.frame.collect() if spark else found.frame.to_pylist()
    return [tuple(row[name] for name in found.columns.names) for row in listed]


@pytest.fixture(params=["in process", "on Spark"])
def session(request):
    return request.getfixturevalue("spark") if request.param == "on Spark" else None
