"""An example for a module, from what a table's columns hold. docs/pytorch.md has the rules."""

import inspect
import itertools
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

import torch

from sparkdl.graph import Shape
from sparkdl.interop.pytorch.causes import Cause, NotImportable, place_of_error
from sparkdl.interop.pytorch.exporting import Call
from sparkdl.interop.pytorch.packing import without_packing
from sparkdl.interop.pytorch.preserving import ONE_AT_A_TIME, preserved
from sparkdl.interop.pytorch.weights import held_by

Kind = Literal["float", "int64", "bool", "text", "image"]

_ROWS = 2
_MOST_TRIALS = 200
_BEYOND_FLOAT32 = 2**24 + 1
_IDS, _MASK = re.compile(r"(^|_)ids?$", re.I), re.compile(r"(^|_)mask$", re.I)


class Argument(NamedTuple):
    """One of `forward`, by its `name` there, and the columns that are joined into it."""

    name: str
    columns: tuple[str, ...]
    by_keyword: bool


class _Type(NamedTuple):
    dtype: torch.dtype
    shape: Shape

    def __str__(self) -> str:
        return f"{str(self.dtype).removeprefix('torch.')} {self.shape}"


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def arguments_of(module: torch.nn.Module, groups: Sequence[tuple[str, ...]]) -> list[Argument]:
    """A column that is named as an argument goes to it. The rest fill the required ones in order,
    and are joined if `forward` has just one."""
    listed = [*inspect.signature(module.forward).parameters.values()]
    if listed and listed[0].kind in (listed[0].POSITIONAL_ONLY, listed[0].VAR_POSITIONAL):
        return [Argument("", group, False) for group in groups]
    known = [x for x in listed if x.kind in (x.POSITIONAL_OR_KEYWORD, x.KEYWORD_ONLY)]
    names, required = [x.name for x in known], [x.name for x in known if x.default is x.empty]
    named = {group: group[0] for group in groups if not group[1:] and group[0] in names}
    free = [name for name in required or names[:1] if name not in named.values()]
    if len(groups) - len(named) == len(free) or (len(groups) == len(named) and not required):
        by_keyword = bool(named) or any(x.kind == x.KEYWORD_ONLY and x.name in free for x in known)
        return [Argument(named.get(group) or free.pop(0), group, by_keyword) for group in groups]
    if len(required) == 1 and set(named.values()) <= set(required):
        return [Argument(required[0], tuple(itertools.chain(*groups)), False)]
    raise ValueError(
        f"features: expected a column for each argument that {type(module).__name__}.forward "
        f"needs, in their order or named as they are ({', '.join(names)}), got "
        f"{[each[0] if len(each) == 1 else [*each] for each in groups]}; a list within the list "
        "is joined into one"
    )


def example_for(
    module: torch.nn.Module,
    arguments: Sequence[Argument],
    kinds: Sequence[Kind],
    shapes: Sequence[Shape],
) -> object:
    """The types nearest to the columns' own that the module runs with."""
    with ONE_AT_A_TIME:
        floats = [each.dtype for each in held_by(module).values() if each.is_floating_point()]
        real = torch.float64 if torch.float64 in floats else torch.float32
        with preserved(module, weights=True):
            return _found(_Trial(module, arguments), arguments, kinds, shapes, real)


def _found(
    trial: "_Trial",
    arguments: Sequence[Argument],
    kinds: Sequence[Kind],
    shapes: Sequence[Shape],
    real: torch.dtype,
) -> object:
    options = [_options(*each, real) for each in zip(arguments, kinds, shapes, strict=True)]
    types = trial.first_to_run(options)
    for i, (argument, kind) in enumerate(zip(arguments, kinds, strict=True)):
        if kind == "int64" and types[i].dtype == torch.int64 and not _is(argument, _IDS, _MASK):
            as_floats = [*types[:i], types[i]._replace(dtype=real), *types[i + 1 :]]
            types = as_floats if trial.agree(types, as_floats, i) else types
    return trial.example(trial.tensors(types))


