"""CSV files. Spark splits them into cells of text, and Arrow turns the wanted ones into numbers."""

import codecs
import reprlib
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import DecimalType, DoubleType, StringType, StructField, StructType

from sparkdl.spark.batches import bound
from sparkdl.spark.shipping import shipped
from sparkdl.spark.sources import files
from sparkdl.spark.sources.columns import folded
from sparkdl.spark.sources.csv_layout import WHOLE, Layout, find_layout, number_pattern
from sparkdl.spark.sources.errors import ColumnError, SettingNeeded
from sparkdl.spark.sources.spec import SourceSpec

HEAD_LINES = 100
HEAD_BYTES = 2**20
MOST_COLUMNS = 20_000
LONGEST_CELL = 2**17  # characters
CELLS = " cells as written"  # no header's name starts with a space

_JOINER = "\x1f"
_UNDECODABLE = "\ufffd"
_NO_TEXT = pa.scalar(None, pa.string())


def read_csv(spark: SparkSession, source: SourceSpec) -> DataFrame:
    """The wanted columns of numbers as doubles, or decimals for long ids; the others as text."""
    path = files.literal(source.location)
    try:
        wanted = source.columns, source.unused, source.categories, source.text, source.sentences
        layout = find_layout(head := _head(spark, path), source.csv, *wanted)
    except ColumnError as error:
        raise ColumnError(error.key, error.reason, source.location) from None
    except SettingNeeded as error:
        raise SettingNeeded(f"{source.location}: {error.reason}", error.setting) from None
    except ValueError as error:
        raise ValueError(f"{source.location}: {error}") from None
    if len(layout.names) > MOST_COLUMNS:
        raise ValueError(
            f"{source.location}: expected at most {MOST_COLUMNS:,} columns, "
            f"got {len(layout.names):,}; keep wide rows as arrays in Parquet"
        )
    bound(spark, max(map(len, head.splitlines())) + 4 * len(layout.names))  # with the offsets
    cells = _cells(spark, path, layout)
    if not source.skip_invalid:
        # A pass of its own, since only here is a bad cell's text still known.
        for fault in cells.mapInArrow(shipped(_first_fault, layout), "message string").take(1):
            raise ValueError(fault.message)
    types = {
        name: DecimalType(38) if name in layout.long else DoubleType() for name in layout.numeric
    }
    schema = StructType(
        [StructField(name, types.get(name, StringType())) for name in layout.names if name]
    )
    if source.keep_cells:
        schema.add(
            CELLS, StructType([StructField(f"c{i}", StringType()) for i in range(len(schema))])
        )
    return cells.mapInArrow(shipped(_typed, layout, source.keep_cells), schema)


def as_written(frame: DataFrame) -> DataFrame:
    """Puts back the cells that `keep_cells` kept, so that 00123 does not come out as 123.0."""
    if CELLS not in frame.columns:
        return frame
    names, count = frame.columns, frame.columns.index(CELLS)
    numbered = frame.toDF(*(f"c{i}" for i in range(len(names))))  # names may differ only in case
    added = numbered.columns[count + 1 :]
    return numbered.select(f"c{count}.*", *added).toDF(*names[:count], *names[count + 1 :])


