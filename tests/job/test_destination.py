import pytest

from sparkdl.job.destination import check_replaceable


@pytest.fixture
def folder(tmp_path):
    for name in "rows/part-0", "keep/thesis.txt", "scores/part-0":
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).touch()
    (tmp_path / "link").symlink_to(tmp_path / "rows")
    return tmp_path


@pytest.mark.parametrize(
    "source", ["{}/rows", "file://{}/rows", "file:{}/rows/part-0", "{}/link", "{}/r*"]
)
@pytest.mark.parametrize("destination", ["{}/rows", "file://{}/rows", "{}/link"])
def test_the_rows_to_score_are_never_overwritten(folder, source, destination):
    with pytest.raises(ValueError, match="holds the rows to score"):
        check_replaceable(destination.format(folder), source.format(folder), overwrite=True)


@pytest.mark.parametrize("destination", ["{}/keep", "file://{}/keep", "{}/keep/thesis.txt"])
def test_only_what_spark_wrote_is_overwritten(folder, destination):
    with pytest.raises(ValueError, match="Spark did not write it"):
        check_replaceable(destination.format(folder), f"{folder}/rows", overwrite=True)
    assert check_replaceable(f"file://{folder}/scores", f"{folder}/rows", overwrite=True)
    assert not check_replaceable(f"{folder}/unseen", f"{folder}/rows", overwrite=True)


def test_a_place_that_cannot_be_listed_is_not_overwritten(folder):
    with pytest.raises(ValueError, match="cannot see what --overwrite would delete"):
        check_replaceable("unheard-of://store/scores", f"{folder}/rows", overwrite=True)


def test_a_delta_table_is_not_overwritten(folder):
    (folder / "scores/_delta_log").mkdir()
    with pytest.raises(ValueError, match="is a Delta table"):
        check_replaceable(f"file://{folder}/scores", f"{folder}/rows", overwrite=True)


def test_a_uri_is_checked_where_spark_would_delete(folder):
    (folder / "keep").rename(folder / "my%20scores")
    (folder / "scores").rename(folder / "my scores")
    with pytest.raises(ValueError, match="Spark did not write it"):
        check_replaceable(f"file://{folder}/my%20scores", f"{folder}/rows", overwrite=True)
