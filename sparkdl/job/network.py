"""The model that a configuration's [model] table names."""

import functools
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import sparkdl
from sparkdl import _checks, nn, zoo
from sparkdl._locations import is_uri
from sparkdl.job.config import ModelConfig, locate, require_existing
from sparkdl.job.run_directory import RunDirectory

_ZOO = "zoo:"


def initial_model(config: ModelConfig) -> sparkdl.Model:
    """The model to start training from."""
    if function := _function_in_file(config):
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
    function = _function_in_file(config)
    if function and function[0].is_file():
        _import(function[0])  # It may register primitives that the saved model names.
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


def _function_in_file(config: ModelConfig) -> tuple[Path, str] | None:
    file, _, name = config.network.rpartition(":")
    return (Path(locate(file, config.folder)), name) if file.lower().endswith(".py") else None


def _call_in_file(file: Path, name: str, config: ModelConfig) -> object:
    require_existing("model.network", str(file))
    module = _import(file)
    function = getattr(module, name, None)
    if not callable(function):
        own = [
            each
            for each, value in vars(module).items()
            if callable(value) and value.__module__ == module.__name__ and each[0] != "_"
        ]
        raise ValueError(
            f"model.network: expected a function of {file.name} ({', '.join(own)}), "
            f"got {name!r}{_checks.nearest(name, own)}"
        )
    arguments = _fitting(function, config.arguments)
    with _blamed_on(file):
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


@functools.cache
def _import(file: Path) -> ModuleType:
    """The file as a module of its own name, which can import the files beside it."""
    spec = importlib.util.spec_from_file_location(file.stem, file)
    if spec is None or spec.loader is None:
        _checks.refuse("model.network", "a file that ends in .py", file.name)
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(file.stem, module)
    sys.path.append(str(file.parent))
    with _blamed_on(file):
        spec.loader.exec_module(module)
    return module


@contextmanager
def _blamed_on(file: Path) -> Iterator[None]:
    """Reports whatever the user's code raises by its line in their file."""
    try:
        yield
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(file)]
        raise ValueError(f"{file}{''.join(lines[-1:])}: {type(error).__name__}: {error}") from error
