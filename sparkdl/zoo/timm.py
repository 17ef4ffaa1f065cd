"""ResNets in timm's and torchvision's checkpoints."""

from collections.abc import Sequence

import numpy as np

from sparkdl import _checks, nn
from sparkdl.zoo.checkpoint import CONFIG, Checkpoint, Document
from sparkdl.zoo.pixels import Preprocess
from sparkdl.zoo.recipe import Recipe
from sparkdl.zoo.resnet import resnet18, resnet50

_ARCHITECTURES = {"resnet18": resnet18, "resnet50": resnet50}
_IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
_HEAD = "fc"


def read(
    checkpoint: Checkpoint, config: Document, input_shape: Sequence[int], classes: int | None
) -> Recipe:
    """With no config.json, the arrays tell the architecture, and the statistics are ImageNet's."""
    if config:
        _checks.choice(f"{CONFIG}: architecture", config.get("architecture"), _ARCHITECTURES)
    settings = config.get("pretrained_cfg", config)  # older files keep these at the top
    settings = _checks.instance(f"{CONFIG}: pretrained_cfg", settings, dict, "a JSON object")
    preprocess = Preprocess(**{key: settings.get(key, x) for key, x in _IMAGENET.items()})
    arrays = checkpoint.arrays()
    deep = any(".conv3." in name for name in arrays)
    name = config.get("architecture", "resnet50" if deep else "resnet18")
    stored = np.shape(arrays.get(f"{_HEAD}.weight", 0))[:1] or (1000,)
    body = _ARCHITECTURES[name](classes or stored[0])
    network = nn.Sequential({"preprocess": preprocess, **dict(body.named_children())})
    return Recipe(name, network, input_shape, arrays, [_HEAD], [_HEAD] if classes else [])
