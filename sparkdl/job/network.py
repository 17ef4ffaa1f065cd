"""The model that a configuration's [model] table names."""

import inspect
import sys
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import sparkdl
from sparkdl import _checks, nn, zoo
from sparkdl._locations import is_uri
from sparkdl.interop import is_torch_module
from sparkdl.job import rows, table
from sparkdl.job.config import TABLE, Config, ModelConfig, locate
from sparkdl.job.run_directory import RunDirectory
from sparkdl.job.user_code import blamed_on, import_network, load_function, named_function
from sparkdl.model.state import DTYPES
from sparkdl.training.inputs.pytorch import imported

_ZOO = "zoo:"


def initial_model(config: ModelConfig) -> Any:
    """The model to start training from, or a PyTorch module, which waits for `with_data`.

    A table's own network is None, since it follows from the rows.
    """
    if config.network == TABLE:
        table.check_model(config)
        return None
    if function := named_function(config.network, config.folder):
        network = _call_in_file(*function, config)
        if isinstance(network, sparkdl.Model):
            return _as_stored(network, config.model_copy(update={"arguments": {}}))
        return _in_dtype(network, config) if is_torch_module(network) else _traced(network, config)
    if config.network.startswith(_ZOO):
        return _from_zoo(config.network.removeprefix(_ZOO), config)
    path = locate(config.network, config.folder)
    if path.lower().endswith(".onnx"):
        return _as_stored(sparkdl.from_onnx(path, config.input_shape), config)
    if is_uri(path) or Path(path).is_dir():
        return _as_stored(sparkdl.load(path), config)
    raise ValueError(
        'model.network: expected "FILE.py:FUNCTION", "table", "zoo:NAME", an .onnx file '
        f"or a saved model's folder, got {config.network!r}"
    )


def with_data(network: Any, config: Config, spark: rows.Session) -> sparkdl.Model | None:
    """What `initial_model` gave, as a model. A PyTorch module is imported for the training rows."""
    if network is None or isinstance(network, sparkdl.Model):
        return network
    wanted = rows.describe(config, None, "data.train", config.data.train)
    found = rows.read(spark, replace(wanted, skip_invalid=True))  # training checks each row
    with closing(found.source()) as source:
        source.select(found.columns.features)
        return imported(
            network,
            found.columns.inputs,
            source.schemas[0],
            config.model.input_shape,
            lambda groups: [*map(source.row_shape, groups)],
        )


def trained_model(config: ModelConfig, run: RunDirectory) -> sparkdl.Model:
    """The network's file may need PyTorch, so it is run only for primitives that it registers."""
    path = run.trained_model()
    try:
        return sparkdl.load(path)
    except ValueError:
        if not import_network(config):
            raise
    return sparkdl.load(path)


def _from_zoo(name: str, config: ModelConfig) -> sparkdl.Model:
    function = getattr(zoo, _checks.choice("model.network", name, zoo.__all__))
    if function is not zoo.pretrained:
        return _traced(function(**_fitting(function, config.arguments)), config)
    # This one returns a whole model, so it takes the table's other keys too.
    table = {"input_shape": config.input_shape, "dtype": config.dtype, "seed": config.seed}
    arguments = {key: value for key, value in table.items() if value is not None} | config.arguments
    if (folder := config.folder / str(arguments.get("source"))).is_dir():
        arguments["source"] = folder
    model: sparkdl.Model = function(**_fitting(function, arguments))
    return model


def _traced(network: object, config: ModelConfig) -> sparkdl.Model:
    expected = "it to return a sparkdl.Model, a torch.nn.Module or a sparkdl.nn.Module"
    module = _checks.instance(config.network, network, nn.Module, expected)
    if config.input_shape is None:
        raise ValueError("model.input_shape is missing: the shape of one row, such as [1, 28, 28]")
    return sparkdl.Model(
        module, input_shape=config.input_shape, seed=config.seed, dtype=config.dtype or "float32"
    )


def _in_dtype(module: Any, config: ModelConfig) -> Any:
    if config.dtype is None:
        return module
    single = _checks.choice("model.dtype", config.dtype, DTYPES) == "float32"
    return module.float() if single else module.double()


def _as_stored(model: sparkdl.Model, config: ModelConfig) -> sparkdl.Model:
    """A stored model brings its own shape and type, which the table may only repeat."""
    if config.arguments:
        raise ValueError("model.arguments: a stored model takes none")
    for key in "input_shape", "dtype":
        given, stored = getattr(config, key), getattr(model, key)
        if given is not None and _spelled(given) != _spelled(stored):
            _checks.refuse(f"model.{key}", f"the stored model's {_spelled(stored)}", given)
    return model


def _spelled(value: object) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_spelled, value))}]"
    return str(value)


def _call_in_file(file: Path, name: str, config: ModelConfig) -> object:
    function = load_function("model.network", file, name)
    arguments = _fitting(function, config.arguments)
    if not sys.modules.get("torch"):
        with blamed_on(file):
            network = function(**arguments)
        if not sys.modules.get("torch"):  # or the function imported it, too late for the seed
            return network
    from sparkdl.interop.pytorch.examples import seeded

    with seeded(_checks.random_seed(config.seed)), blamed_on(file):
        return function(**arguments)


def _fitting(function: Callable[..., object], arguments: dict[str, Any]) -> dict[str, Any]:
    """`arguments`, once it is known that `function` takes them."""
    signature = inspect.signature(function)
    try:
        signature.bind(**arguments)
    except TypeError as error:
        takes = ", ".join(signature.parameters) or "none"
        raise ValueError(f"model.arguments: {error}; the network takes {takes}") from None
    return arguments
