"""What each family lists in its `__all__`. `nn` offers the classes, and `functional` the rest."""

# ruff: noqa: F403
from sparkdl.nn.activations import *
from sparkdl.nn.attention import *
from sparkdl.nn.containers import *
from sparkdl.nn.convolution import *
from sparkdl.nn.dropout import *
from sparkdl.nn.embedding import *
from sparkdl.nn.layer_norm import *
from sparkdl.nn.linear import *
from sparkdl.nn.loss_functions import *
from sparkdl.nn.normalization import *
from sparkdl.nn.pooling import *
from sparkdl.nn.preprocessing import *
from sparkdl.nn.recurrent import *
from sparkdl.nn.shaping import *
from sparkdl.nn.tables import *
from sparkdl.nn.temporal import *
from sparkdl.nn.transformer import *
