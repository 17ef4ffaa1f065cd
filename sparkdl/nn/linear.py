from typing import Any

from sparkdl import _checks
from sparkdl.language import Tensor
from sparkdl.language.products import linear
from sparkdl.nn.parameters import Weighted, within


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
