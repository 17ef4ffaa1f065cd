"""The tensor language, with PyTorch's spelling. Networks, losses and derivatives are written in it.

Each family's file adds its methods to `Tensor`, so all are imported here.
"""

from sparkdl.language import (
    conditions,
    elementwise,
    formulas,
    in_place,
    indexing,
    joining,
    making,
    movement,
    products,
    reductions,
)
from sparkdl.language.tensor import Operand, Tensor, apply, apply_all, as_tensor

__all__ = [
    "Operand",
    "Tensor",
    "apply",
    "apply_all",
    "as_tensor",
    "conditions",
    "elementwise",
    "formulas",
    "in_place",
    "indexing",
    "joining",
    "making",
    "movement",
    "products",
    "reductions",
]
