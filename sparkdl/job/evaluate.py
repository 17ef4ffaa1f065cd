"""The evaluation job."""

import inspect
from pathlib import Path

import sparkdl
from sparkdl.job import rows, table, traced_loss
from sparkdl.job.config import TABLE, Config, locate, require_existing
from sparkdl.job.network import trained_model
from sparkdl.job.run_directory import RunDirectory, to_json


def run(config: Config, data: str | None = None, in_process: bool = False) -> None:
    """Prints the loss and metrics on `data`, or on the rows that training validated with."""
    directory = RunDirectory(config.output)
    model = trained_model(config.model, directory)
    if data is not None:
        require_existing("DATA", data := locate(data, Path.cwd()))
    shared = inspect.signature(sparkdl.evaluate).parameters
    given = table.defaults(model) | traced_loss.arguments(config, directory)
    arguments = {name: x for name, x in given.items() if name in shared}
    with rows.session(f"sparkdl evaluate {directory.name}", in_process) as spark:
        if data is None:
            labelled = _validation_rows(spark, rows.with_image_parts(spark, config), model)
        else:
            labelled = rows.read(spark, rows.describe(config, model, "DATA", data))
        labelled = labelled.spelled_for(model)
        result = sparkdl.evaluate(
            model, labelled.frame, **labelled.column_arguments(model), **arguments
        )
    print(to_json(result))


def _validation_rows(spark: rows.Session, config: Config, model: sparkdl.Model) -> rows.SourceFrame:
    data = config.data
    if data.validation is not None:
        return rows.read(spark, rows.describe(config, model, "data.validation", data.validation))
    if data.validation_fraction is None:
        raise ValueError("the configuration has no validation rows, so name some after CONF.toml")
    # The hash that holds a row out is of its values, so they must have the types of training.
    as_trained = None if config.model.network == TABLE else model
    everything = rows.read(spark, rows.describe(config, as_trained, "data.train", data.train))
    return rows.hold_out(everything, data.validation_fraction, data.validation_seed)[1]
