"""Layers, with PyTorch's names, argument order, defaults, initialisation and numerics."""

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

__all__ = [
    "GELU",
    "GRU",
    "LSTM",
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveMaxPool1d",
    "AvgPool1d",
    "AvgPool2d",
    "BCEWithLogitsLoss",
    "BatchNorm1d",
    "BatchNorm2d",
    "CMulTableExpand",
    "CSubTableExpand",
    "Conv1d",
    "Conv2d",
    "ConvTranspose2d",
    "CrossEntropyLoss",
    "Dropout",
    "Embedding",
    "EmbeddingBag",
    "Flatten",
    "Function",
    "HuberLoss",
    "Identity",
    "L1Loss",
    "LayerNorm",
    "LeakyReLU",
    "Lengths",
    "Linear",
    "LogSoftmax",
    "MSELoss",
    "MaxPool1d",
    "MaxPool2d",
    "Module",
    "ModuleList",
    "NLLLoss",
    "Parameter",
    "ReLU",
    "ReLU6",
    "Rescale",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Standardize",
    "TableOperation",
    "Tanh",
    "Tensor",
    "Unflatten",
    "Upsample",
    "ZeroPad2d",
    "init",
    "register",
]
