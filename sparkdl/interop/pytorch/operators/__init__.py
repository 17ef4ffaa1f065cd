"""ATen's operators in the tensor language. PyTorch decomposes any that is not listed.

Each family's file adds its entries to the table, so all are imported here.
"""

from typing import Any

import torch

from sparkdl.interop.pytorch.operators import assignments, core, draws, layers, volumes
from sparkdl.interop.pytorch.operators.table import OPERATORS

__all__ = [
    "OPERATORS",
    "assignments",
    "core",
    "decompositions",
    "draws",
    "layers",
    "operator_named",
    "volumes",
]

# PyTorch can decompose these too, but does not unless it is asked to.
_ALSO_DECOMPOSED = (
    "addmv dist grid_sampler_2d narrow_copy native_group_norm native_layer_norm permute_copy "
    "unbind_copy.int upsample_bicubic2d view_copy"
)


def decompositions() -> Any:
    table = torch.export.default_decompositions()
    for operator in map(operator_named, _ALSO_DECOMPOSED.split()):
        table[operator] = torch._decomp.decomposition_table[operator]
    for name in OPERATORS:
        table.pop(operator_named(name), None)
    return table


def operator_named(name: str) -> Any:
    packet, _, overload = name.partition(".")
    return getattr(getattr(torch.ops.aten, packet), overload or "default")
