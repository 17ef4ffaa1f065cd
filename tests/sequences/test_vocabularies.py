import numpy as np
import pyarrow as pa

import sparkdl
from sparkdl import nn


def test_the_vocabulary_gives_the_ids_that_predict_takes():
    model = sparkdl.Model(nn.Embedding(4, 2), ())
    table = pa.table({"features": ["pear", "fig", "pear"], "label": [[0.0, 0.0]] * 3})
    sparkdl.fit(model, table, "mse", progress=False)
    assert model.vocabularies == {(0, 0): ["fig", "pear"]}
    by_id = np.square(model.predict([2, 1, 2])).mean()
    np.testing.assert_allclose(sparkdl.evaluate(model, table, "mse")["loss"], by_id, rtol=1e-6)
