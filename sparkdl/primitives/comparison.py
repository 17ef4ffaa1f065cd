from dataclasses import dataclass

import numpy as np

from sparkdl.graph import Array, Emitter, Lowered, Primitive, View


def _match(out: Array, ids: Array, value: int) -> None:
    np.equal(ids, value, out=out)


@dataclass(frozen=True)
class Matches(Primitive, name="matches"):
    """1 where an id is `value` and 0 elsewhere, as floats: the mask of a sequence's padding."""

    value: int

    integers = indices = (0,)

    def lower(self, emit: Emitter, ids: View) -> Lowered:
        y = emit.new(ids.shape)
        emit.call(_match, out=y, ids=ids, value=self.value)
        return y, lambda dy: []
