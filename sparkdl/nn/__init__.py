"""Layers, with PyTorch's names, argument order, defaults, initialisation and numerics."""

<<<<<<< HEAD
from sparkdl._losses.built_in import (
    BCEWithLogitsLoss,
    CrossEntropyLoss,
    HuberLoss,
    L1Loss,
    MSELoss,
    NLLLoss,
)
from sparkdl.language import Tensor
from sparkdl.nn import init
from sparkdl.nn.activations import (
    GELU,
    Dropout,
    LeakyReLU,
    LogSoftmax,
    ReLU,
    ReLU6,
    Sigmoid,
    SiLU,
    Softmax,
    Tanh,
)
from sparkdl.nn.containers import Identity, ModuleList, Sequential
from sparkdl.nn.convolution import Conv2d, ConvTranspose2d
from sparkdl.nn.embedding import Embedding, EmbeddingBag, Lengths
from sparkdl.nn.layer_norm import LayerNorm
from sparkdl.nn.linear import Linear
from sparkdl.nn.module import Module
from sparkdl.nn.normalization import BatchNorm1d, BatchNorm2d
from sparkdl.nn.parameters import Parameter
from sparkdl.nn.pooling import AdaptiveAvgPool2d, AvgPool2d, MaxPool2d, Upsample
from sparkdl.nn.preprocessing import Rescale, Standardize
from sparkdl.nn.recurrent import GRU, LSTM
from sparkdl.nn.registration import Function, register
from sparkdl.nn.shaping import Flatten, Unflatten, ZeroPad2d
from sparkdl.nn.tables import CMulTableExpand, CSubTableExpand, TableOperation
from sparkdl.nn.temporal import AdaptiveAvgPool1d, AdaptiveMaxPool1d, AvgPool1d, Conv1d, MaxPool1d
=======
import inspect
from typing import TYPE_CHECKING
>>>>>>> graph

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
