"""The types and values of a CSV file's columns, when they follow from all rows."""

import pytest

from sparkdl.files.spec import CsvOptions
from tests.files.conftest import read_rows


@pytest.fixture
def column(tmp_path):
    """Reads cells, which bars part, as the feature and as the label."""

    def column(cells, delimiter=",", **options):
        rows = [("x", "label", "n"), *((cell, cell, "1") for cell in cells.split("|"))]
        text = "".join(delimiter.join(f'"{cell}"' for cell in row) + "\n" for row in rows)
        (tmp_path / "rows.csv").write_text(text, "utf-8")
        return [*map(list, zip(*read_rows(None, tmp_path / "rows.csv", **options), strict=True))]

    return column


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ("$12.50|-$3|$-4|($1,200.00)|$ (5)|(6.25)", [12.5, -3, -4, -1200, -5, -6.25]),
        ("1.200,00\xa0€|3 €|R$ 1.000,5|12 EUR|-  €", [1200, 3, 1000.5, 12, 0]),
        ("$12.50|1.200,00 €|12%", [12.5, 1200, 0.12]),
        ("12,5 %|\u22125%", [0.125, -0.05]),
        ("1|NA|#DIV/0!|?|-|None|inf|", [1, *[None] * 7]),
        ("True|FALSE|NA|true", [True, False, None, True]),
        ("7.75-|\uff11\uff12\uff0e\uff15", [-7.75, 12.5]),
        ("true|0|2", [1, 0, 2]),
        ("None|?|NA|big", ["None", "?", None, "big"]),
        ("00123|10115", ["00123", "10115"]),
        ("08.50|10.25|0", [8.5, 10.25, 0]),
        ("(1)|(2)|$", ["(1)", "(2)", "$"]),
        ("31.05.2024|2024-05-31", ["31.05.2024", "2024-05-31"]),
        (f"{2**53 + 1}|NA", [2**53 + 1, None]),
    ],
)
def test_a_column_is_what_all_of_its_cells_are(column, cells, values):
    assert column(cells) == [values, values]


def test_a_label_keeps_its_spelling_where_that_tells_classes_apart(column):
    assert column("2.1|2.10|3") == [[2.1, 2.1, 3], ["2.1", "2.10", "3"]]
    assert column("2.50|3")[1] == [2.5, 3]
    assert column("2.50|3", label_as_text=True)[1] == ["2.50", "3"]
    assert column("1|1.0|1.00|10", label_as_text=True)[1] == ["1", "1", "1", "10"]
    assert column("True|TRUE|false", label_as_text=True)[1] == ["true", "true", "false"]


def test_the_marks_of_a_gap_can_be_listed(column):
    assert column("NA|EU|", csv=CsvOptions(missing=[]))[1] == ["NA", "EU", None]
    assert column("-999|5", csv=CsvOptions(missing=["-999"]))[0] == [None, 5]


def test_a_few_words_among_numbers_are_pointed_out(column):
    with pytest.warns(UserWarning, match="read as text, because of 1 of its 21 cells.*'<0.1'"):
        assert column("0.5|" * 20 + "<0.1")[0][-2:] == ["0.5", "<0.1"]


def test_a_row_of_totals_is_pointed_out(column):
    with pytest.warns(UserWarning, match="ends in 'Total'; if that row holds totals"):
        column("a|b|Total")


def test_a_row_without_a_label_decides_no_type(tmp_path):
    (path := tmp_path / "rows.csv").write_text("x,label\nkg,\n5,a\nSource: us")
    assert read_rows(None, path) == [(None, None), (5, "a"), (None, None)]


@pytest.mark.parametrize("cell", ["New York", "a; b", "a|b", "C:\\", '"a, b"'])
def test_a_lone_column_is_not_split(tmp_path, cell):
    (path := tmp_path / "rows.csv").write_text("x\n" + f"{cell}\n" * 30)
    assert read_rows(None, path, labels=()) == [(cell.strip('"'),)] * 30


def test_a_word_in_a_column_that_was_trained_as_numbers_is_named(column):
    with pytest.raises(ValueError, match=r"'x': expected a number, got 'ten'.*data.csv.missing"):
        column("1||ten", known=lambda columns: {"x": "number"})


@pytest.mark.parametrize(
    ("cells", "delimiter"), [("1,234|5", ","), ("1.234|5", ";"), ("0.5|0,5|1,234", ",")]
)
def test_a_decimal_mark_in_doubt_is_asked_for(column, cells, delimiter):
    with pytest.raises(ValueError, match=r"such as '1.234'; set data.csv.decimal"):
        column(cells, delimiter)


def test_a_column_in_doubt_follows_the_others(tmp_path):
    (path := tmp_path / "rows.csv").write_text("x;label\n" + "1.234;1\n" * 200 + "1.234;0,5")
    assert read_rows(None, path)[-1] == (1234, 0.5)


def test_without_the_key_a_file_reads_as_in_the_first_release(column):
    assert column("NA|TRUE|true|$5", all_rows=False)[0] == ["NA", "TRUE", "true", "$5"]
    assert column("01|02|2.10", all_rows=False, label_as_text=True)[1] == ["1", "2", "2.1"]
    with pytest.raises(ValueError, match="expected a number, got '12A'"):
        column("12|" * 150 + "12A", all_rows=False, gaps=False)


@pytest.mark.parametrize("row", ['"5 inch,b,a', '5,b,"a'])
def test_a_quote_that_is_never_closed_loses_no_rows_in_silence(session, tmp_path, row):
    rows = ["x,note,label", *["1,b,a"] * 200, row, *["2,b,a"] * 5]
    (path := tmp_path / "rows.csv").write_text("\n".join(rows))
    with pytest.raises(ValueError, match=r"rows\.csv: the quote before .* is not closed"):
        read_rows(session, path, skip_invalid=True)


def test_a_decimal_comma_in_every_row_is_not_taken_for_row_names(tmp_path):
    (path := tmp_path / "rows.csv").write_text("x,label\n7,5,a\n3,25,b\n9,0,a\n4,5,b\n")
    with pytest.raises(ValueError, match="expected 2 cells, as in the header, got more"):
        read_rows(None, path)
