"""The scoring job."""

from dataclasses import replace
from pathlib import Path

from sparkdl._credentials import without_credentials
from sparkdl.job import rows
from sparkdl.job.config import Config, locate
from sparkdl.job.destination import check_replaceable
from sparkdl.job.network import trained_model
from sparkdl.job.run_directory import RunDirectory
from sparkdl.spark import score, sources
from sparkdl.spark.session import job_session


def run(config: Config, data: str, output: str, overwrite: bool = False) -> None:
    """Writes each row of `data` to `output`, with a column `prediction`."""
    directory = RunDirectory(config.output)
    model = trained_model(config.model, directory)
    if config.layer:
        model = model.extract(config.layer)
    source = rows.unlabelled(rows.describe(config, model, "DATA", locate(data, Path.cwd())))
    destination = locate(output, Path.cwd())
    sources.check_destination(destination)
    replacing = check_replaceable(destination, source.location, overwrite)
    with job_session(f"sparkdl predict {directory.name}") as spark:
        unscored = rows.read(spark, replace(source, keep_cells=True))
        scored = score(
            model,
            unscored.frame,
            features=unscored.column_arguments(model)["features"],
            handle_invalid=config.training.get("handle_invalid", "error"),
        )
        sources.write(sources.as_written(scored), destination, replacing, config.escape_formulas)
    folder = "" if destination.startswith("table:") else "the folder "
    print(f"The predictions are in {folder}{without_credentials(destination)}")
