"""The evaluation job."""

import inspect
from pathlib import Path

import sparkdl
from sparkdl.job import rows, traced_loss
from sparkdl.job.config import Config, locate
from sparkdl.job.network import trained_model
from sparkdl.job.run_directory import RunDirectory, to_json
from sparkdl.spark.session import job_session


def run(config: Config, data: str | None = None) -> None:
    """Prints the loss and metrics on `data`, or on the rows that training validated with."""
    directory = RunDirectory(config.output)
    model = trained_model(config.model, directory)
    fraction = None
    if data is not None:
        source = rows.describe(config, model, "DATA", locate(data, Path.cwd()))
    elif config.data.validation is not None:
        source = rows.describe(config, model, "data.validation", config.data.validation)
    elif (fraction := config.data.validation_fraction) is not None:
        source = rows.describe(config, model, "data.train", config.data.train)
    else:
        raise ValueError("the configuration has no validation rows, so name some after CONF.toml")

    shared = inspect.signature(sparkdl.evaluate).parameters
    given = traced_loss.arguments(config, directory)
    arguments = {name: x for name, x in given.items() if name in shared}
    with job_session(f"sparkdl evaluate {directory.name}") as spark:
        labelled = rows.read(spark, source)
        if fraction is not None:
            _, labelled = rows.hold_out(labelled, fraction, config.data.validation_seed)
        result = sparkdl.evaluate(
            model, labelled.frame, **labelled.column_arguments(model), **arguments
        )
    print(to_json(result))
