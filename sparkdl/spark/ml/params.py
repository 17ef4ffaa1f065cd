"""The Params. One that takes an object takes its JSON too, which a saved grid can hold."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

from pyspark.ml import Transformer
from pyspark.ml.param import Param, Params, shared

from sparkdl import _checks, losses
from sparkdl.graph import Graph
from sparkdl.interop import is_torch_module
from sparkdl.model import Model
from sparkdl.nn import Module
from sparkdl.optim import Optimizer, config

P = TypeVar("P", bound="BaseParams")

_FOR_SCORING = {
    *("featuresCol", "featuresCols", "handleInvalid", "inputCol", "outputCol"),
    *("predictionCol", "probabilityCol", "rawPredictionCol"),
    *("userCol", "itemCol", "coldStartStrategy", "excludeSeen"),
}


def optimizer_of(given: Any) -> Optimizer:
    if isinstance(given, Optimizer):
        return given
    return config.from_config({"name": given} if isinstance(given, str) else given)


def _param(name: str, doc: str, check: Callable[[str, Any], Any]) -> "Param[Any]":
    def convert(value: Any) -> Any:
        return None if value is None else check(name, value)

    return Param(Params._dummy(), name, doc, convert)


def _readable_by(read: Callable[[Any], object]) -> Callable[[str, Any], Any]:
    def check(name: str, value: Any) -> Any:
        read(value)
        return dict(value) if isinstance(value, Mapping) else value

    return check


def _network(name: str, value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(_checks.sizes(name, value))
    if not isinstance(value, Module | Model | Graph) and not is_torch_module(value):
        expected = "an nn.Module of ours or PyTorch's, a sparkdl.Model or a list of hidden widths"
        _checks.refuse(name, expected, value)
    return value


def _shapes(name: str, value: Any) -> list[Any]:
    if isinstance(value, list | tuple) and any(isinstance(each, list | tuple) for each in value):
        return [list(_checks.sizes(name, each)) for each in value]
    return list(_checks.sizes(name, value))


def _names(name: str, value: Any) -> list[Any]:
    if not isinstance(value, list | tuple) or not value:
        _checks.refuse(name, "a list of columns' names", value)
    return [each if isinstance(each, str) else _names(name, each) for each in value]


def _columns(name: str, value: Any) -> list[str]:
    if not isinstance(value, list | tuple) or not all(isinstance(each, str) for each in value):
        _checks.refuse(name, "a list of columns' names", value)
    return list(value)


def _location(name: str, value: Any) -> str:
    if not isinstance(value, str) and not hasattr(value, "__fspath__"):
        _checks.refuse(name, "a path or a URI", value)
    return str(value)


def with_accessors(kind: type[P]) -> type[P]:
    """Gives each Param Spark's `getName` and `setName`. One that is not set gets None.

    A fitted model has setters only for what it reads as it scores.
    """

    def add(name: str) -> None:
        suffix = name[0].upper() + name[1:]
        setattr(kind, f"get{suffix}", lambda self: self._value(name))
        if name in _FOR_SCORING or not issubclass(kind, Transformer):
            setattr(kind, f"set{suffix}", lambda self, value: self.setParams(**{name: value}))

    for name in dir(kind):
        if isinstance(getattr(kind, name), Param):
            add(name)
    return kind


class BaseParams(Params):
    """What every stage has."""

    handleInvalid = _param(
        "handleInvalid",
        "'error', or 'skip' to leave invalid rows out of a fit and to predict null for them",
        partial(_checks.choice, options=("error", "skip")),
    )

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(handleInvalid="error")

    def setParams(self: P, **params: Any) -> P:
        """None clears a Param."""
        known = [param.name for param in self.params]
        for name, value in params.items():
            if name not in known:
                hint = _checks.nearest(name.replace("_", ""), known)
                raise ValueError(f"{type(self).__name__} has no Param {name!r}{hint}")
            if value is None:
                self.clear(self.getParam(name))
            elif name.endswith("Col") and not isinstance(value, str):
                _checks.refuse(name, "a column's name", value)
            else:
                self._set(**{name: value})
        return self

    def _value(self, name: str) -> Any:
        return self.getOrDefault(name) if self.isDefined(name) else None


class FitParams(BaseParams):
    """What every estimator has."""

    numWorkers = _param("numWorkers", "training tasks; by default, the slots", _checks.integer)
    numShards = _param(
        "numShards", "parts of the rows, for the same bits on any workers", _checks.integer
    )
    seed = _param(
        "seed", "for the first weights and the shuffle", lambda _, seed: _checks.random_seed(seed)
    )
    checkpointDir = _param(
        "checkpointDir", "holds a folder of checkpoints for each distinct fit", _location
    )

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(seed=0)


class SupervisedParams(
    FitParams,
    shared.HasLabelCol,
    shared.HasPredictionCol,
    shared.HasWeightCol,
    shared.HasValidationIndicatorCol,
):
    """What the estimators of a label and their models share."""


class TabularParams(SupervisedParams):
    featuresCols = _param("featuresCols", "the columns to learn from; by default, all", _columns)
    excludeCols = _param("excludeCols", "columns not to learn from", _columns)
    labelCols = _param("labelCols", "replaces labelCol: several labels at once", _columns)


class NeuralParams(SupervisedParams, shared.HasFeaturesCol):
    """Of a network that the user may choose."""

    inputShape = _param(
        "inputShape", "one row's shape, or one for each input; by default, the data's", _shapes
    )
    loss = _param(
        "loss", "a loss, its name, its table or a function", _readable_by(losses.from_config)
    )
    optimizer = _param(
        "optimizer", "an optimizer, its name or its table", _readable_by(optimizer_of)
    )
    learningRate = _param(
        "learningRate", "replaces the optimizer's own rate", partial(_checks.number, minimum=0)
    )
    batchSize = _param("batchSize", "rows in a step, over all workers", _checks.integer)
    epochs = _param(
        "epochs", "passes over the data; by default 10, or enough for 500 steps", _checks.integer
    )
    featuresCols = _param(
        "featuresCols", "replaces featuresCol: columns to join, or one for each input", _names
    )

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(optimizer="adam", batchSize=128)

    def _features(self) -> list[Any]:
        return self._value("featuresCols") or [self._value("featuresCol")]


class HasNetwork(Params):
    network = _param(
        "network",
        "an nn.Module of ours or PyTorch's, a sparkdl.Model to go on training a copy of, or a "
        "perceptron's hidden widths; by default, a perceptron that is sized from the data",
        _network,
    )


class ClassifierParams(NeuralParams, shared.HasRawPredictionCol, shared.HasProbabilityCol):
    def __init__(self) -> None:
        super().__init__()
        self._setDefault(loss="cross_entropy")


class RegressorParams(NeuralParams):
    def __init__(self) -> None:
        super().__init__()
        self._setDefault(loss="mse")
