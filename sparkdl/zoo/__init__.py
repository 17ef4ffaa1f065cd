"""Ready-made networks. Each infers its input's size, and returns logits."""

from sparkdl.zoo.classic import lenet, mlp
from sparkdl.zoo.mobilenet import mobilenet_v2
from sparkdl.zoo.recommenders import neural_collaborative_filtering, wide_and_deep
from sparkdl.zoo.resnet import resnet18, resnet20, resnet50
from sparkdl.zoo.segmentation import unet
from sparkdl.zoo.text import text_classifier
from sparkdl.zoo.towers import two_tower
from sparkdl.zoo.weights import pretrained

__all__ = [
    "lenet",
    "mlp",
    "mobilenet_v2",
    "neural_collaborative_filtering",
    "pretrained",
    "resnet18",
    "resnet20",
    "resnet50",
    "text_classifier",
    "two_tower",
    "unet",
    "wide_and_deep",
]
