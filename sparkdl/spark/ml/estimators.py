"""The estimators: from Params and a DataFrame to a `TrainConfig` and its source."""

import copy
import hashlib
import inspect
import json
import math
from abc import abstractmethod
from contextlib import closing
from dataclasses import replace
from typing import Any, ClassVar

from pyspark.ml import Estimator
from pyspark.sql import DataFrame

from sparkdl import _checks, losses, nn, zoo
from sparkdl.data import Field, kinds
from sparkdl.graph import Graph, Shape
from sparkdl.interop import is_torch_module
from sparkdl.model import Model, saving, state_of
from sparkdl.model.model import from_state
from sparkdl.model.state import Description, State
from sparkdl.optim import config
from sparkdl.optim.schedules import Schedule
from sparkdl.spark.frames import SparkSource
from sparkdl.spark.ml.dataset_stats import DatasetStats
from sparkdl.spark.ml.models import NeuralClassificationModel, NeuralModel, NeuralRegressionModel
from sparkdl.spark.ml.params import (
    ClassifierParams,
    HasNetwork,
    NeuralParams,
    RegressorParams,
    optimizer_of,
    with_accessors,
)
from sparkdl.spark.ml.persistence import Persistent
from sparkdl.spark.turns import turn
from sparkdl.training.config import TrainConfig
from sparkdl.training.driver import train
from sparkdl.training.inputs.fields import grouped
from sparkdl.training.inputs.pytorch import imported
from sparkdl.training.objective import takes_all

FEWEST_EPOCHS, FEWEST_STEPS = 10, 500  # when `epochs` is not set


