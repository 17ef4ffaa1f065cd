import copy
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import sparkdl
from sparkdl import nn, optim
from tests.conftest import ROOT
from tests.tables.rows import customers


def fitted(data, label, **options):
    return sparkdl.fit_table(data, label, progress=False, **options)


@pytest.fixture(scope="module")
def model():
    return fitted(customers(), "churned")


def probabilities(model, data):
    return np.stack(sparkdl.predict(model, data)["probability"])


def test_it_learns_from_gaps_skewed_numbers_and_categories(model):
    rows = customers(seed=1).set_axis(np.arange(300)[::-1] // 2)
    scored = sparkdl.predict(model, rows)
    pd.testing.assert_frame_equal(scored[rows.columns], rows)
    assert (scored.prediction == rows.churned).mean() > 0.95
    assert model.class_names == ["no", "yes"]
    assert ((np.stack(scored.probability)[:, 1] > 0.5) == (scored.prediction == "yes")).all()


def test_columns_are_found_by_name_also_after_saving(model, tmp_path):
    rows = customers(seed=1)
    model.save(tmp_path / "model")
    moved = pa.Table.from_pandas(rows[["spend", "joined", "income", "plan"]])
    found = sparkdl.predict(sparkdl.load(tmp_path / "model"), moved)["probability"].to_pylist()
    np.testing.assert_array_equal(found, probabilities(model, rows))
    with pytest.raises(ValueError, match=r"column 'spend' is missing.*did you mean 'Spend'"):
        sparkdl.predict(model, rows.rename(columns={"spend": "Spend"}))
    with pytest.raises(ValueError, match="has a column 'prediction' already"):
        sparkdl.predict(model, rows.assign(prediction=1))


def test_every_row_gets_a_prediction_and_unseen_categories_are_counted(model):
    rows = customers(8, seed=1).assign(plan=["gold"] * 3 + [None] * 5, spend=np.nan, joined=None)
    with pytest.warns(
        UserWarning, match="3 values are categories that training never.*3 in 'plan'"
    ):
        scored = sparkdl.predict(model, rows)
    assert np.isfinite(np.stack(scored.probability)).all()
    assert (scored.prediction[rows.income.isna()] == "yes").all()
    assert len(sparkdl.predict(model, rows[:0]).probability) == 0


def test_text_that_is_no_number_or_date_is_counted(model):
    rows = customers(4).assign(
        spend=["1,5 kg", "three", "NA", "$2"], joined=["20240531", "2024-05-31", " ", None]
    )
    with pytest.warns(UserWarning, match="cannot be read.*: 2 in 'spend', 1 in 'joined'$"):
        sparkdl.predict(model, rows)


def test_the_models_own_predict_points_to_that_for_tables(model):
    with pytest.raises(ValueError, match=r"sparkdl\.predict\(model, table\)"):
        model.predict(customers(4))


def test_importance_finds_the_columns_that_matter(model):
    rises = sparkdl.importance(model, customers(seed=1))
    assert (next(iter(rises)), list(rises)[-1]) == ("income", "joined")
    assert min(rises["plan"], rises["spend"]) > 0.1 > abs(rises["joined"])


def test_a_later_fit_grows_a_vocabulary_and_keeps_what_was_learnt(model):
    model, old = copy.deepcopy(model), customers(seed=1)
    before = probabilities(model, old)
    later = pd.concat(
        [customers(seed=2), customers(100, seed=3).assign(plan="gold", churned="yes")]
    )
    sparkdl.fit(model, later, optimizer=optim.SGD(0), epochs=1, progress=False)
    np.testing.assert_allclose(probabilities(model, old), before, atol=1e-6)
    sparkdl.fit(model, later, optimizer=optim.Adam(0.01), epochs=20, progress=False)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert (sparkdl.predict(model, old.assign(plan="gold")).prediction == "yes").mean() > 0.95
    assert sparkdl.evaluate(model, old)["accuracy"] > 0.9


X = np.random.default_rng(0).normal(size=(200, 2))
THIRDS = np.digitize(X[:, 0], [-0.5, 0.5])
SIGNS = X > 0


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        ({"y": SIGNS[:, 0]}, ["false", "true"]),
        ({"y": np.array([-1, 2, 10], np.int32)[THIRDS]}, ["-1", "2", "10"]),
        ({"y": SIGNS[:, 0] * 1.0}, ["0", "1"]),
        ({"y": np.array(["01", "2.1", "2.10"])[THIRDS]}, ["01", "2.1", "2.10"]),
        ({"y": np.eye(3, dtype=int)[THIRDS].tolist()}, ["0", "1", "2"]),
        ({"y": SIGNS.tolist()}, ["0", "1"]),
        (dict(zip("zyx", np.eye(3)[THIRDS].T, strict=True)), ["z", "y", "x"]),
        ({"z": SIGNS[:, 0], "y": SIGNS[:, 1]}, ["z", "y"]),
        (dict(zip("zy", np.where(SIGNS, "yes", "no").T, strict=True)), ["z=yes", "y=yes"]),
        (
            {"z": np.where(SIGNS[:, 1], "b", "a"), "y": np.array([*"pqr"])[THIRDS]},
            ["z=a", "z=b", "y=p", "y=q", "y=r"],
        ),
    ],
)
def test_classes_are_predicted_as_the_label_has_them(labels, names):
    table = pa.table({"a": X[:, 0], "b": X[:, 1]} | labels)
    model = fitted(table, list(labels))
    scored = sparkdl.predict(model, table)
    assert model.class_names == names
    assert {len(row) for row in scored["probability"].to_pylist()} == {len(names)}
    expected, kind = list(table.select(list(labels)).to_pydict().values()), table["y"].type
    assert scored["prediction"].type == (pa.list_(kind) if expected[1:] else kind)
    rows = map(list, zip(*expected, strict=True)) if expected[1:] else expected[0]
    pairs = zip(scored["prediction"].to_pylist(), rows, strict=True)
    assert np.mean([found == row for found, row in pairs]) > 0.9


