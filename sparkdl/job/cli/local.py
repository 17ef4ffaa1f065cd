"""The commands that start no Spark of their own. Each imports only what it needs."""

import json
import time
from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

import sparkdl
from sparkdl import _checks
from sparkdl.job.run_directory import STATUS, RunDirectory

STOP_SECONDS = 300  # that `stop` waits for the driver to leave


def demo(output: Path, data: Path | None) -> None:
    from sparkdl.job.demo import run

    run(output, data)


def status(run: str, as_json: bool) -> None:
    found = RunDirectory(run).status()
    print(json.dumps(found) if as_json else _in_words(found))


def stop(run: str) -> None:
    """Returns once the driver has left, so that a script may train again at once."""
    directory = RunDirectory(run)
    if (found := directory.status())["state"] == "running":
        directory.request_stop()
        print("Waiting for the driver to write a checkpoint", flush=True)
        deadline = time.monotonic() + STOP_SECONDS
        while (found := directory.status())["state"] == "running":
            if time.monotonic() > deadline:
                raise TimeoutError(
                    f"the run has not stopped in {STOP_SECONDS} s; it will after its next step"
                )
            time.sleep(0.25)
    print(_in_words(found))


def report(runs: Sequence[str], output: str | None) -> None:
    from sparkdl.job.report import write_report

    print(f"The report is in {write_report(runs, output)}")


def export(model: str, file: Path, overwrite: bool) -> None:
    if file.suffix.lower() != ".onnx":
        _checks.refuse("FILE", "a name that ends in .onnx", str(file))
    if file.exists() and not overwrite:
        raise ValueError(f"FILE: {file} exists; choose another, or pass --overwrite")
    if (run := RunDirectory(model)).path and run.path.is_file():
        raise ValueError(f"MODEL: expected a run directory or a saved model, got the file {model}")
    if {"model", STATUS}.intersection(run.folder.names()):
        model = run.trained_model()
    sparkdl.to_onnx(sparkdl.load(model), file)
    print(f"The model is in {file}")


def pack(archive: Path, packages: Sequence[str]) -> None:
    from sparkdl.job.pack import pack

    pack(archive, packages)
    print(
        f"Submit with --archives {archive}#environment "
        "--conf spark.pyspark.python=./environment/bin/python"
    )


def _in_words(found: Mapping[str, Any]) -> str:
    parts = [found["state"]]
    if found.get("step"):
        total = f" of {found['steps']:,}" if found.get("steps") else ""
        parts += [f"step {found['step']:,}{total}", f"epoch {found['epoch']}"]
    if found.get("loss") is not None:
        parts.append(f"loss {found['loss']:.4g}")
    if found["state"] == "running" and found.get("seconds_left") is not None:
        parts.append(f"{timedelta(seconds=round(found['seconds_left']))} left")
    metrics = found.get("metrics", {}).items()
    figures = [f"{name} {value:.4g}" for name, value in metrics if value is not None]
    counts = {"recoveries": len(found.get("recoveries", ())), "rows skipped": found.get("skipped")}
    lines = [
        ", ".join(parts),
        "last epoch: " + ", ".join(figures) if figures else "",
        ", ".join(f"{name}: {count:,}" for name, count in counts.items() if count),
        found.get("cause"),
    ]
    return "\n".join(filter(None, lines))
