"""Where each parameter lies in the one flat buffer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from sparkdl._memory import ALIGNMENT
from sparkdl.graph import Array, Parameter


class Layout:
    """Dense trainable parameters, running statistics, sparse tables, then what is frozen.

    Only the first `changing` elements move in training, so a gradient buffer is that long.
    Weights of int8 lie in the same buffer, as bytes.
    """

    def __init__(self, parameters: Sequence[Parameter], dtype: DTypeLike) -> None:
        self.dtype = np.dtype(dtype)
        self.parameters = sorted(parameters, key=lambda p: (p.frozen, p.sparse, p.statistic))
        self.trainable = [parameter for parameter in self.parameters if parameter.trainable]
        self.offsets: dict[str, int] = {}
        self.size = self.changing = 0
        for parameter in self.parameters:
            self.offsets[parameter.name] = self.size
            lines = -(-parameter.size * self.dtype_of(parameter).itemsize // ALIGNMENT)
            self.size += lines * ALIGNMENT // self.dtype.itemsize
            if not parameter.frozen:
                self.changing = self.size

    def dtype_of(self, parameter: Parameter) -> np.dtype[Any]:
        return np.dtype(np.int8) if parameter.dtype == "int8" else self.dtype

    def part(self, flat: Array, parameter: Parameter) -> Array:
        rest = flat[self.offsets[parameter.name] :]
        rest = rest.view(np.int8) if parameter.dtype == "int8" else rest
        return rest[: parameter.size].reshape(parameter.shape)
