"""Lists all that users may rely on. `python -m tests.release.surface` rewrites surface.txt."""

import argparse
import dataclasses
import inspect
import re
from pathlib import Path

import sparkdl
from sparkdl import losses, nn
from sparkdl.job.cli.arguments import _SPARK_OPTIONS, _SPARK_SWITCHES, parser
from sparkdl.job.schema import known_keys
from sparkdl.losses import NAMED
from sparkdl.metrics.names import _BY_NAME as METRICS
from sparkdl.nn.parameters import _Treatment
from sparkdl.optim.config import OPTIMIZERS, SCHEDULES
from sparkdl.spark.ml.models import NeuralModel
from sparkdl.spark.sources import CsvOptions

PINNED = Path(__file__).with_name("surface.txt")


def _signature(function, method=False):
    """A tensor's methods are also functions, which call their first argument `input`."""
    signature = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    if method and bare and bare[0].name == "input":
        bare[0] = bare[0].replace(name="self")
    return str(inspect.Signature(bare))


def _members(path, kind):
    """Those that it does not have from another public class."""
    shared = (nn.Module, nn.Tensor, losses.Loss)
    inherited = {n for base in shared if base in kind.__mro__[1:] for n in ("forward", *dir(base))}
    ours = [base for base in kind.__mro__ if base.__module__.startswith("sparkdl")]
    names = {name for base in ours for name in vars(base) if not name.startswith("_")}
    if issubclass(kind, NeuralModel):
        names |= set(NeuralModel.__annotations__)
    for name in sorted(names - inherited - set(getattr(kind, "__dataclass_fields__", ()))):
        member = getattr(kind, name, None)
        arguments = _signature(member, kind is nn.Tensor) if inspect.isfunction(member) else ""
        yield f"{path}.{name}{arguments}"


def _names(module):
    for name in sorted(module.__all__):
        value, path = getattr(module, name), f"{module.__name__}.{name}"
        if inspect.ismodule(value):
            yield from _names(value)
        elif not callable(value) or (value is nn.Tensor and module is not nn):
            yield path
        elif inspect.isclass(value):
            made_by_users = value not in (nn.Tensor, nn.init.Initializer, sparkdl.History)
            own = made_by_users and value.__init__ is not object.__init__
            yield path + (_signature(value.__init__) if own else "")
            yield from _members(path, value)
            if value is sparkdl.History:  # Other classes' fields are in their signatures.
                yield from (f"{path}.{each.name}" for each in dataclasses.fields(value))
        else:
            yield path + _signature(value)


def _layer_options():
    for role in "weight", "bias":
        yield from (f"**options: {role}_{each.name}" for each in dataclasses.fields(_Treatment))


def _flags(name, command):
    for action in command._actions:
        if isinstance(action, argparse._SubParsersAction):
            for word, each in action.choices.items():
                yield from _flags(f"{name} {word}", each)
        elif not isinstance(action, argparse._HelpAction):
            yield f"{name} {' '.join(action.option_strings) or action.metavar}"


def _keys():
    tables = known_keys() | {"data.csv": list(inspect.signature(CsvOptions).parameters)}
    yield from (f"[{table}] {key}" for table, keys in tables.items() for key in keys)
    yield from (f"[optimizer] name = {name}" for name in OPTIMIZERS)
    yield from (f"[optimizer.lr] name = {name}" for name in SCHEDULES)
    yield from (f"[training] loss = {name}" for name in NAMED)
    yield from (f"[training] metrics = {name}" for name in METRICS)


def _parts(line):
    """A line's name, its arguments before any star, and the others."""
    name, _, inside = line.removesuffix(")").partition("(")
    arguments = re.findall(r"(?:\([^()]*\)|[^,\s]| (?<!, ))+", inside)
    star = next((i for i, each in enumerate(arguments) if each.startswith("*")), len(arguments))
    return name, arguments[:star], arguments[star:]


def broken(released, lines):
    """The released lines that no longer hold. An argument may gain a default, and one that has a
    default may be added."""
    now = {name: rest for name, *rest in map(_parts, lines)}

    def holds(name, placed, named):
        if name not in now:
            return False
        same = {}
        for each in (*now[name][0], *now[name][1]):
            same[each] = each if each in (*placed, *named) else each.partition("=")[0]
        added = [each for each, was in same.items() if was not in (*placed, *named)]
        in_place = [same[each] for each in now[name][0]]
        return (
            (in_place if any(re.match(r"\*\w", x) for x in named) else in_place[: len(placed)])
            == placed
            and set(named) - {"*"} <= set(same.values())
            and all("=" in each or each.startswith("*") for each in added)
        )

    return [line for line in released if not holds(*_parts(line))]


def surface():
    passed_on = [f"spark-submit {name}" for name in sorted(_SPARK_OPTIONS | _SPARK_SWITCHES)]
    return [*_names(sparkdl), *_layer_options(), *_flags("sparkdl", parser()), *passed_on, *_keys()]


if __name__ == "__main__":
    PINNED.write_text("\n".join(surface()) + "\n", encoding="utf-8")
