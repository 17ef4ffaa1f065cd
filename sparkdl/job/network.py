"""The model that a configuration's [model] table names."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import sparkdl
from sparkdl import _checks, nn, zoo
from sparkdl._locations import is_uri
from sparkdl.job.config import ModelConfig, locate
from sparkdl.job.run_directory import RunDirectory
from sparkdl.job.user_code import blamed_on, import_file, load_function, named_function

_ZOO = "zoo:"


def initial_model(config: ModelConfig) -> sparkdl.Model:
    """The model to start training from."""
    if function := named_function(config.network, config.folder):
        return _from_network(_call_in_file(*function, config), config)
    if config.network.startswith(_ZOO):
        return _from_zoo(config.network.removeprefix(_ZOO), config)
    path = locate(config.network, config.folder)
    if path.lower().endswith(".onnx"):
        return _as_stored(sparkdl.from_onnx(path, config.input_shape), config)
    if is_uri(path) or Path(path).is_dir():
        return _as_stored(sparkdl.load(path), config)
    raise ValueError(
        'model.network: expected "FILE.py:FUNCTION", "zoo:NAME", an .onnx file '
        f"or a saved model's folder, got {config.network!r}"
    )


def trained_model(config: ModelConfig, run: RunDirectory) -> sparkdl.Model:
    path = run.trained_model()
    function = named_function(config.network, config.folder)
    if function and function[0].is_file():
        import_file(function[0])  # It may register primitives that the saved model names.
    return sparkdl.load(path)


def _from_zoo(name: str, config: ModelConfig) -> sparkdl.Model:
    function = getattr(zoo, _checks.choice("model.network", name, zoo.__all__))
    if function is not zoo.pretrained:
        return _from_network(function(**_fitting(function, config.arguments)), config)
    # This one returns a whole model, so it takes the table's other keys too.
    table = {"input_shape": config.input_shape, "dtype": config.dtype, "seed": config.seed}
    arguments = {key: value for key, value in table.items() if value is not None} | config.arguments
    if (folder := config.folder / str(arguments.get("source"))).is_dir():
        arguments["source"] = folder
    model: sparkdl.Model = function(**_fitting(function, arguments))
    return model


def _from_network(network: object, config: ModelConfig) -> sparkdl.Model:
    module = _checks.instance(
        config.network, network, nn.Module, "it to return a sparkdl.nn.Module"
    )
    if config.input_shape is None:
        raise ValueError("model.input_shape is missing: the shape of one row, such as [1, 28, 28]")
    return sparkdl.Model(
        module, input_shape=config.input_shape, seed=config.seed, dtype=config.dtype or "float32"
    )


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
    with blamed_on(file):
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
