"""What `torch` is to PyTorch: functions of tensors, for `forward` and for losses. It also has
BigDL's convolutions of plain arrays."""

from math import inf, nan, pi
from typing import Any

from sparkdl.language import Tensor
from sparkdl.language.making import DTYPES
from sparkdl.language.missing import refuse_missing
from sparkdl.language.tensor import FUNCTIONS
from sparkdl.ops.depthwise import (
    depthwise_conv2d,
    depthwise_conv2d_backprop_filter,
    depthwise_conv2d_backprop_input,
)
from sparkdl.ops.planes import conv2d_plane, conv2d_plane_grad_kernel

__all__ = [
    "Tensor",
    "conv2d_plane",
    "conv2d_plane_grad_kernel",
    "depthwise_conv2d",
    "depthwise_conv2d_backprop_filter",
    "depthwise_conv2d_backprop_input",
    "inf",
    "nan",
    "pi",
]
__all__ += [*FUNCTIONS, *DTYPES]
globals().update(FUNCTIONS | DTYPES)


def __getattr__(name: str) -> Any:
    refuse_missing("sparkdl.ops", name, __all__)
