"""Convolution of one plane by one kernel: BigDL's DenseTensorConv."""

import numpy as np
from numpy.typing import ArrayLike

from sparkdl import _checks, _kernels
from sparkdl.engine.cpu import instruction_set
from sparkdl.graph import Array, Shape
from sparkdl.nn.windows import Sizes
from sparkdl.ops.operands import floats

LARGEST_OUTPUT = 2**31


def conv2d_plane(
    input: ArrayLike,
    kernel: ArrayLike,
    stride: Sizes = 1,
    mode: str = "valid",
    flip: bool = False,
    alpha: float = 1.0,
    out: Array | None = None,
) -> Array:
    """`alpha` times the cross-correlation, or with `flip` the convolution, added to `out` if given.

    A side of the output is (n - k) // stride + 1 in "valid" mode. "full" mode spreads the input by
    the stride, and gives (n - 1) * stride + k.
    """
    x, taps = floats(2, input=input, kernel=kernel)
    steps, flip = _checks.integers("stride", stride, 2), _checks.flag("flip", flip)
    sides = list(zip(x.shape, taps.shape, steps, strict=True))
    if _checks.choice("mode", mode, ("valid", "full")) == "full":
        name, shape = "plane_spread", tuple((n - 1) * step + k for n, k, step in sides)
    else:
        name, shape = "plane_correlate", tuple((n - k) // step + 1 for n, k, step in sides)
    if min(shape) < 1:
        raise ValueError(f"kernel: expected one that fits the input {x.shape}, got {taps.shape}")
    return _add(name, out, shape, alpha, x, kernel=taps, stride=steps, flip=flip)


def conv2d_plane_grad_kernel(
    input: ArrayLike,
    grad_output: ArrayLike,
    stride: Sizes = 1,
    alpha: float = 1.0,
    out: Array | None = None,
) -> Array:
    """`alpha` times the kernel's gradient in a valid cross-correlation, added to `out` if given.

    A side of the result is n - (grad_output's - 1) * stride.
    """
    x, dy = floats(2, input=input, grad_output=grad_output)
    steps = _checks.integers("stride", stride, 2)
    shape = tuple(n - (m - 1) * step for n, m, step in zip(x.shape, dy.shape, steps, strict=True))
    if min(shape) < 1:
        raise ValueError(
            f"grad_output: expected one that fits the input {x.shape} at stride {steps}, "
            f"got {dy.shape}"
        )
    return _add("plane_kernel_gradient", out, shape, alpha, x, dy=dy, stride=steps)


def _add(
    name: str, out: Array | None, shape: Shape, alpha: float, x: Array, **rest: object
) -> Array:
    """The result is made apart, so `out` may have any strides and may overlap an operand."""
    if shape[0] * shape[1] > LARGEST_OUTPUT:
        raise ValueError(f"expected an output of at most 2**31 elements, got shape {shape}")
    if out is not None:
        if not (isinstance(out, np.ndarray) and out.dtype.kind == "f" and out.flags.writeable):
            _checks.refuse("out", "a writable array of floats", out)
        if out.shape != shape:
            raise ValueError(f"out: expected shape {shape}, got {out.shape}")
    result = np.zeros(shape, x.dtype)
    program = _kernels.Program(instruction_set(), x.dtype, 1)
    program.add(name, x=x, out=result, alpha=_checks.number("alpha", alpha), **rest)
    program.run(np.empty(program.scratch_bytes + 1, np.uint8))
    return result if out is None else np.add(out, result, out=out)
