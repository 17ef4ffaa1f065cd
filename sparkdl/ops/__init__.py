"""Functions: those for use inside `forward`, and BigDL's on plain arrays."""

from sparkdl.ops.depthwise import (
    depthwise_conv2d,
    depthwise_conv2d_backprop_filter,
    depthwise_conv2d_backprop_input,
)
from sparkdl.ops.joining import cat, stack
from sparkdl.ops.planes import conv2d_plane, conv2d_plane_grad_kernel

__all__ = [
    "cat",
    "conv2d_plane",
    "conv2d_plane_grad_kernel",
    "depthwise_conv2d",
    "depthwise_conv2d_backprop_filter",
    "depthwise_conv2d_backprop_input",
    "stack",
]
