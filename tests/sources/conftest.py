import pytest

from sparkdl.spark import sources
from tests.ml.connect import spark

__all__ = ["spark"]


@pytest.fixture
def read(spark):
    """The wanted columns of a source, as sorted tuples."""

    def read(path, features=("x",), labels=("label",), **options):
        source = sources.SourceSpec(str(path), sources.ColumnSpec((features,), labels), **options)
        frame, columns = sources.read(spark, source)
        return sorted(
            (tuple(row[name] for name in columns.names) for row in frame.collect()), key=repr
        )

    return read
