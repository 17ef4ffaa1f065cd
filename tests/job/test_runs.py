import json
import os
import shutil
import signal
import subprocess
import sys
import time
from datetime import datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import sparkdl
from sparkdl import nn
from sparkdl._storage import Folder
from sparkdl.job import liveness
from sparkdl.job.recording import recorder, streams
from sparkdl.job.report import write_report
from sparkdl.job.run_directory import FINDINGS, SETTINGS, STATUS, RunDirectory
from sparkdl.training.checkpoints import journal
from sparkdl.training.loop import Diverged
from tests.checkpoints.test_s3 import endpoint, store, uri  # noqa: F401
from tests.job.runs import rows, scalars, train

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def quick_beats(monkeypatch):
    monkeypatch.setattr(recorder, "SECONDS_BETWEEN_BEATS", 0.02)


@pytest.fixture(params=["path", "uri"])
def location(request, tmp_path):
    return str(tmp_path / "run") if request.param == "path" else (tmp_path / "run").as_uri()


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def course(run):
    return [(r["record"], r["step"], r["loss"], r.get("val_loss")) for r in run.records()]


def curves(folder):
    return {tag: each for tag, each in scalars(folder).items() if "second" not in tag}


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != "run.log")
    return {path: path.read_bytes() for path in files}


def test_a_finished_run_has_all_its_files(location, tmp_path):
    run = train(location)
    assert sorted(os.listdir(tmp_path / "run")) == [
        *("checkpoints", "findings.json", "metrics.jsonl", "model", "report.html", "run.json"),
        *("run.log", "status.json", "tensorboard"),
    ]
    status = json.loads(json.dumps(run.status()))
    expected = {"state": "finished", "step": 50, "steps": 50, "epoch": 2, "cause": None}
    assert {key: status[key] for key in expected} == expected
    others = {"seconds_left", "loss", "metrics", "skipped", "recoveries", "started", "updated"}
    assert set(status) == {*expected, *others, "driver"}
    assert status["metrics"]["val_accuracy"] == 0.99
    assert sparkdl.load(run.model).class_names == ["high", "low"]
    assert run.document(SETTINGS)["versions"]["sparkdl"] == sparkdl.__version__

    (tmp_path / "spark.log").write_bytes(b"caf\xe9 s3://key:hush@bucket/a?token=hush said\n")
    run.keep_log(tmp_path / "spark.log")
    log = run.read("run.log")
    assert b"epoch 2/2" in log
    assert log.endswith(b"finished\ncaf\xe9 s3://bucket/a said\n")

    read, steps = scalars(tmp_path / "run/tensorboard"), run.records()
    losses = {each["step"]: each["loss"] for each in steps if each["record"] == "step"}
    assert read["train/loss"] == [(s, np.float32(losses[s])) for s in (1, 10, 20, 30, 40, 50)]
    assert read["train/learning_rate"][0] == (1, np.float32(0.02))
    assert read["train/rows_per_second"][0][1] == pytest.approx(4 / steps[0]["seconds"])
    assert read["validation/accuracy"][-1] == (50, np.float32(0.99))

    found = run.document(FINDINGS)["predictions"]
    assert sorted(found["confusion"]) == [[0, 0, 49], [1, 0, 1], [1, 1, 50]]
    assert found["worst"][0]["columns"]["id"] == 7


def test_a_stopped_run_goes_on_with_no_gap_or_repeat(location, tmp_path):
    run, seen = RunDirectory(location), []

    def stop(record):
        if record.epoch == 1:
            wait_for(lambda: run.status()["step"] == 25)
            seen.append(run.status())
            with pytest.raises(ValueError, match=f"process {os.getpid()} on .* is training"):
                train(location, overwrite=True)
            run.request_stop()
            for _ in range(3):  # beats, of which one must have begun after the request
                (tmp_path / "run" / STATUS).unlink()
                wait_for((tmp_path / "run" / STATUS).exists)

    train(location, on_epoch=stop, epochs=3)
    assert (seen[0]["state"], seen[0]["steps"]) == ("running", 75)
    assert seen[0]["seconds_left"] > 0
    assert (run.status()["state"], run.status()["step"]) == ("stopped", 26)
    with pytest.raises(ValueError, match="is not running"):
        run.request_stop()

    train(location, epochs=3)
    assert course(run) == course(train(tmp_path / "unbroken", epochs=3))
    assert curves(tmp_path / "run/tensorboard") == curves(tmp_path / "unbroken/tensorboard")
    assert run.read("run.log").count(b"started") == 2


