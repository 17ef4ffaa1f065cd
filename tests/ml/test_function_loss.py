import numpy as np
import pytest
from pyspark.ml.linalg import Vectors

from sparkdl.spark import NeuralClassificationModel, NeuralClassifier


def nll(output, label):
    return -output.log_softmax(1).gather(1, label.long()[:, None])


def test_an_estimator_takes_a_function_and_its_model_saves(spark, tmp_path):
    rows = [(Vectors.dense(i % 3, i % 5), float(i % 3)) for i in range(30)]
    frame = spark.createDataFrame(rows, ["features", "label"])
    estimator = NeuralClassifier(network=[4], epochs=3, numWorkers=1)
    usual, own = estimator.fit(frame), estimator.setLoss(nll).fit(frame)
    with pytest.raises(ValueError, match="cannot be saved until a fit has traced it"):
        estimator.save(str(tmp_path / "estimator"))
    own.save(str(tmp_path / "model"))
    loaded = NeuralClassificationModel.load(str(tmp_path / "model"))
    assert loaded.getLoss() == own.getLoss()
    for name, array in loaded.model.state_dict().items():
        np.testing.assert_allclose(array, usual.model.state_dict()[name], atol=1e-5)
