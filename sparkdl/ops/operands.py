import numpy as np
from numpy.typing import ArrayLike

from sparkdl.graph import Array


def floats(rank: int, **operands: ArrayLike) -> list[Array]:
    """Contiguous arrays of one type: float32 if that holds them all, and otherwise float64."""
    arrays = []
    for name, operand in operands.items():
        try:
            array = np.asarray(operand)
        except ValueError as error:
            raise ValueError(f"{name}: expected an array of numbers: {error}") from None
        if array.dtype.kind not in "biuf" or array.ndim != rank or array.size == 0:
            raise ValueError(
                f"{name}: expected numbers with {rank} axes, none of them empty, "
                f"got {array.dtype} of shape {array.shape}"
            )
        arrays.append(array)
    dtype = np.float32 if np.result_type(np.float32, *arrays) == np.float32 else np.float64
    arrays = [np.ascontiguousarray(array, dtype) for array in arrays]
    return [array if array.flags.aligned else array.copy() for array in arrays]