@pytest.mark.parametrize("lines_kept", [3, 1000])
def test_records_behind_or_ahead_of_the_checkpoint_are_mended(tmp_path, lines_kept):
    def interrupt(record):
        if record.epoch == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "run", epochs=3, on_epoch=interrupt)
    assert RunDirectory(tmp_path / "run").status()["state"] == "stopped"
    for path in (tmp_path / "run/checkpoints").glob("step-000000050-*"):
        path.unlink()
    metrics = tmp_path / "run/metrics.jsonl"
    metrics.write_text("".join(metrics.read_text().splitlines(True)[:lines_kept]) + '{"rec')
    assert course(train(tmp_path / "run", epochs=3)) == course(train(tmp_path / "whole", epochs=3))
    assert curves(tmp_path / "run/tensorboard") == curves(tmp_path / "whole/tensorboard")


@pytest.mark.parametrize(
    ("number", "state", "cause"),
    [(signal.SIGKILL, "failed", "vanished"), (signal.SIGTERM, "stopped", "terminated")],
)
def test_a_killed_driver_is_not_shown_as_running(tmp_path, number, state, cause):
    script = (
        "import os, sys; from tests.job.runs import train; "
        f"train(sys.argv[1], on_epoch=lambda r: r.epoch == 2 and os.kill(os.getpid(), {number:d}), "
        "epochs=3)"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path], cwd=ROOT).returncode != 0
    status = RunDirectory(tmp_path).status()
    assert status["state"] == state
    assert cause in status["cause"]
    steps = [each for each in train(tmp_path, epochs=3).records() if each["record"] == "step"]
    assert [each["step"] for each in steps] == list(range(1, 76))


def test_a_driver_elsewhere_is_judged_by_its_silence(tmp_path):
    run = train(tmp_path)
    status = run.status() | {"state": "running"}
    status["driver"]["system"] = "another machine"
    run.write_document(STATUS, status)
    assert run.status()["state"] == "running"
    run.write_document(STATUS, status | {"updated": "2020-01-01T00:00:00+00:00"})
    assert run.status()["state"] == "failed"


def left_running_elsewhere(folder, ahead=0):
    interrupted(folder)
    run, updated = RunDirectory(folder), datetime.now(timezone.utc) + timedelta(seconds=ahead)
    status = run.status() | {"state": "running", "updated": updated.isoformat()}
    status["driver"] |= {"system": "another machine", "host": "node7"}
    run.write_document(STATUS, status)
    return run, status


@pytest.mark.parametrize("clock_ahead", [0, 3600])
def test_a_driver_restarted_on_another_host_waits_and_resumes(
    tmp_path, monkeypatch, capsys, clock_ahead
):
    monkeypatch.setattr(liveness, "LONGEST_SILENCE", 1.5)
    run, _ = left_running_elsewhere(tmp_path, clock_ahead)
    epochs = []
    train(tmp_path, on_epoch=lambda record: epochs.append(record.epoch))
    assert (run.status()["state"], epochs) == ("finished", [2])
    assert "A driver on node7 was training" in capsys.readouterr().err


def test_a_driver_on_another_host_that_writes_again_is_a_rival(tmp_path, monkeypatch):
    run, status = left_running_elsewhere(tmp_path)
    status["step"] += 1
    monkeypatch.setattr(time, "sleep", lambda _: run.write_document(STATUS, status))
    with pytest.raises(ValueError, match="on node7 is training"):
        train(tmp_path)
    assert run.status() == status


