"""The scoring job."""

from pathlib import Path

from sparkdl.job import rows
from sparkdl.job.config import Config, locate
from sparkdl.job.network import trained_model
from sparkdl.job.run_directory import RunDirectory
from sparkdl.spark import score, sources
from sparkdl.spark.session import job_session


def run(config: Config, data: str, output: str, overwrite: bool = False) -> None:
    """Writes each row of `data` to `output`, with a column `prediction`."""
    model = trained_model(config.model, RunDirectory(config.output).model)
    source = rows.unlabelled(rows.describe(config, model, "DATA", locate(data, Path.cwd())))
    destination = locate(output, Path.cwd())
    sources.check_destination(destination)
    _check_replaceable(Path(destination), Path(source.location), overwrite)
    with job_session(f"sparkdl predict {RunDirectory(config.output).name}") as spark:
        unscored = rows.read(spark, source)
        scored = score(
            model,
            unscored.frame,
            features=unscored.column_arguments(model)["features"],
            handle_invalid=config.training.get("handle_invalid", "error"),
        )
        sources.write(scored, destination, overwrite)
    print(f"The predictions are in {destination}")


def _check_replaceable(destination: Path, source: Path, overwrite: bool) -> None:
    """Spark deletes what it overwrites before it reads, so a slip here would lose files."""
    if source.is_relative_to(destination):
        raise ValueError(f"OUTPUT: {destination} holds the rows to score; choose another place")
    if not destination.exists():
        return
    kept = destination.is_file() or any(
        not each.name.startswith(("part-", "_", ".")) for each in destination.iterdir()
    )
    if kept:
        raise ValueError(
            f"OUTPUT: {destination} exists, and Spark did not write it; choose another"
        )
    if not overwrite:
        raise ValueError(f"OUTPUT: {destination} exists; choose another, or pass --overwrite")
