"""Rules for the package's own source that import-linter's contracts do not express."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

import sparkdl

PACKAGE = Path(sparkdl.__file__).parent


@pytest.fixture(scope="module")
def imports():
    """What each module imports of the package, inside functions and under TYPE_CHECKING too."""
    paths = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path
        for pattern in ("*.py", "*.pyi")
        for path in PACKAGE.rglob(pattern)
    }
    paths = {name.removesuffix(".__init__"): path for name, path in paths.items()}

    def imported(path):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (each.name for each in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path} has a relative import"
                for name in (f"{node.module}.{each.name}" for each in node.names):
                    yield name if name in paths else node.module

    return {name: set(imported(path)) & paths.keys() for name, path in paths.items()}


def test_no_modules_import_each_other(imports):
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index("sparkdl.training.driver") < order.index("sparkdl.api")


def test_only_the_jobs_import_the_top_of_the_package(imports):
    """It offers `fit`, so any layer could call upwards through it."""
    assert {name.split(".")[1] for name, used in imports.items() if "sparkdl" in used} == {"job"}


def test_other_packages_leave_a_models_private_parts_alone():
    """`interop` holds the model's lock while it reads the state."""
    private = re.compile(r"(?<!\bself)\._(state|lock|passes|live_in|require_idle)\b")
    users = {
        path.relative_to(PACKAGE).parts[0]
        for path in PACKAGE.rglob("*.py")
        if private.search(path.read_text(encoding="utf-8"))
    }
    assert users - {"interop"} == {"model"}