@pytest.mark.parametrize(
    "scales", [[(1, 0)], [(1e-20, 0)], [(10, 1.7e9)], [(1e6, 0), (1e-3, 5e-3)]], ids=str
)
def test_quantities_of_any_size_are_learnt_alike(scales):
    labels = {f"y{i}": X[:, i] * scale + offset for i, (scale, offset) in enumerate(scales)}
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1]} | labels)
    model = fitted(frame, list(labels))
    scored = sparkdl.predict(model, frame)
    assert ("probability" in scored, scored.prediction.dtype == float) == (False, len(scales) == 1)
    errors = np.stack(scored.prediction).reshape(200, -1) - frame[list(labels)].to_numpy()
    assert (np.abs(errors).mean(axis=0) < [0.1 * scale for scale, _ in scales]).all()


def test_the_task_can_be_stated_and_missing_labels_are_no_class():
    frame = pd.DataFrame({"a": X[:, 0], "y": np.where(np.arange(200) < 5, np.nan, THIRDS)})
    with pytest.warns(UserWarning, match="5 invalid training rows were skipped"):
        assert fitted(frame, "y").class_names == ["0", "1", "2"]
    assert fitted(frame[5:], "y", task="regression").class_names is None


def test_a_label_may_be_a_list_of_text(tmp_path):
    tags = [["east"] * int(a) + ["north"] * int(b) for a, b in SIGNS]
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": [None, *tags[1:]]})
    with pytest.warns(UserWarning, match="1 invalid training row"):
        fitted(frame, "y").save(tmp_path)
    model = sparkdl.load(tmp_path)
    scored = sparkdl.predict(model, frame)
    assert model.class_names == ["east", "north"]
    assert np.mean([list(a) == b for a, b in zip(scored.prediction, tags, strict=True)]) > 0.9
    assert ((np.stack(scored.probability) > 0.5) == SIGNS).mean() > 0.95
    as_marks = frame[1:].assign(y=(SIGNS[1:] * 1.0).tolist())
    assert sparkdl.evaluate(model, frame[1:]) == sparkdl.evaluate(model, as_marks)
    assert len(sparkdl.predict(model, frame[:0])) == 0