def test_a_finished_run_is_never_overwritten_unasked(tmp_path):
    folder = tmp_path / "run"
    train(folder)
    before = contents(folder)
    with pytest.raises(ValueError, match=r"another run.*\nTo start again, pass --overwrite"):
        train(folder, lr=0.5)
    with pytest.raises(ValueError, match="pass --overwrite"):
        train(folder, lr=0.5, checkpoint_dir=str(tmp_path / "elsewhere"))
    assert contents(folder) == before
    assert train(folder, epochs=3).status()["step"] == 75
    assert train(folder, lr=0.5, epochs=1, overwrite=True).status()["step"] == 25
    assert scalars(folder / "tensorboard")["train/learning_rate"] == [
        (1, 0.5),
        (10, 0.5),
        (20, 0.5),
    ]
    shutil.rmtree(folder / "checkpoints")
    with pytest.raises(ValueError, match="pass --overwrite"):
        train(folder)


def interrupted(folder):
    def interrupt(record):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(folder, on_epoch=interrupt)


@pytest.mark.parametrize("earlier", [train, interrupted])
def test_a_job_that_is_refused_costs_an_earlier_run_nothing(tmp_path, earlier):
    earlier(tmp_path)
    status, checkpoints = RunDirectory(tmp_path).status(), contents(tmp_path / "checkpoints")
    for mistake in {"batch_size": 0}, {"label": "absent"}:
        with pytest.raises(ValueError, match=r"batch_size|absent"):
            train(tmp_path, overwrite=True, **mistake)
    with pytest.raises(ValueError, match="another run"):
        train(tmp_path, lr=0.5)
    assert RunDirectory(tmp_path).status() == status
    assert contents(tmp_path / "checkpoints") == checkpoints
    train(tmp_path, overwrite=True)
    assert not any(path.exists() for path in checkpoints)


@pytest.mark.parametrize("name", ["metrics.jsonl", "report.html", "findings.json"])
def test_files_that_no_run_wrote_are_replaced_only_when_asked(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(ValueError, match=f"holds no run, and a run would replace its {name}"):
        train(tmp_path)
    assert contents(tmp_path) == {tmp_path / name: b"mine"}
    assert train(tmp_path, overwrite=True).status()["state"] == "finished"


def test_a_run_goes_on_from_a_checkpoint_that_has_lost_its_early_history(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "PAGE_BYTES", 1)
    train(tmp_path)
    for page in tmp_path.glob("checkpoints/history-*"):
        page.unlink()
    with pytest.warns(UserWarning, match="lost the beginning of its history"):
        assert train(tmp_path, epochs=3).status()["step"] == 75


def test_the_report_splits_a_steps_time_before_an_epoch_has_ended(tmp_path):
    data = pa.table({"features": [[1e3, 1e3]] * 100, "label": [[1.0, 2.0]] * 100})
    with pytest.raises(Diverged):
        train(tmp_path, data, lr=1.0, loss="mse")
    run = RunDirectory(tmp_path)
    assert {each["record"] for each in run.records()} == {"step"}
    so_far = run.document(FINDINGS)["first_epoch"]
    assert so_far["step"] == len(run.records())
    assert so_far["seconds"] == pytest.approx(sum(each["seconds"] for each in run.records()))
    assert "Time in a step" in Path(write_report([run.location])).read_text("utf-8")


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("s3://key:hu/sh@bucket/a?token=hush", "s3://bucket/a"),
        ("hdfs://node:8020/user/bob@corp.com/run", "hdfs://node:8020/user/bob@corp.com/run"),
        ("abfs://container@account/run", "abfs://container@account/run"),
    ],
)
def test_a_uri_loses_its_secrets_and_nothing_else(given, shown):
    assert str(RunDirectory(given)) == shown


def test_a_failure_leaves_its_cause(tmp_path):
    data = pa.table({"features": [[1e3, 1e3]] * 100, "label": [[1.0, 2.0]] * 100})
    with pytest.raises(Diverged):
        train(tmp_path, data, lr=1.0, loss="mse")
    status = RunDirectory(tmp_path).status()
    assert status["state"] == "failed"
    assert f"diverged at step {status['step'] + 1}" in status["cause"]
    assert "diverged" in (tmp_path / "report.html").read_text()


