"""Ready-made networks. Each infers its input's size, and returns logits."""

from sparkdl.zoo.classic import lenet, mlp
from sparkdl.zoo.mobilenet import mobilenet_v2
from sparkdl.zoo.resnet import resnet18, resnet20, resnet50
from sparkdl.zoo.segmentation import unet
from sparkdl.zoo.weights import pretrained

__all__ = [
    "lenet",
    "mlp",
    "mobilenet_v2",
    "pretrained",
    "resnet18",
    "resnet20",
    "resnet50",
    "unet",
]
