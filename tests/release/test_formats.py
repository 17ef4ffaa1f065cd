"""What a released sparkdl saved opens whole in this one."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from pyspark.ml import Pipeline, PipelineModel

import sparkdl
from sparkdl.graph.primitive import PRIMITIVES
from sparkdl.model import saving
from sparkdl.model.manifest import VERSION
from sparkdl.primitives.elementwise import ARITY, Elementwise
from sparkdl.spark import NeuralClassificationModel
from tests.release import retrieval_samples, samples

FORMATS = {
    int(folder.name.removeprefix("format")): folder
    for folder in sorted(Path(__file__).parent.glob("format[0-9]*"))
}


@pytest.fixture(params=FORMATS)
def folder(request):
    return FORMATS[request.param]


@pytest.fixture
def expected(folder):
    return json.loads((folder / "expected.json").read_text())


@pytest.mark.parametrize("version", FORMATS)
def test_the_samples_have_their_folders_version(version):
    folder = FORMATS[version]
    manifests = [folder / "model" / "model.json", *folder.glob("checkpoints/step-*.json")]
    stages = folder.glob("*/stages/*Neural*/metadata/part-*")
    headers = [json.loads(path.read_text()) for path in (*manifests, *stages)]
    assert [each.get("sparkdl", each)["version"] for each in headers] == [version] * 4


def test_a_model_opens_and_is_saved_again(folder, expected, tmp_path):
    copy = shutil.copytree(folder / "model", tmp_path / "model")
    sparkdl.load(copy).save(copy)
    for model in map(sparkdl.load, (folder / "model", copy)):
        np.testing.assert_allclose(model.predict(*samples.inputs()), expected["model"], atol=1e-12)
        assert model.class_names == ["no", "perhaps", "yes"]
        assert model.vocabularies == {(1, 0): ["fig", "pear", "plum"]}
    if folder != FORMATS[1]:
        found = sparkdl.load(folder / "later-model").predict(*samples.inputs())
        np.testing.assert_allclose(found, expected["later-model"], atol=1e-12)
        found = sparkdl.load(folder / "text-model").predict(*samples.PAIRS)
        np.testing.assert_allclose(found, expected["text-model"], atol=1e-12)
        found = sparkdl.load(folder / "int8-model").predict(samples.wave(samples.WIDE))
        np.testing.assert_allclose(found, expected["int8-model"], atol=1e-12)
        for name, found in samples.table_scores(sparkdl.load(folder / "table-model")).items():
            np.testing.assert_allclose(found, expected["table-model"][name], atol=1e-5)


@pytest.mark.parametrize("version", sorted(FORMATS.keys() - {1}))
def test_two_towers_open(version):
    found = sparkdl.load(FORMATS[version] / "towers-model").predict(*retrieval_samples.PAIRS)
    expected = json.loads((FORMATS[version] / "towers.json").read_text())
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("version", sorted(FORMATS.keys() - {1}))
def test_a_recommender_opens(version, spark):
    fitted = sparkdl.spark.NeuralRecommenderModel.load(str(FORMATS[version] / "recommender"))
    expected = json.loads((FORMATS[version] / "recommender.json").read_text())
    for user, best in enumerate(retrieval_samples.recommendations(fitted, spark)):
        assert dict(best) == pytest.approx(dict(expected[user]), abs=2e-4)


def test_the_current_formats_samples_hold_every_primitive(tmp_path):
    """Those that are saved, or else those that will be."""
    if not (folder := FORMATS.get(VERSION)):
        samples.untrained().save((folder := tmp_path) / "model")
        samples.later().save(folder / "later-model")
        samples.in_int8().save(folder / "int8-model")
        samples.for_tables().save(folder / "table-model")
        retrieval_samples.write_towers(folder)
    names = "model", "later-model", "int8-model", "table-model", "towers-model"
    graphs = [sparkdl.load(folder / name)._state.graph for name in names]
    used = [node.primitive for graph in graphs for node in graph.nodes]
    assert PRIMITIVES.keys() - {each.name for each in used} == {"registered", "registered_loss"}
    functions = {each.function for each in used if isinstance(each, Elementwise)}
    assert all(name.endswith("_gradient") for name in ARITY.keys() - functions)


def test_a_models_identity_is_the_first_releases():
    """An estimator's `checkpointDir` is searched by it, so with another a fit would start anew."""
    folder = FORMATS[1] / "model"
    assert saving.identity(sparkdl.load(folder)._state) == (folder / "model.json").read_bytes()


def test_a_checkpoint_resumes(folder, expected, tmp_path):
    copy, taken = shutil.copytree(folder / "checkpoints", tmp_path / "checkpoints"), []
    history = samples.train(samples.untrained(), 2, checkpoint_dir=copy, on_step=taken.append)
    assert [step.step for step in taken] == [4, 5, 6]
    np.testing.assert_allclose([step.loss for step in history.steps], expected["losses"], atol=1e-9)


def test_pipelines_open_fitted_and_unfitted(spark, folder, expected):
    fitted = PipelineModel.load(str(folder / "fitted-pipeline"))
    pipelines = [fitted, Pipeline.load(str(folder / "pipeline")).fit(samples.frame(spark))]
    if folder != FORMATS[1]:
        stage = NeuralClassificationModel.load(str(folder / "overwritten-stage"))
        pipelines.append(PipelineModel([fitted.stages[0], stage]))
    for each in pipelines:
        found = samples.probabilities(each, spark)
        np.testing.assert_allclose(found, expected["pipeline"], atol=1e-6)
