"""The functions that a configuration names as "FILE.py:FUNCTION"."""

import functools
import importlib.util
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from sparkdl import _checks, losses
from sparkdl.job.config import Config, ModelConfig, locate, require_existing


def named_function(text: object, folder: Path) -> tuple[Path, str] | None:
    """Its file and its name, or None for any other text."""
    file, _, name = text.rpartition(":") if isinstance(text, str) else ("", "", "")
    return (Path(locate(file, folder)), name) if file.lower().endswith(".py") else None


def load_function(key: str, file: Path, name: str, also: tuple[type, ...] = ()) -> Any:
    """Or an object of one of the classes in `also`."""
    require_existing(key, str(file))
    module = import_file(file)
    function = getattr(module, name, None)
    if not (callable(function) or isinstance(function, also)):
        own = [
            each
            for each, value in vars(module).items()
            if isinstance(value, also)
            or (callable(value) and value.__module__ == module.__name__ and each[0] != "_")
        ]
        raise ValueError(
            f"{key}: expected a function of {file.name} ({', '.join(own)}), "
            f"got {name!r}{_checks.nearest(name, own)}"
        )
    return function


def training_arguments(config: Config) -> dict[str, Any]:
    """Those of `fit`, with the functions that `loss` names."""

    def loaded(loss: object) -> object:
        if isinstance(loss, list):
            return [*map(loaded, loss)]
        if named := named_function(loss, config.model.folder):
            found = load_function("training.loss", *named, also=(losses.Loss,))
            with blamed_on(named[0]):
                return found() if isinstance(found, type) else found
        if isinstance(loss, str | dict):  # a name that is not built in
            import_network(config.model)
        return loss

    return {key: loaded(x) if key == "loss" else x for key, x in config.training.items()}


def import_network(config: ModelConfig) -> ModuleType | None:
    """Runs the network's file, if there is one, for the primitives and losses that it registers."""
    named = named_function(config.network, config.folder)
    return import_file(named[0]) if named and named[0].is_file() else None


@functools.cache
def import_file(file: Path) -> ModuleType:
    """The file as a module of its own name, which can import the files beside it."""
    spec = importlib.util.spec_from_file_location(file.stem, file)
    if spec is None or spec.loader is None:
        _checks.refuse("FILE", "a file that ends in .py", file.name)
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(file.stem, module)
    sys.path.append(str(file.parent))
    with blamed_on(file):
        spec.loader.exec_module(module)
    return module


@contextmanager
def blamed_on(file: Path) -> Iterator[None]:
    """Reports whatever the user's code raises by its line in their file."""
    try:
        yield
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(file)]
        kind = next(x for x in type(error).__mro__ if not x.__module__.startswith("sparkdl."))
        raise ValueError(f"{file}{''.join(lines[-1:])}: {kind.__name__}: {error}") from error
