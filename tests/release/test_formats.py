"""What a released sparkdl saved opens whole in this one."""

import json
import shutil
from pathlib import Path

import numpy as np
from pyspark.ml import Pipeline, PipelineModel

import sparkdl
from sparkdl.graph.primitive import PRIMITIVES
from tests.release import samples

FOLDER = Path(__file__).with_name("format1")
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


def test_a_model_opens():
    model = sparkdl.load(FOLDER / "model")
    np.testing.assert_allclose(model.predict(*samples.inputs()), EXPECTED["model"], atol=1e-12)
    assert model.class_names == ["no", "perhaps", "yes"]
    assert model.vocabularies == {(1, 0): ["fig", "pear", "plum"]}


def test_the_sample_holds_every_layers_primitives():
    saved = json.loads((FOLDER / "model" / "model.json").read_text())
    used = {node["primitive"]["op"] for node in saved["model"]["graph"]["nodes"]}
    assert PRIMITIVES.keys() - used == {"registered", "matches"}  # users' own, and ONNX's


def test_a_checkpoint_resumes(tmp_path):
    folder, taken = shutil.copytree(FOLDER / "checkpoints", tmp_path / "checkpoints"), []
    history = samples.train(samples.untrained(), 2, checkpoint_dir=folder, on_step=taken.append)
    assert [step.step for step in taken] == [4, 5, 6]
    np.testing.assert_allclose([step.loss for step in history.steps], EXPECTED["losses"], atol=1e-9)


def test_pipelines_open_fitted_and_unfitted(spark):
    fitted = PipelineModel.load(str(FOLDER / "fitted-pipeline"))
    refitted = Pipeline.load(str(FOLDER / "pipeline")).fit(samples.frame(spark))
    for each in (fitted, refitted):
        found = samples.probabilities(each, spark)
        np.testing.assert_allclose(found, EXPECTED["pipeline"], atol=1e-6)
