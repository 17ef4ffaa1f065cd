"""Layers, with PyTorch's names, argument order, defaults, initialisation and numerics."""

import inspect
from typing import TYPE_CHECKING

from sparkdl.language import Tensor as Tensor
from sparkdl.language.missing import refuse_missing
from sparkdl.nn import families
from sparkdl.nn import functional as functional
from sparkdl.nn import init as init
from sparkdl.nn.module import Module as Module
from sparkdl.nn.parameters import Parameter as Parameter
from sparkdl.nn.registration import Function as Function
from sparkdl.nn.registration import register as register

_CLASSES = dict(inspect.getmembers(families, inspect.isclass))
__all__ = sorted(
    [*_CLASSES, "Function", "Module", "Parameter", "Tensor", "functional", "init", "register"]
)

if TYPE_CHECKING:
    from sparkdl.nn.families import *  # noqa: F403
else:
    globals().update(_CLASSES)

    def __getattr__(name):
        refuse_missing("sparkdl.nn", name, __all__)
