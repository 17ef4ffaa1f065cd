"""What `torch.nn.functional` is to PyTorch: layers and losses as functions of tensors."""

import inspect
from typing import TYPE_CHECKING

from sparkdl.language.missing import refuse_missing
from sparkdl.nn import families

_FUNCTIONS = dict(inspect.getmembers(families, inspect.isfunction))
__all__ = sorted(_FUNCTIONS)

if TYPE_CHECKING:
    from sparkdl.nn.families import *  # noqa: F403
else:
    globals().update(_FUNCTIONS)

    def __getattr__(name):
        refuse_missing("sparkdl.nn.functional", name, __all__)
