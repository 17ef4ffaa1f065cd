"""The functions that a configuration names as "FILE.py:FUNCTION"."""

import functools
import importlib.util
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from sparkdl import _checks
from sparkdl.job.config import Config, locate, require_existing


def named_function(text: object, folder: Path) -> tuple[Path, str] | None:
    """Its file and its name, or None for any other text."""
    file, _, name = text.rpartition(":") if isinstance(text, str) else ("", "", "")
    return (Path(locate(file, folder)), name) if file.lower().endswith(".py") else None


def load_function(key: str, file: Path, name: str) -> Callable[..., Any]:
    require_existing(key, str(file))
    module = import_file(file)
    function: Callable[..., Any] | None = getattr(module, name, None)
    if not callable(function):
        own = [
            each
            for each, value in vars(module).items()
            if callable(value) and value.__module__ == module.__name__ and each[0] != "_"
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
        named = named_function(loss, config.model.folder)
        return load_function("training.loss", *named) if named else loss

    return {key: loaded(x) if key == "loss" else x for key, x in config.training.items()}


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
        raise ValueError(f"{file}{''.join(lines[-1:])}: {type(error).__name__}: {error}") from error
