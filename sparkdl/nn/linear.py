from typing import Any

from sparkdl import _checks
from sparkdl.language import Operand, Tensor, as_tensor
from sparkdl.language.products import linear
from sparkdl.nn.parameters import Weighted, within

__all__ = ["Bilinear", "Linear", "bilinear", "linear"]


def bilinear(
    input1: Tensor, input2: Tensor, weight: Operand, bias: Operand | None = None
) -> Tensor:
    forms = as_tensor(weight)
    if forms.shape[1:] != input1.shape[-1:] + input2.shape[-1:]:
        raise ValueError(
            f"expected inputs of {forms.shape[1:]} features, got {input1.shape} and {input2.shape}"
        )
    right = linear(input2, forms.flatten(0, 1)).unflatten(-1, forms.shape[:2])
    y = (input1.unsqueeze(-2) * right).sum(-1)
    return y if bias is None else y + bias


class Linear(Weighted):
    """y = x @ weight.T + bias, from (batch, ..., in_features) to (batch, ..., out_features)."""

    def __init__(
        self, in_features: int | None, out_features: int, bias: bool = True, **options: Any
    ) -> None:
        super().__init__(**options)
        self.in_features = _checks.optional_integer("in_features", in_features)
        self.out_features = _checks.integer("out_features", out_features)
        self.bias = _checks.flag("bias", bias)

    def forward(self, x: Tensor) -> Tensor:
        width = x.shape[x._row_axis(-1)]
        inputs = self.in_features or width
        weight = self._parameter("weight", (self.out_features, inputs), within(inputs))
        bias = self._parameter("bias", (self.out_features,), within(inputs)) if self.bias else None
        return linear(x, weight, bias)


class Bilinear(Weighted):
    """y[k] = x1 @ weight[k] @ x2 + bias[k], along the last axes of two inputs."""

    def __init__(
        self,
        in1_features: int | None,
        in2_features: int | None,
        out_features: int,
        bias: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.in1_features = _checks.optional_integer("in1_features", in1_features)
        self.in2_features = _checks.optional_integer("in2_features", in2_features)
        self.out_features = _checks.integer("out_features", out_features)
        self.bias = _checks.flag("bias", bias)

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        first = self.in1_features or x1.shape[x1._row_axis(-1)]
        second = self.in2_features or x2.shape[x2._row_axis(-1)]
        weight = self._parameter("weight", (self.out_features, first, second), within(first))
        bias = self._parameter("bias", (self.out_features,), within(first)) if self.bias else None
        return bilinear(x1, x2, weight, bias)