class NeuralEstimator(Estimator[Any], NeuralParams, HasNetwork, Persistent):
    _fitted: ClassVar[type[NeuralModel]]
    _usual_task: ClassVar[str]

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self.setParams(**params)

    @abstractmethod
    def _perceptron(self, stats: DatasetStats, shape: Shape) -> Model:
        """The network for a `network` that is not set, or that lists hidden widths."""

    @abstractmethod
    def _adapt(self, model: Model, stats: DatasetStats) -> None:
        """Suits the model to the labels, or refuses it with this loss."""

    def _fit(self, dataset: DataFrame) -> NeuralModel:
        label, weight = self._value("labelCol"), self._value("weightCol") or None
        columns = [*_flattened(self._features()), label]
        stats = DatasetStats(dataset, columns, weight, self._value("validationIndicatorCol"))
        # Parallel fits would otherwise share a cache, which the first to end would drop.
        with turn(dataset.sparkSession), closing(stats):
            stats.require_weight()
            model = self._model(stats)
            self._adapt(model, stats)
            fitted = self._fitted(model)._resetUid(self.uid)
            arguments = {
                "loss": losses.from_config(self._value("loss")),
                "optimizer": _at_rate(
                    optimizer_of(self._value("optimizer")), self._value("learningRate")
                ),
                "batch_size": self._value("batchSize"),
                "epochs": self._value("epochs") or self._enough_epochs(stats),
                "features": self._features(),
                "label": label,
                "weight": weight,
                "handle_invalid": self._value("handleInvalid"),
                "workers": self._value("numWorkers"),
                "seed": self._value("seed"),
            }
            if shards := self._value("numShards"):
                arguments["shards"] = shards
            training, validation = stats.parts()
            settings = TrainConfig.of(model, validation is not None, progress=False, **arguments)
            source = SparkSource([training] if validation is None else [training, validation])
            settings = settings.traced(state_of(model), source)
            (arguments["loss"],) = settings.objective.losses
            if root := self._value("checkpointDir"):
                name = identity(model, arguments, stats)
                settings = replace(settings, checkpoint_dir=f"{root.rstrip('/')}/{name}")
            fitted.history = train(model, source, settings)
        self._copyValues(fitted)
        if takes_all(arguments["loss"]):  # as data, so that the model can be saved
            fitted._set(loss=arguments["loss"])
        return fitted

    def _model(self, stats: DatasetStats) -> Model:
        network, shape, seed = map(self._value, ("network", "inputShape", "seed"))
        if is_torch_module(network):
            groups = [tuple(_flattened([each])) for each in self._features()]
            return imported(network, groups, stats.schema, shape, stats.shapes)
        if isinstance(network, nn.Module):
            if not shape:
                inputs = self._inputs_of(network)
                if not _has_tables(network):
                    stats.require_numbers(inputs)
                shape = stats.shapes(inputs)
            return Model(network, shape, seed)
        if not isinstance(network, Model | Graph):
            if shape and isinstance(shape[0], list):
                _checks.refuse("inputShape", "one shape, since no network is given", shape)
            joined = grouped("featuresCols", self._features(), 1, "inputs")
            shape = tuple(shape or stats.shapes(joined)[0])
            if self._value("handleInvalid") == "skip":
                weight = self._value("weightCol")
                weights = [Field((weight,), (), "float32", "weight")] if weight else []
                stats.skip_invalid([Field(joined[0], shape, "float32"), *weights])
            return self._perceptron(stats, shape)
        if isinstance(network, Model):
            model = copy.deepcopy(network)
        else:
            model = from_state(State(Description(network, "float32")))
            model.reset(seed)
        traced = [list(each.shape) for each in state_of(model).graph.inputs]
        if shape and traced not in (shape, [shape]):
            _checks.refuse("inputShape", f"the network's own, {model.input_shape}", shape)
        return model

    def _inputs_of(self, network: nn.Module) -> list[tuple[str, ...]]:
        """The columns of each input that `forward` asks for."""
        asked = inspect.signature(getattr(network, "forward", lambda: None)).parameters.values()
        count = sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in asked)
        return grouped("featuresCols", self._features(), count or 1, "inputs")

    def _layers(self, shape: Shape, outputs: int) -> nn.Sequential:
        width = min(max(2 ** math.ceil(math.log2(math.prod(shape) + outputs) + 1), 64), 256)
        hidden = self._value("network")
        body = zoo.mlp(outputs, (width, width // 2) if hidden is None else hidden)
        return nn.Sequential({"standardize": nn.Standardize(), "body": body})

    def _enough_epochs(self, stats: DatasetStats) -> int:
        steps = math.ceil(max(stats.rows(), 1) / self._value("batchSize"))
        return max(FEWEST_EPOCHS, math.ceil(FEWEST_STEPS / steps))

    def _task(self) -> str:
        """A function is taken to suit the estimator."""
        loss = self._value("loss")
        return self._usual_task if takes_all(loss) else losses.from_config(loss).task


@with_accessors
class NeuralClassifier(NeuralEstimator, ClassifierParams):
    """Learns labels that are whole numbers from 0, or text. docs/spark-ml.md lists the Params."""

    _fitted, _usual_task = NeuralClassificationModel, "classes"

    def _perceptron(self, stats: DatasetStats, shape: Shape) -> Model:
        label, names = self._value("labelCol"), None
        loss = losses.from_config(self._value("loss"))
        if self._task() != "classes":
            outputs = 1
        elif kinds.is_text(stats.types[label]):
            outputs = max(2, len(names := stats.class_names(label)))
        else:
            outputs = max(2, stats.classes(label, getattr(loss, "ignore_index", None)))
        network = self._layers(shape, outputs)
        if isinstance(loss, losses.NLLLoss):
            network.append(nn.LogSoftmax(1))
        model = Model(network, shape, self._value("seed"))
        model.class_names = names or None
        return model

    def _adapt(self, model: Model, stats: DatasetStats) -> None:
        task, output = self._task(), state_of(model).output_shapes[0]
        if task == "regression" or (task == "binary" and output not in ((), (1,))):
            expected = 'one for classes, or "bce_with_logits" and a single logit'
            _checks.refuse("loss", expected, self._value("loss"))
        if not kinds.is_text(stats.types[self._value("labelCol")]):
            model.class_names = None  # predictions are to be numbers, like the labels


@with_accessors
class NeuralRegressor(NeuralEstimator, RegressorParams):
    """Learns a number, or an array of them. docs/spark-ml.md lists the Params."""

    _fitted, _usual_task = NeuralRegressionModel, "regression"

    def _perceptron(self, stats: DatasetStats, shape: Shape) -> Model:
        label = self._value("labelCol")
        (target,) = stats.shapes([[label]])
        layers = {
            **dict(self._layers(shape, math.prod(target)).named_children()),
            "rescale": nn.Rescale(*stats.scale(label)),
            "unflatten": nn.Unflatten(1, target),
        }
        return Model(nn.Sequential(layers), shape, self._value("seed"))

    def _adapt(self, model: Model, stats: DatasetStats) -> None:
        if self._task() != "regression":
            _checks.refuse("loss", 'one for quantities, such as "mse"', self._value("loss"))


def _flattened(features: list[Any]) -> list[str]:
    return [n for each in features for n in ([each] if isinstance(each, str) else _flattened(each))]


def _has_tables(network: nn.Module) -> bool:
    children = (child for _, child in network.named_children())
    return isinstance(network, nn.Embedding | nn.EmbeddingBag) or any(map(_has_tables, children))


def _at_rate(described: Any, rate: float | None) -> Any:
    """An optimizer or a schedule, with `rate` as the number that it starts from."""
    if rate is None:
        return described
    inner = described.lr
    return replace(described, lr=_at_rate(inner, rate) if isinstance(inner, Schedule) else rate)


def identity(model: Model, arguments: dict[str, Any], stats: DatasetStats) -> str:
    """Differs between folds and between parameter maps, but not between runs of a program."""
    settings = arguments | {
        "loss": losses.to_config(arguments["loss"]),
        "optimizer": config.to_config(arguments["optimizer"]),
        "data": stats.fingerprint(),
        "workers": None if "shards" in arguments else arguments["workers"],
    }
    described = saving.identity(state_of(model)) + json.dumps(settings).encode()
    return hashlib.sha256(described).hexdigest()[:16]
