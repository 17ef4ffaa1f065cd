"""Packages whose names load when they are first used."""

import importlib
from collections.abc import Callable, Mapping
from typing import Any


def on_first_use(
    package: str, names: list[str], homes: Mapping[str, str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`. A name with no home is itself a module."""

    def load(name: str) -> Any:
        if name not in names:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = importlib.import_module(f"{package}.{homes.get(name, name)}")
        return getattr(module, name) if name in homes else module

    return load, names.copy
