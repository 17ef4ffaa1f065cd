"""A column of texts as a column of vectors."""

from typing import Any

from pyspark.ml import Transformer
from pyspark.ml.param import shared
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from sparkdl import _checks, zoo
from sparkdl._storage import Location
from sparkdl.model import Model, state_of
from sparkdl.spark import heads
from sparkdl.spark.ml.models import as_vector
from sparkdl.spark.ml.params import BaseParams, with_accessors
from sparkdl.spark.ml.persistence import Persistent
from sparkdl.spark.scoring import scored


@with_accessors
class TextEmbedder(Transformer, BaseParams, shared.HasInputCol, shared.HasOutputCol, Persistent):
    """Adds `outputCol`, the model's output for the text in `inputCol`, as an ML vector.

    `model` is a `sparkdl.Model` with a tokenizer, or a name or a folder for `zoo.pretrained`.
    It is saved with the stage.
    """

    def __init__(self, model: Model | Location, **params: Any) -> None:
        super().__init__()
        self._setDefault(inputCol="text", outputCol="embedding")
        self.setParams(**params)
        self.model = model if isinstance(model, Model) else zoo.pretrained(model)
        state = state_of(self.model)
        if not state.description.tokenizer or [len(x) for x in state.output_shapes] != [1]:
            _checks.refuse("model", "a text model that gives one vector for each row", self.model)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        state, name = state_of(self.model), self._value("outputCol")
        # On a stream, VectorAssembler cannot look at a row to learn the size.
        size = {"ml_attr": {"num_attrs": state.output_shapes[0][0]}}
        return scored(
            state,
            dataset,
            self._value("inputCol"),
            self._value("handleInvalid"),
            heads.vectors,
            T.StructType().add("values", T.ArrayType(T.DoubleType())),
            {name: lambda result: as_vector(result).alias(name, metadata=size)},
        )