def _head(spark: SparkSession, path: str) -> bytes:
    """The first whole lines of one file, undecoded."""
    line = F.substring(F.col("value").cast("binary"), 1, HEAD_BYTES + 1).alias("line")
    rows = spark.read.text(path, lineSep="\n").select(line, "_metadata.file_path").take(HEAD_LINES)
    head = b"\n".join(row.line for row in rows if row.file_path == rows[0].file_path)
    if len(head) > HEAD_BYTES:
        head = head[: max(head.rfind(end, 0, HEAD_BYTES) for end in (b"\n", b"\r")) + 1]
        if not head:
            raise ValueError(f"expected lines of at most {HEAD_BYTES:,} bytes, got a longer one")
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return head[: len(head) // 2 * 2]  # A cut at a line feed's byte can halve a character.
    return head


def _cells(spark: SparkSession, path: str, layout: Layout) -> DataFrame:
    """The text of each column, of one more (to notice a row that is too long), and the file."""
    encoding = codecs.lookup(layout.encoding).name
    if not encoding.startswith("utf"):
        spark.conf.set("spark.sql.legacy.javaCharsets", "true")  # Spark 4 knows only a few without
    # Spark can share one file among tasks only if each line feed's byte ends a row.
    whole_files = layout.quoted or encoding.startswith(("utf-16", "utf-32"))
    rows = spark.read.csv(
        path,
        StructType([StructField(f"c{i}", StringType()) for i in range(len(layout.names) + 1)]),
        sep=layout.delimiter,
        encoding=encoding.removesuffix("-sig") if encoding.startswith("utf") else layout.encoding,
        escape='"',
        multiLine=whole_files,
        # Or Spark would hold every row to the first one's CR LF, which appended rows may lack.
        lineSep="\n" if whole_files and layout.windows else None,
        ignoreLeadingWhiteSpace=True,
        ignoreTrailingWhiteSpace=True,
        maxCharsPerColumn=LONGEST_CELL,
        mode="PERMISSIVE",
    )
    return rows.select("*", "_metadata.file_name")


def _data_rows(layout: Layout, batch: pa.RecordBatch) -> list[pa.Array]:
    """The batch's columns, trimmed, without blank rows, headers and titles."""
    texts = [pc.fill_null(each.cast(pa.string()), "") for each in batch.columns]
    texts[0] = pc.utf8_ltrim(texts[0], "\ufeff")
    texts = [pc.utf8_trim_whitespace(each) for each in texts]
    width = len(layout.names) + 1
    joined = pc.utf8_rtrim(pc.binary_join_element_wise(*texts[:width], _JOINER), _JOINER)
    joined = pc.utf8_lower(joined)
    headings = [_JOINER.join(row[:width]).rstrip(_JOINER) for row in layout.headings]
    is_data = pc.invert(pc.is_in(joined, pc.utf8_lower(pa.array(["", *headings]))))
    _refuse_other_headers(layout, joined.filter(is_data), texts[width].filter(is_data))
    return [each.filter(is_data) for each in texts]


def _refuse_other_headers(layout: Layout, rows: pa.Array, file: pa.Array) -> None:
    """To skip such a row as invalid would be to read the rest of its file into wrong columns."""
    wanted = {folded(name) for name in layout.wanted}
    words = [name for name in sorted(wanted) if any(map(str.isalpha, name))]
    if not words or not layout.numeric:  # or a row of data could look the same
        return
    suspects = pc.match_substring(rows, max(words, key=len))
    for row, name in zip(rows.filter(suspects), file.filter(suspects), strict=True):
        cells = [folded(cell) for cell in row.as_py().split(_JOINER)]
        if wanted <= set(cells):
            raise ValueError(
                f"{name}: expected the other files' header, {reprlib.repr(layout.names)}, got "
                f"{reprlib.repr(cells)}; give all files the same columns in the same order"
            )


def _numbers(text: pa.Array, decimal: str | None) -> pa.Array:
    """Doubles, with null for each cell that is no number. True and false are 1 and 0."""
    number = pc.if_else(pc.match_substring_regex(text, number_pattern(decimal)), text, _NO_TEXT)
    number = pc.replace_substring(number, "\u2212", "-")
    number = pc.replace_substring_regex(number, f"^\\+|[^-+0-9eE{decimal or '.'}]", "")
    truth = pc.index_in(pc.utf8_lower(text), pa.array(["false", "true"]))
    number = pc.replace_substring(number, ",", ".")
    return pc.coalesce(number.cast(pa.float64()), truth.cast(pa.float64()))


def _values(layout: Layout, name: str, text: pa.Array) -> pa.Array:
    if name in layout.long:
        whole = pc.if_else(pc.match_substring_regex(text, WHOLE), text, _NO_TEXT)
        return whole.cast(pa.decimal128(38))
    if name in layout.numeric:
        return _numbers(text, layout.decimal)
    if name in layout.sentences:  # Text from the web has such marks of its own.
        undecodable = pc.and_(pc.match_substring(text, _UNDECODABLE), layout.guessed)
        return pc.if_else(undecodable, _NO_TEXT, text)
    missing = pc.equal(text, "")
    if name in layout.wanted:
        missing = pc.or_(missing, pc.match_substring(text, _UNDECODABLE))
    return pc.if_else(missing, _NO_TEXT, text)


def _typed(
    layout: Layout, keep_cells: bool, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    names = [name for name in layout.names if name] + [CELLS] * keep_cells
    for batch in batches:
        *texts, overflow, _ = _data_rows(layout, batch)
        named = [(name, text) for name, text in zip(layout.names, texts, strict=True) if name]
        arrays = []
        for name, text in named:
            if name in layout.wanted:  # In a row that is too long, any cell may have shifted.
                text = pc.if_else(pc.equal(overflow, ""), text, _NO_TEXT)
            arrays.append(_values(layout, name, text))
        if keep_cells:
            cells = [pc.if_else(pc.equal(text, ""), _NO_TEXT, text) for _, text in named]
            arrays.append(pa.StructArray.from_arrays(cells, [f"c{i}" for i in range(len(cells))]))
        yield pa.RecordBatch.from_arrays(arrays, names)


def _first_fault(layout: Layout, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        *texts, file = _data_rows(layout, batch)
        for row, fault in _faults(layout, texts):
            shown = layout.delimiter.join(text[row].as_py() for text in texts)
            message = (
                f"{file[row]}: {fault}\nThe row starts {shown.rstrip(layout.delimiter)[:120]!r}. "
                'To pass over such rows, set training.handle_invalid = "skip".'
            )
            yield pa.RecordBatch.from_pydict({"message": [message]})
            return


def _faults(layout: Layout, texts: list[pa.Array]) -> Iterator[tuple[int, str]]:
    """The first faulty row of each column, and what is wrong with it."""
    *columns, overflow = texts
    if (row := pc.index(pc.equal(overflow, ""), False).as_py()) >= 0:
        expected = f"{len(columns)} cells, as in the header"
        yield (
            row,
            f"expected {expected}, got more; quote each cell that holds a {layout.delimiter!r}",
        )
    for name, text in zip(layout.names, columns, strict=True):
        if name not in layout.wanted:
            continue
        if (row := pc.index(_values(layout, name, text).is_null(), True).as_py()) >= 0:
            cell = text[row].as_py()
            expected = "a number" if name in layout.numeric else "some text"
            arrived = reprlib.repr(cell) if cell else "an empty cell"
            if name in layout.long:
                expected = "an id's digits, as in the first rows"
            else:
                arrived += _remedy(layout, cell)
            yield row, f"column {name!r}: expected {expected}, got {arrived}"


def _remedy(layout: Layout, cell: str) -> str:
    if _UNDECODABLE in cell:
        return f"; the file is not all {layout.encoding}, so set data.csv.encoding"
    for mark in ".", ",":
        if _numbers(pa.array([cell]), mark).null_count == 0:
            return f'; if the decimal mark is "{mark}", say so in data.csv.decimal'
    return ""
