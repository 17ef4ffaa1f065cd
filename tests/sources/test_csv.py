import gzip

import pytest

from sparkdl.files.csv_layout import HEAD_LINES
from sparkdl.spark.sources import CsvOptions
from sparkdl.spark.sources.csv_files import HEAD_BYTES
from tests.files.conftest import read_rows

FIRST_ROWS = {"all_rows": False, "categories": False, "gaps": False}

FEATURES = ("größe", "price.net")
ROWS = [(-2.25, 20.0, "blue"), (1.5, 1234.5, "grün")]
CLEAN = "größe,price.net,label\n1.5,1234.5,grün\n-2.25,20,blue\n"
GERMAN = "Größe ;PRICE.NET; Label;\n1,5;1.234,5;grün;\n;;;\n-2,25;20;blue;\n\n;;;\n"

# Each holds several habits at once, since each costs Spark jobs.
SAVED = {
    "clean": CLEAN.encode(),
    "excel": ("sep=;\nExport März;;;\n\n" + GERMAN).replace("\n", "\r\n").encode("cp1252"),
    "unicode text": ("\ufeff" + GERMAN.replace(";", "\t").replace("\n", "\r\n")).encode(
        "utf-16-le"
    ),
    "mark and old line ends": CLEAN.replace("\n", "\r").encode("utf-8-sig"),
    "begun on Windows": (
        'größe,price.net,"label"\r\n\r\n-2.25,20,blue\n1.5,1234.5,"grün"\r\n'
    ).encode(),
    "quoted and moved": (
        'label, note, "price.net", größe\n'
        '"grün", "two\nlines, ""quoted""", "1,234.5", +15e-1\n   \n'
        "blue, C:\\, 20., \u22122.25"
    ).encode(),
}


@pytest.mark.parametrize("habit", SAVED)
@pytest.mark.filterwarnings("ignore:reading a CSV file as cp1252")
def test_a_file_as_people_save_it_reads_as_a_clean_one(read, tmp_path, habit):
    path = tmp_path / "rows [copy 2].CSV"
    path.write_bytes(SAVED[habit])
    assert read(path, FEATURES) == ROWS
    assert sorted(read_rows(None, path, FEATURES)) == ROWS


def test_a_folder_of_packed_files_each_with_its_header(read, tmp_path):
    for part in range(2):
        (tmp_path / f"{part}.csv.gz").write_bytes(gzip.compress(f"x,label\ntrue,{part}\n".encode()))
    assert read(tmp_path) == [(1.0, 0.0), (1.0, 1.0)]


def test_a_file_with_its_columns_in_another_order_is_never_misread(read, tmp_path):
    (tmp_path / "a.csv").write_text("x,label\n" + "5,0\n" * 9)
    (tmp_path / "b.csv").write_text("Label,x\n1,7\n")
    with pytest.raises(Exception, match=r"b\.csv: expected the other files' header.*same order"):
        read(tmp_path, skip_invalid=True)


def test_the_keys_settle_what_a_file_cannot(read, tmp_path):
    path = tmp_path / "rows.txt"
    path.write_bytes("x:label\n1.234:кошка\n".encode("cp1251"))
    options = CsvOptions(delimiter=":", decimal=",", encoding="windows-1251")
    assert read(path, format="csv", csv=options) == [(1234.0, "кошка")]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (b"n/a,cat", r"rows.csv: column 'x': expected a number, got 'n/a'\n.* 'n/a,cat'"),
        (b"1,5,cat", "expected 2 cells, as in the header, got more"),
        (b'"1,5",cat', 'if the decimal mark is ",", say so in data.csv.decimal'),
        (b"1,caf\xe9", "set data.csv.encoding"),
    ],
)
def test_a_bad_row_far_down_is_named(read, tmp_path, row, message):
    path = tmp_path / "rows.csv"
    path.write_bytes(b"x,label\n" + b"1,dog\n" * HEAD_LINES + row)
    with pytest.raises(ValueError, match=message):
        read(path)


def test_bad_cells_become_null_when_rows_are_to_be_skipped(read, tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("x,label\n1,0\n2,1\n#DIV/0!,1\n3,\n4,5,1\n")
    expected = [(1.0, 0.0), (2.0, 1.0), (3.0, None), (None, 1.0), (None, None)]
    assert read(path, skip_invalid=True) == expected


def test_long_ids_and_large_classes_keep_every_digit(read, tmp_path):
    path, ids = tmp_path / "rows.csv", [2**53, 2**53 + 1, 2**64 - 1]
    path.write_text("x,label\n" + "".join(f"{each},12345678\n" for each in ids))
    assert set(read(path, label_as_text=True)) == {(each, "12345678") for each in ids}
    path.write_text("x,label\n" + f"{2**60},0\n" * HEAD_LINES + "1.15E+18,0")
    with pytest.raises(ValueError, match=r"expected an id's digits.*got '1\.15E\+18'"):
        read(path)


def test_an_endless_line_is_refused(read, tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("x," * HEAD_BYTES)
    with pytest.raises(ValueError, match="expected lines of at most 1,048,576 bytes"):
        read(path)


@pytest.fixture(params=[FIRST_ROWS, {}], ids=["first rows", "all rows"])
def rows_of(request, tmp_path):
    def rows_of(text, features=("x",)):
        (tmp_path / "rows.csv").write_text(text, "utf-8")
        return read_rows(None, tmp_path / "rows.csv", features, **request.param)

    return rows_of


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("x,label\n1.234,0", 1.234),
        ("x;label\n1.234;0\n0.5;1", 1.234),
        ("x;label\n1.234;0\n0,5;1", 1234),
        ("x\tlabel\n0,234\t0", 0.234),
        ("x|label\n1\xa0234,5|0", 1234.5),
    ],
)
def test_the_decimal_mark_is_told_by_the_numbers(rows_of, text, number):
    assert rows_of(text)[0] == (number, 0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x;label\n1.234;0", "numbers such as '1.234'; set data.csv.decimal"),
        ('x,label\n"1,234",0', "numbers such as '1,234'; set data.csv.decimal"),
        ("x,lable\n1,0", "data.label: .* did you mean 'lable'"),
        ("1,0\n2,1", "expected one of the columns '1', '0', got 'label'"),
        ("x,x,label\n1,2,0", "2 (columns )?are called 'x'"),
        ("\n\n", "got an empty file"),
        ("PK\x03\x04\0\0", "name its encoding in data.csv.encoding"),
    ],
)
def test_an_ambiguous_or_wrong_file_is_refused_with_its_cause(rows_of, text, message):
    with pytest.raises(ValueError, match=message):
        rows_of(text)


def test_a_pattern_finds_the_header_below_a_title(rows_of):
    assert rows_of("pixels of May\np1,p2,label\n1,2,cat", ("p*",)) == [(1, 2, "cat")]


def test_a_feature_may_be_text_only_for_a_model_that_takes_categories(read, tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("x,town,label\n1,Graz,0\n")
    assert read(path, ("x", "town"), categories=True) == [(1.0, "Graz", 0.0)]
    with pytest.raises(ValueError, match="expected a number, got 'Graz'"):
        read(path, ("x", "town"))
