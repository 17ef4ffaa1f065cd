"""Who opens a location: pyarrow if it can, and otherwise Spark."""

import re
from contextlib import suppress

from sparkdl._credentials import without_credentials
from sparkdl._locations import absolute, scheme_of
from sparkdl._stores import arrow
from sparkdl._stores.store import Store

_NEED_A_HOST = ("s3", "s3a", "gs", "gcs", "abfs", "abfss", "wasb", "wasbs")
_ARROWS_ALONE = ("file", "s3", "gs", "gcs")
_DEFAULT_CLUSTER = re.compile(r"(hdfs|viewfs):(/(?!/)|///)")  # which Spark's configuration names


def store_for(location: str) -> Store:
    if (scheme := scheme_of(location)) is None:
        return arrow.disk_at(absolute(location))
    if scheme in _NEED_A_HOST and not location[len(scheme) :].startswith("://"):
        raise ValueError(f"expected a URI to begin with {scheme}://, got {scheme}:/ with one slash")
    shown = without_credentials(location)
    sparks_too = scheme not in _ARROWS_ALONE and "?" not in location  # Hadoop has no options
    if sparks_too and _DEFAULT_CLUSTER.match(location):
        return _through_spark(location, f"{shown} names no host", ValueError)
    try:
        store = arrow.store_at(location)
    except (OSError, ValueError) as error:
        kind = OSError if isinstance(error, OSError) else ValueError
        reason = str(error).replace(location, shown)
        if sparks_too:
            return _through_spark(location, f"pyarrow cannot open {shown} ({reason})", kind)
        raise kind(f"{shown} is not a usable URI: {reason}") from None
    if sparks_too and isinstance(store, arrow.Azure) and not _admits(store):
        with suppress(ValueError):  # Without Spark, pyarrow's refusal will be the one to show.
            return _through_spark(location, "", ValueError)
    return store


def _admits(store: Store) -> bool:
    """pyarrow has the machine's identity, while the account's key may be in Spark alone."""
    try:
        store.entries()
    except OSError:
        return False
    return True


def _through_spark(location: str, why: str, kind: type[Exception]) -> Store:
    from sparkdl.spark.hadoop import HadoopStore

    try:
        return HadoopStore(location)
    except ValueError as error:
        raise kind(f"{why}, and {error}") from None