def _is(argument: Argument, *patterns: re.Pattern[str]) -> bool:
    names = [argument.name, *(argument.columns if len(argument.columns) == 1 else ())]
    return any(pattern.search(name) for pattern in patterns for name in names)


def _options(argument: Argument, kind: Kind, shape: Shape, real: torch.dtype) -> list[_Type]:
    """The likeliest first. A float mask comes last, since attention would add it to its scores."""
    if kind in ("text", "image"):
        dtypes = [torch.int64, real] if kind == "text" else [real]
    elif kind == "bool":
        dtypes = [torch.bool, real, torch.int64]
    elif _is(argument, _MASK):
        dtypes = [torch.int64, torch.bool, real]
    elif kind == "int64" or _is(argument, _IDS):
        dtypes = [torch.int64, real, torch.bool]
    else:
        dtypes = [real, torch.int64, torch.bool]
    return [_Type(dtype, each) for dtype in dtypes for each in ([shape] if shape else [(), (1,)])]


def _nearest_first(options: Sequence[Sequence[_Type]]) -> Iterator[list[_Type]]:
    """By how many inputs leave their first option. A wide table's are likely to do so alike."""
    for rank in range(max(map(len, options))):
        if not rank or len(options) > 3:
            yield [each[min(rank, len(each) - 1)] for each in options]
    for count in range(1, len(options) + 1):
        for changed in itertools.combinations(range(len(options)), count):
            left = (each[1:] if i in changed else each[:1] for i, each in enumerate(options))
            yield from map(list, itertools.product(*left))


class _Trial:
    """Runs the module on made-up rows, in inference mode."""

    def __init__(self, module: torch.nn.Module, arguments: Sequence[Argument]) -> None:
        self._name, self._arguments = type(module).__name__, arguments
        self._call = Call(module, self._called).eval()

    def example(self, tensors: Sequence[torch.Tensor]) -> Any:
        if not self._arguments[0].by_keyword:
            return tuple(tensors)
        return {each.name: x for each, x in zip(self._arguments, tensors, strict=True)}

    def tensors(self, types: Sequence[_Type]) -> list[torch.Tensor]:
        """Every table has an id 0, but a mask or a length of 0 would leave nothing to look at."""
        return [
            torch.full((_ROWS, *shape), int(not _is(argument, _IDS)), dtype=dtype)
            for argument, (dtype, shape) in zip(self._arguments, types, strict=True)
        ]

    def first_to_run(self, options: Sequence[Sequence[_Type]]) -> list[_Type]:
        failures: dict[str, Cause] = {}
        for types in itertools.islice(_nearest_first(options), _MOST_TRIALS):
            try:
                self._run(self.tensors(types))
            except Exception as error:
                reason = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
                what = f"rows of {', '.join(map(str, types))} fail with {reason}"
                failures.setdefault(reason, Cause(what, place_of_error(error)))
            else:
                return types
        remedy = "give the shape of a row, or import it with sparkdl.from_torch and an example"
        raise NotImportable(self._name, [*[*failures.values()][:3], Cause(remedy)])

    def agree(self, types: Sequence[_Type], others: Sequence[_Type], at: int) -> bool:
        """Whether an input is a quantity. An id this large finds no row, or another as a float."""
        results = []
        for each in others, types:
            tensors = self.tensors(each)
            tensors[at].fill_(_BEYOND_FLOAT32)
            try:
                results.append(self._run(tensors))
            except Exception:
                return False
        return all(
            (a - b).nan_to_num().abs().max() <= 1e-4 * b.nan_to_num().abs().max()
            for a, b in zip(*results, strict=True)
        )

    def _called(self, module: Any, tensors: Sequence[torch.Tensor]) -> object:
        given = self.example(tensors)
        return module(**given) if isinstance(given, dict) else module(*given)

    def _run(self, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        with torch.no_grad(), seeded(0), without_packing(self._call.module):
            result = self._call(tensors)
        return [each.double() for each in (result if isinstance(result, list) else [result])]
