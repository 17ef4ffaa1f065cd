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


class Reader(nn.Module):
    def __init__(self):
        self.embedding, self.lengths = nn.Embedding(4, 2), nn.Lengths(3)
        self.gru = nn.GRU(2, 2, batch_first=True)

    def forward(self, ids):
        return self.gru(self.embedding(ids), lengths=self.lengths(ids))[1][-1]


def test_a_model_from_onnx_pads_as_it_did_before(tmp_path):
    model = sparkdl.Model(Reader(), (3,))
    sparkdl.to_onnx(model, tmp_path / "model.onnx")
    table = pa.table({"features": [[1], [0, 2]], "label": [0, 1]})
    found = sparkdl.evaluate(sparkdl.from_onnx(tmp_path / "model.onnx"), table)
    np.testing.assert_allclose(found["loss"], sparkdl.evaluate(model, table)["loss"], rtol=1e-6)
