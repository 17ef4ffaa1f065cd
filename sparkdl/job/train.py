"""The training job."""

from contextlib import closing

import sparkdl
from sparkdl.job import rows
from sparkdl.job.config import Config
from sparkdl.job.network import initial_model
from sparkdl.job.run_directory import MetricsLog, RunDirectory
from sparkdl.spark.session import job_session


def run(config: Config, overwrite: bool = False) -> None:
    data, directory = config.data, RunDirectory(config.output)
    arguments = {"checkpoint_dir": directory.checkpoints, **config.training}
    # With checkpoints, it is `fit` that tells more of the same run from another, which it refuses.
    resumes = "checkpoint_dir" in config.training or any(directory.checkpoints.glob("*"))
    if directory.model.exists() and not (overwrite or resumes):
        raise ValueError(
            f"output.dir: {directory.path} holds a finished run; "
            "choose another folder, or pass --overwrite"
        )

    # Whatever can be refused without Spark is refused before it starts.
    model = initial_model(config.model)
    training_source = rows.describe(config, model, "data.train", data.train)
    validation_source = None
    if data.validation is not None:
        validation_source = rows.describe(config, model, "data.validation", data.validation)
    directory.claim()

    with job_session(f"sparkdl train {directory.path.name}") as spark:
        training, validation = rows.read(spark, training_source), None
        if validation_source is not None:
            validation = rows.read_like(spark, validation_source, training)
        elif data.validation_fraction is not None:
            training, validation = rows.hold_out(
                training, data.validation_fraction, data.validation_seed
            )
        if overwrite:
            directory.discard_checkpoints()
        with closing(MetricsLog(directory)) as log:
            sparkdl.fit(
                model,
                training.frame,
                validation=None if validation is None else validation.frame,
                on_step=log.on_step,
                on_epoch=log.on_epoch,
                **training.column_arguments(model),
                **arguments,
            )
        model.save(directory.model)
    print(f"The model is in {directory.model}, and its metrics are in {directory.metrics}")
