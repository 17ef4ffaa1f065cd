from collections.abc import Sequence
from typing import Any

from sparkdl import _checks
from sparkdl.language import Tensor, apply
from sparkdl.nn import init
from sparkdl.nn.parameters import Weighted
from sparkdl.primitives import normalization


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
        self.normalized_shape = None
        if normalized_shape is not None:
            self.normalized_shape = _checks.sizes("normalized_shape", normalized_shape)
            if not self.normalized_shape:
                _checks.refuse("normalized_shape", "at least one size", normalized_shape)
        self.eps = _checks.number("eps", eps, minimum=0)
        self.elementwise_affine = _checks.flag("elementwise_affine", elementwise_affine)
        self.bias = _checks.flag("bias", bias)

    def forward(self, x: Tensor) -> Tensor:
        shape = self.normalized_shape or (x.shape[x._row_axis(-1)],)
        weight = bias = None
        if self.elementwise_affine:
            weight = self._parameter("weight", shape, init.ones())
            bias = self._parameter("bias", shape, init.zeros()) if self.bias else None
        return apply(normalization.LayerNorm(shape, self.eps), x, weight, bias)