def test_the_intervals_of_pandas_cut_are_classes():
    frame = pd.DataFrame({"a": X[:, 0], "y": pd.cut(X[:, 0], [-9, 0, 9])})
    model = fitted(frame, "y")
    assert model.class_names == ["(-9, 0]", "(0, 9]"]
    assert (sparkdl.predict(model, frame).prediction == frame.y.astype(str)).mean() > 0.95


def test_text_as_people_type_it_trains_as_the_values_that_it_spells():
    prices, shares = np.abs(X[:, 0] * 900).round(2), np.arange(200) % 8 * 12.5
    clean = pd.DataFrame({"price": prices, "share": shares / 100, "member": SIGNS[:, 1]})
    clean = clean.assign(member=clean.member.astype(str), y=(prices + 500 * SIGNS[:, 1]).round(2))
    typed = clean.assign(
        price=[f"${x:,.2f}" for x in prices],
        share=[f"{x}%" for x in shares],
        member=[x.upper() if i % 5 == 0 else x for i, x in enumerate(clean.member)],
        y=[f"{x:_.2f} €".replace(".", ",").replace("_", ".") for x in clean.y],
    )
    expected = sparkdl.predict(model := fitted(clean, "y"), clean).prediction
    np.testing.assert_array_equal(sparkdl.predict(model, typed).prediction, expected)
    with pytest.warns(UserWarning, match="1 invalid training row.*got 'NA'"):
        model = fitted(pd.concat([typed, typed[:1].assign(y="NA")]), "y")
    np.testing.assert_allclose(sparkdl.predict(model, typed).prediction, expected, rtol=1e-4)


def test_a_label_of_truths_is_predicted_in_its_commonest_spelling():
    truths = [str(x).upper() if i % 5 == 0 else str(x) for i, x in enumerate(SIGNS[:, 0])]
    model = fitted(frame := pd.DataFrame({"a": X[:, 0], "y": truths}), "y")
    assert model.class_names == ["False", "True"]
    assert sparkdl.evaluate(model, frame)["accuracy"] > 0.95


def test_noise_is_not_learnt_by_heart():
    """The training loss is that of members that never learnt from the row."""
    random, losses = np.random.default_rng(0), []
    for _ in range(4):  # since any one draw of 200 rows may have a pattern by chance
        noise = pd.DataFrame(random.normal(size=(1200, 20))).assign(y=[True, False] * 600)
        model = fitted(noise[:200], "y")
        losses.append(sparkdl.evaluate(model, noise[200:])["loss"])
    assert np.mean(losses) < np.log(2) + 0.03
    history = sparkdl.fit(
        model, noise[:200], "cross_entropy", optim.Adam(0.01), 50, 30, progress=False
    )
    assert history.epochs[-1].loss > np.log(2) > 2 * sparkdl.evaluate(model, noise[:200])["loss"]


def test_a_table_of_few_distinct_rows_is_learnt():
    frame = pd.DataFrame({"colour": [*"rgb"] * 70, "y": [1.5, -2.0, 4.0] * 70})
    scored = sparkdl.predict(fitted(frame, "y"), frame[:3])
    np.testing.assert_allclose(scored.prediction, [1.5, -2, 4], atol=0.2)


def test_weights_exclusions_validation_and_the_log(capsys):
    frame = pd.DataFrame({"a": np.tile(X[:, 0], 2), "y": [0.5] * 200 + [10.5] * 200})
    frame = frame.assign(w=[9] * 200 + [1] * 200, leak=frame.y, same=1).rename_axis("row")
    model = sparkdl.fit_table(frame, "y", weight="w", exclude="leak", validation=frame)
    assert sparkdl.predict(model, frame[["a"]]).prediction.mean() == pytest.approx(1.5, abs=0.4)
    log = capsys.readouterr().err
    for words in "column 'same' is left out", "index is left out", "as a quantity", "val_loss":
        assert words in log


