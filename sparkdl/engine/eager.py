"""Running one primitive at once on the caller's arrays, for the functions of `ops`."""

from sparkdl.engine.binding import Binding, Workspace
from sparkdl.engine.cpu import usable_cores
from sparkdl.graph import Array, Emitter, View


def compute(emit: Emitter, result: View) -> Array:
    """Run what `emit` recorded, and return `result` in memory of its own."""
    result = emit.dense(result)
    result.buffer.kept = True
    binding = Binding(emit, Workspace(usable_cores()))
    binding.compile(emit.calls)()
    return binding.array(result)