def test_trouble_with_the_records_costs_neither_the_run_nor_a_record(tmp_path, monkeypatch, capsys):
    tries = []

    def full(record):
        tries.append(record)
        raise OSError("no space left")

    def mend(record):
        wait_for(lambda: len(tries) > 1)
        monkeypatch.undo()

    monkeypatch.setattr(streams, "to_json", full)
    run = train(tmp_path, on_epoch=mend)
    assert len(run.records()) == 52
    assert capsys.readouterr().err.count("could not write the records: no space left") == 1


def test_skipped_rows_are_counted_and_logged(tmp_path):
    data = pa.concat_tables([rows(), pa.table([[100], [None], ["low"]], schema=rows().schema)])
    with pytest.warns(UserWarning, match="skipped"):
        run = train(tmp_path, data, handle_invalid="skip", validation=None)
    assert run.status()["skipped"] == 1
    assert b"1 invalid training rows were skipped" in run.read("run.log")
    found = run.document(FINDINGS)["predictions"]
    assert (found["part"], found["rows"]) == ("training", 100)


@pytest.mark.parametrize("loss", ["mse", "bce_with_logits"])
def test_the_worst_row_is_found_for_other_losses(tmp_path, loss):
    data = rows(names=(0.0, 1.0))
    run = train(tmp_path, data, model=sparkdl.Model(nn.Linear(2, 1), (2,)), loss=loss)
    found = run.document(FINDINGS)["predictions"]
    assert (found["worst"][0]["columns"]["id"], found["worst"][0]["label"]) == (7, 0)
    assert sorted(found["confusion"]) == [[0, 0, 50], [0, 1, 1], [1, 1, 49]] * (loss != "mse")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "holds no run"),
        ("[" * 100_000, "is damaged"),
        ('{"state": "finished"}', "is not sparkdl's"),
        ('{"version": 2}', "upgrade sparkdl"),
        ('{"version": 1, "state": "running", "driver": 3, "updated": 4}', "is damaged"),
    ],
    ids=range(5),
)
def test_what_is_no_status_is_refused(tmp_path, text, message):
    if text:
        (tmp_path / STATUS).write_text(text)
    with pytest.raises(ValueError, match=message):
        RunDirectory(tmp_path).status()


def test_a_status_imports_nothing_heavy(tmp_path):
    train(tmp_path)
    script = (
        "import sys; from sparkdl.job.run_directory import RunDirectory; "
        "RunDirectory(sys.argv[1]).status(); "
        "print({'numpy', 'pyarrow', 'pyspark'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], cwd=ROOT) == b"set()\n"


@pytest.mark.full
@pytest.mark.usefixtures("store")
def test_a_run_in_s3_is_stopped_and_resumed_and_keeps_its_secret(request):
    run = RunDirectory(uri(request.getfixturevalue("endpoint"), "runs/far"))

    def stop(record):
        if record.epoch == 1:
            run.request_stop()

    train(run.location, epochs=10_000, on_epoch=stop)
    assert run.status()["state"] == "stopped"
    epochs = run.status()["epoch"] + 1
    train(run.location, epochs=epochs)
    steps = [each["step"] for each in run.records() if each["record"] == "step"]
    assert steps == list(range(1, 25 * epochs + 1))
    assert len(Folder(run.within("tensorboard")).names()) == 1
    assert write_report([run.location]) == "s3://runs/far/report.html"
    for name in "report.html", "run.log", "run.json", "status.json":
        assert b"hush" not in run.read(name)


@pytest.mark.usefixtures("spark")
def test_a_job_trains_into_a_uri_and_examines_on_the_executors(job, config, tmp_path):
    settings = [f"output.dir={(tmp_path / 'far').as_uri()}"]
    assert "far/report.html" in job("train", config, settings=settings)
    run = RunDirectory(tmp_path / "far")
    assert run.status()["state"] == "finished"
    assert sorted(run.document(FINDINGS)["predictions"]["confusion"]) == [[0, 0, 20], [1, 1, 20]]
    configuration = run.document(SETTINGS)["configuration"]
    assert (configuration["optimizer"]["lr"], configuration["training"]["seed"]) == (0.1, 0)
    assert json.loads(job("evaluate", config, settings=settings))["accuracy"] == 1
