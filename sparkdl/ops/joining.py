from collections.abc import Sequence

from sparkdl import _checks
from sparkdl.nn.tensor import Tensor, apply
from sparkdl.primitives.movement import Concatenate


def cat(tensors: Sequence[Tensor], dim: int) -> Tensor:
    """Join tensors along an axis, which cannot be the batch's."""
    return apply(Concatenate(_checked(tensors)[0]._row_axis(dim)), *tensors)


def stack(tensors: Sequence[Tensor], dim: int) -> Tensor:
    """Join tensors of one shape along a new axis."""
    return cat([tensor.unsqueeze(dim) for tensor in _checked(tensors)], dim)


def _checked(tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    listed = isinstance(tensors, list | tuple) and len(tensors) > 0
    if not (listed and all(isinstance(tensor, Tensor) for tensor in tensors)):
        _checks.refuse("tensors", "a list of the tensors inside a forward", tensors)
    return tensors
