"""Recorded runs that train in this process, with no Spark."""

import numpy as np
import pyarrow as pa

import sparkdl
from sparkdl import nn, optim
from sparkdl.job.recording.recorder import RunRecorder
from sparkdl.job.run_directory import RunDirectory


def rows(names=("low", "high"), column="features"):
    """100 rows whose first feature tells the class, but for row 7, whose label is wrong."""
    label = np.arange(100) % 2
    features = np.random.default_rng(0).normal(size=(100, 2)) * 0.3
    features[:, 0] += 4 * label - 2
    label[7] = 0
    return pa.table(
        {"id": range(100), column: features.tolist(), "label": [names[i] for i in label]}
    )


def train(location, data=None, lr=0.02, model=None, overwrite=False, experiment=None, **arguments):
    run, data = RunDirectory(location), rows() if data is None else data
    arguments = {"epochs": 2, "batch_size": 4, "progress": False} | arguments
    plain = {key: value for key, value in arguments.items() if isinstance(value, int | str)}
    configuration = {"optimizer": {"lr": lr}, "training": plain}
    model = model or sparkdl.Model(nn.Linear(2, 2), input_shape=(2,))
    with RunRecorder(run, configuration, overwrite, experiment) as recorder:
        recorder.train(model, data, **{"validation": data, "optimizer": optim.SGD(lr)} | arguments)
    return run


def scalars(folder):
    """Each tag's (step, value) pairs, as TensorBoard reads them, with no repeat hidden."""
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    reader = EventAccumulator(str(folder), purge_orphaned_data=False).Reload()
    return {
        tag: [(event.step, event.value) for event in reader.Scalars(tag)]
        for tag in reader.Tags()["scalars"]
    }
