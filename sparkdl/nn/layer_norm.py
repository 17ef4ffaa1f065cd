"""Norms over the last axes of each row."""

from collections.abc import Sequence
from typing import Any

from sparkdl import _checks
from sparkdl.graph import Shape
from sparkdl.language import Operand, Tensor, apply, as_tensor
from sparkdl.language.making import finfo
from sparkdl.language.reductions import cosine_similarity, normalize
from sparkdl.nn import init
from sparkdl.nn.parameters import Weighted
from sparkdl.primitives import normalization

__all__ = ["LayerNorm", "RMSNorm", "cosine_similarity", "layer_norm", "normalize", "rms_norm"]


def _shape(normalized_shape: int | Sequence[int]) -> Shape:
    if not (shape := _checks.sizes("normalized_shape", normalized_shape)):
        _checks.refuse("normalized_shape", "at least one size", normalized_shape)
    return shape


def layer_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Operand | None = None,
    bias: Operand | None = None,
    eps: float = 1e-5,
) -> Tensor:
    return apply(normalization.LayerNorm(_shape(normalized_shape), eps), input, weight, bias)


def rms_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Operand | None = None,
    eps: float | None = None,
) -> Tensor:
    shape = _shape(normalized_shape)
    if input.shape[-len(shape) :] != shape:
        raise ValueError(f"expected rows that end in the shape {shape}, got {input.shape[1:]}")
    if weight is not None and (found := as_tensor(weight).shape) != shape:
        raise ValueError(f"expected a weight of shape {shape}, got {found}")
    eps = float(finfo().eps) if eps is None else _checks.number("eps", eps, minimum=0)
    y = input * (input.square().mean(range(-len(shape), 0), keepdim=True) + eps).rsqrt()
    return y if weight is None else y * weight


class LayerNorm(Weighted):
    """y = (x - mean) / sqrt(variance + eps) * weight + bias, over the last axes of each row.

    Those axes have `normalized_shape`. None means the last axis, whatever its size.
    """

    def __init__(
        self,
        normalized_shape: int | Sequence[int] | None,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.normalized_shape = None if normalized_shape is None else _shape(normalized_shape)
        self.eps = _checks.number("eps", eps, minimum=0)
        self.elementwise_affine = _checks.flag("elementwise_affine", elementwise_affine)
        self.bias = _checks.flag("bias", bias)

    def forward(self, x: Tensor) -> Tensor:
        shape = self.normalized_shape or (x.shape[x._row_axis(-1)],)
        weight = bias = None
        if self.elementwise_affine:
            weight = self._parameter("weight", shape, init.ones())
            bias = self._parameter("bias", shape, init.zeros()) if self.bias else None
        return layer_norm(x, shape, weight, bias, self.eps)


class RMSNorm(Weighted):
    """y = x / sqrt(mean(x ** 2) + eps) * weight, over the same axes as `LayerNorm`.

    An `eps` of None is the spacing of the model's floats at 1.
    """

    def __init__(
        self,
        normalized_shape: int | Sequence[int] | None,
        eps: float | None = None,
        elementwise_affine: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.normalized_shape = None if normalized_shape is None else _shape(normalized_shape)
        self.eps = None if eps is None else _checks.number("eps", eps, minimum=0)
        self.elementwise_affine = _checks.flag("elementwise_affine", elementwise_affine)

    def forward(self, x: Tensor) -> Tensor:
        shape = self.normalized_shape or (x.shape[x._row_axis(-1)],)
        weight = self._parameter("weight", shape, init.ones()) if self.elementwise_affine else None
        return rms_norm(x, shape, weight, self.eps)
