"""Which of a network's inputs are integers: those that it uses as ids or indices.

A network is first traced with float inputs. One that reaches an index through movement and integer
arithmetic alone is noted, and the network is then traced again with that input as int64.
"""

from sparkdl import _checks
from sparkdl.graph import Value
from sparkdl.language.recorder import Recorder
from sparkdl.language.tensor import Operand, Tensor, as_tensor
from sparkdl.primitives.elementwise import ON_INTEGERS, Cast, Constant, Elementwise
from sparkdl.primitives.indexing import Gather, Take
from sparkdl.primitives.movement import Pad
from sparkdl.primitives.reductions import CumulativeSum, Reduce

EXACT = 2**24  # the whole numbers that float32 holds


def as_integers(given: Operand, noun: str = "ids") -> Tensor:
    tensor = as_tensor(given)
    if tensor.dtype != "float":
        return as_tensor(tensor, "int64")
    value = tensor._value()
    sources = _sources(value)
    inputs = {x.name for x in sources if x.node is None and x.name.startswith("%input")}
    for source in sources:
        if isinstance(source.primitive, Constant):
            for number in source.primitive.values:
                if not (float(number).is_integer() and (inputs or abs(number) <= EXACT)):
                    _checks.refuse(f"constant {noun}", "whole numbers up to 2**24", number)
        # Beside an input that is still a float, integers are cast only until the second trace.
        elif source.name not in inputs and not (inputs and isinstance(source.primitive, Cast)):
            origin = f"arithmetic in {source.node.layer}" if source.node else source.name
            raise ValueError(
                f"expected {noun} that are integers, got floats from {origin}: "
                "use integer arithmetic, or cut the fractions off with long()"
            )
    if isinstance(value.builder, Recorder):
        value.builder.used_as_integers |= inputs
    return as_tensor(tensor, "int64")


def _sources(value: Value) -> list[Value]:
    """The floats from which `value` comes by operations that would keep integers whole."""
    seen, waiting, sources = {value}, [value], []
    while waiting:
        value = waiting.pop()
        if value.node and _keeps_integers(value):
            read = value.node.reads
            new = [x for x in value.operands if x and x.name in read and x.dtype == "float"]
            waiting += [x for x in new if x not in seen]
            seen.update(new)
        else:
            sources.append(value)
    return sources


def _keeps_integers(value: Value) -> bool:
    match value.primitive:
        case Elementwise(function):
            return function in ON_INTEGERS
        case Reduce(kind):
            return kind != "mean"
        case Pad() | CumulativeSum() | Take() | Gather():
            return True
    return bool(value.primitive and value.primitive.only_moves)
