"""Arrays that a module holds, which are saved with its weights and do not train."""

import numpy as np

from sparkdl.engine.eager import compute
from sparkdl.graph import Array, Builder, Distribution, Parameter, Type, Value
from sparkdl.language import Operand, Tensor, as_tensor
from sparkdl.language.integers import EXACT
from sparkdl.language.recorder import Recorder, current
from sparkdl.language.tensor import dtype_of


def values_of(operand: Operand) -> Array:
    """Of an array, or of a tensor that was computed from constants alone."""
    return compute(lambda: operand) if isinstance(operand, Tensor) else np.array(operand)


class Buffer(Tensor):
    """What `register_buffer` makes. A model's state is floats, so integers are held as those."""

    def __init__(self, given: Operand) -> None:
        self.values = values_of(given)
        self._type = Type(dtype_of(given), self.values.shape)
        if self.dtype == "int64" and np.abs(self.values).max(initial=0) > EXACT:
            raise ValueError(
                f"expected a buffer of integers up to 2**24, got {np.abs(self.values).max()}: "
                "register it with persistent=False"
            )

    def declare(self, recorder: Recorder) -> Value:
        wanted = Parameter("", self.shape, Distribution("given"), statistic=True, frozen=True)
        return recorder.add_parameter(self, wanted)

    def _value(self, builder: Builder | None = None) -> Value:
        builder = builder or Builder.current()
        in_network = isinstance(builder, Recorder) and id(self) in builder.names
        held = Tensor(self.declare(current())) if in_network else self.values
        return as_tensor(held, self.dtype)._value(builder)
