"""What an operator is told of a run that did not simply finish."""

import errno
import signal
import subprocess
from functools import partial
from unittest.mock import Mock

import pytest
from py4j.protocol import Py4JError

import sparkdl
from sparkdl.job.cli.main import main
from sparkdl.job.command import exit_code
from sparkdl.job.recording.recorder import RunRecorder
from sparkdl.job.run_directory import RunDirectory
from sparkdl.job.submit import local_options, spark_submit
from tests.job.runs import train

# The signal arrives once the main thread is waiting in the JVM, as it does during an action.
SIGNALLED_IN_THE_JVM = """
import signal, sys, threading, time
from sparkdl.job.command import exit_code
from sparkdl.job.termination import terminate
from sparkdl.spark.session import job_session

def send(barrier):
    while not barrier.getNumberWaiting():
        time.sleep(0.05)
    signal.pthread_kill(threading.main_thread().ident, int(sys.argv[1]))

def job():
    with job_session("waiting") as spark:
        concurrent = spark._jvm.java.util.concurrent
        barrier = concurrent.CyclicBarrier(2)
        threading.Thread(target=send, args=[barrier], daemon=True).start()
        getattr(barrier, "await")(40, concurrent.TimeUnit.SECONDS)

signal.signal(signal.SIGTERM, terminate)
sys.exit(exit_code(job))
"""


class JavaErrorOfADeadJvm(Py4JError):
    __module__ = Py4JError.__module__

    def __str__(self):
        raise ConnectionRefusedError


def interrupt(folder, **arguments):
    with pytest.raises(KeyboardInterrupt):
        train(folder, epochs=9, on_epoch=Mock(side_effect=KeyboardInterrupt), **arguments)


def test_a_stopped_run_says_how_to_get_its_model(tmp_path, capsys):
    export = ["export", str(tmp_path / "run"), str(tmp_path / "m.onnx"), "--overwrite"]
    interrupt(tmp_path / "run")
    assert main(export) == 2
    assert "--set training.epochs=1 ends it" in capsys.readouterr().err
    train(tmp_path / "run", epochs=1)
    assert (main(export), capsys.readouterr().err) == (0, "")
    interrupt(tmp_path / "run", overwrite=True)
    assert main(export) == 0
    assert "is stopped, so its model is from when it last finished" in capsys.readouterr().err


def test_a_status_has_the_last_figures_and_explains_an_early_end(tmp_path, capsys):
    train(tmp_path, epochs=9, early_stopping=sparkdl.EarlyStopping(patience=1, min_delta=9))
    assert main(["status", str(tmp_path)]) == 0
    state, figures, cause = capsys.readouterr().out.splitlines()
    assert state.startswith("finished, step 50 of 225")
    assert figures.endswith("val_accuracy 0.99")
    assert cause.startswith("early stopping")


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (JavaErrorOfADeadJvm(), "Spark failed: its JVM has ended"),
        (Py4JError("aborted\n\tat A\nCaused by: java.io.IOException: full"), "Spark failed: full"),
    ],
    ids=["dead", "stack"],
)
def test_a_failure_of_sparks_is_recorded_by_its_cause(tmp_path, error, cause):
    with pytest.raises(Py4JError), RunRecorder(RunDirectory(tmp_path), {}):
        raise error
    status = RunDirectory(tmp_path).status()
    assert (status["state"], status["cause"]) == ("failed", cause)
    assert "Traceback" in (tmp_path / "run.log").read_text()


@pytest.mark.parametrize(("number", "code"), [(errno.ENOENT, 2), (errno.ENOSPC, 1)])
def test_a_full_disk_is_not_the_users_mistake(tmp_path, monkeypatch, number, code):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert exit_code(Mock(side_effect=OSError(number, "no"))) == code


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (ConnectionRefusedError(), "error: Spark failed: its JVM has ended\n"),
        (AttributeError("no context"), "error: AttributeError: no context\n"),
    ],
)
def test_a_spark_outside_site_packages_is_not_the_users_code(
    tmp_path, monkeypatch, capsys, error, cause
):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    code = compile("raise error", "/opt/spark/python/lib/py4j.zip/py4j/clientserver.py", "exec")
    assert exit_code(partial(exec, code, {"__name__": "py4j.clientserver", "error": error})) == 1
    assert capsys.readouterr().err.startswith(cause)


@pytest.mark.full
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_during_a_call_to_spark_is_no_failure(tmp_path, number):
    (script := tmp_path / "job.py").write_text(SIGNALLED_IN_THE_JVM)
    submit = [spark_submit(), *local_options(cores=1), script, str(int(number))]
    done = subprocess.run(submit, capture_output=True, text=True, timeout=600)
    assert done.returncode == 128 + number, done.stdout
