"""The training job."""

from typing import Any

import sparkdl
from sparkdl._credentials import without_credentials
from sparkdl.job import rows, table, traced_loss
from sparkdl.job.config import Config
from sparkdl.job.network import initial_model, with_data
from sparkdl.job.recording.recorder import RunRecorder
from sparkdl.job.recording.settings import resolved
from sparkdl.job.run_directory import RunDirectory
from sparkdl.job.user_code import training_arguments
from sparkdl.model import state_of
from sparkdl.spark.submission import in_cluster_mode
from sparkdl.training.objective import Objective, takes_all


def run(config: Config, overwrite: bool = False, in_process: bool = False) -> None:
    directory = RunDirectory(config.output)

    # Whatever can be refused without Spark is refused before it starts.
    refuse_places_that_vanish(config)
    network = initial_model(config.model)
    arguments = table.defaults(network) | training_arguments(config)
    if isinstance(network, sparkdl.Model):
        _check_loss(network, arguments, len(config.data.columns.labels))
    rows.of_training(config, None)
    recorder = RunRecorder(directory, resolved(config), overwrite, config.mlflow)

    with recorder, rows.session(f"sparkdl train {directory.name}", in_process) as spark:
        config = rows.with_image_parts(spark, config)
        model = with_data(network, config, spark)
        training, validation = rows.to_train(spark, config, model)
        if model is None:
            model, chosen = table.default_model(config, training, recorder.on_log)
            arguments = chosen | arguments
        elif rows.encoding_of(model):
            table.grow(model, training)
        traced = recorder.train(
            model,
            training.frame,
            validation=None if validation is None else validation.frame,
            **arguments | training.column_arguments(model),
        )
        traced_loss.save(config, directory, traced)
    announce(recorder, directory, "The model is in", "model")


def announce(recorder: RunRecorder, directory: RunDirectory, words: str, result: str) -> None:
    if recorder.status["state"] == "stopped":
        print(f"Stopped after step {recorder.status['step']:,}. Train again to go on from there.")
    else:
        print(f"{words} {without_credentials(directory.within(result))}")
    print(f"The report is {without_credentials(directory.report)}")


def _check_loss(model: sparkdl.Model, arguments: dict[str, Any], labels: int) -> None:
    loss, shapes = arguments.get("loss", "cross_entropy"), state_of(model).output_shapes
    labels = labels if takes_all(loss) else min(labels, 1) * len(shapes)
    Objective.of(loss, arguments.get("loss_weights"), None, shapes, labels)


def refuse_places_that_vanish(config: Config) -> None:
    if config.relative_places and in_cluster_mode():
        key, place = next(iter(config.relative_places.items()))
        raise ValueError(
            f"{key}: in cluster deploy mode, {place!r} is in the driver's container and would "
            f"vanish with it. Give a URI, as in --set {key}=hdfs:///team/run, or an absolute path "
            "on a volume that every node mounts"
        )