def test_a_fit_is_repeatable_and_resumes(model, tmp_path, capsys):
    fitted(customers(), "churned", checkpoint_dir=tmp_path)
    again = sparkdl.fit_table(customers(), "churned", checkpoint_dir=tmp_path)
    assert "resuming after step" in capsys.readouterr().err
    np.testing.assert_equal(again.state_dict(), model.state_dict())


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"label": "Churned"}, "column 'Churned' is missing.*did you mean 'churned'"),
        ({}, {"exclude": ["plna"]}, "column 'plna' is missing"),
        ({}, {"task": "ranking"}, "task: expected"),
        ({}, {"task": "regression"}, "'churned': expected numbers for a regression"),
        ({}, {"label": ["churned", "spend"]}, "classes in 'churned' and quantities in 'spend'"),
        ({}, {"label": "joined"}, "'joined': expected text, numbers, booleans or lists"),
        ({}, {"label": "customer_id"}, "'customer_id': expected classes that recur"),
        ({}, {"exclude": ["plan", "spend", "income", "joined"]}, "a column to learn from"),
        ({"churned": "no"}, {}, "expected two or more classes, but every row has 'no'"),
        ({"churned": ["a", "b" * 501] * 150}, {}, "at most 500 characters, got one of 501"),
        ({"y": [["a"], ["b"]] * 150}, {"label": ["y", "plan"]}, "must be the only label"),
        ({"churned": None}, {}, "expected a value in 'churned', but no row has one"),
    ],
)
def test_refusals_name_their_cause(change, options, message):
    with pytest.raises(ValueError, match=message):
        fitted(customers().assign(**change), **{"label": "churned"} | options)


def test_a_pandas_column_of_mixed_types_is_no_obstacle():
    frame = pd.DataFrame({"a": X[:, 0], "notes": [1, "two", 3.0, None] * 50, "label": THIRDS})
    model = sparkdl.Model(nn.Linear(1, 3), (1,))
    assert sparkdl.fit(model, frame, features="a", progress=False).epochs[-1].rows == 200
    assert "notes" in sparkdl.importance(fitted(frame, "label"), frame)


def test_early_stopping_on_auc_names_a_lone_class():
    model, rule = sparkdl.Model(nn.Linear(2, 2), (2,)), sparkdl.EarlyStopping("val_auc")
    options = {"metrics": ["auc"], "early_stopping": rule, "progress": False}
    with pytest.raises(ValueError, match="the validation rows have only one class"):
        sparkdl.fit(model, (X, SIGNS[:, 0] * 1), validation=(X, np.zeros(200, int)), **options)


def test_work_in_this_process_needs_no_spark():
    code = (
        "import sys, sparkdl\nfrom tests.tables.rows import customers\n"
        "model = sparkdl.fit_table(rows := customers(40), 'churned')\n"
        "sparkdl.predict(model, rows), sparkdl.importance(model, rows)\n"
        "assert 'pyspark' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def test_a_logged_model_scores_a_pandas_frame(model, tmp_path, monkeypatch):
    mlflow = pytest.importorskip("mlflow")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "mlruns").as_uri())
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    rows, page = customers(seed=1), (ROOT / "docs" / "tables.md").read_text("utf-8")
    names = {"sparkdl": sparkdl, "model": model, "customers": rows}
    with mlflow.start_run():
        exec(page.partition("```py\n")[2].partition("```")[0], names)
    uri = names["uri"]
    expected = sparkdl.predict(model, rows)[["prediction", "probability"]]
    pd.testing.assert_frame_equal(mlflow.pyfunc.load_model(uri).predict(rows), expected)
    np.testing.assert_equal(sparkdl.mlflow.load_model(uri).state_dict(), model.state_dict())
