"""Residual networks (He et al., 2016), under torchvision's and timm's `state_dict` names."""

from collections.abc import Sequence

from sparkdl import _checks, nn
from sparkdl.zoo.blocks import convolution, normalised


def _shortcut(inputs: int, outputs: int, stride: int) -> nn.Module:
    unchanged = inputs == outputs and stride == 1
    return nn.Identity() if unchanged else normalised(inputs, outputs, 1, stride)


class BasicBlock(nn.Module):
    expansion = 1

    def __init__(self, inputs: int, width: int, stride: int) -> None:
        self.conv1, self.bn1 = convolution(inputs, width, 3, stride), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = convolution(width, width, 3), nn.BatchNorm2d(width)
        self.downsample = _shortcut(inputs, width, stride)

    def forward(self, x: nn.Tensor) -> nn.Tensor:
        y = self.bn1(self.conv1(x)).relu()
        total: nn.Tensor = self.bn2(self.conv2(y)) + self.downsample(x)
        return total.relu()


class Bottleneck(nn.Module):
    expansion = 4

    def __init__(self, inputs: int, width: int, stride: int) -> None:
        outputs = width * self.expansion
        self.conv1, self.bn1 = convolution(inputs, width, 1), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = convolution(width, width, 3, stride), nn.BatchNorm2d(width)
        self.conv3, self.bn3 = convolution(width, outputs, 1), nn.BatchNorm2d(outputs)
        self.downsample = _shortcut(inputs, outputs, stride)

    def forward(self, x: nn.Tensor) -> nn.Tensor:
        y = self.bn1(self.conv1(x)).relu()
        y = self.bn2(self.conv2(y)).relu()
        total: nn.Tensor = self.bn3(self.conv3(y)) + self.downsample(x)
        return total.relu()


def _resnet(
    block: type[BasicBlock | Bottleneck], depths: Sequence[int], classes: int, small: bool = False
) -> nn.Sequential:
    """Each stage after the first halves the image and doubles the channels."""
    base = channels = 16 if small else 64
    layers: dict[str, nn.Module] = {
        "conv1": convolution(None, base, 3) if small else convolution(None, base, 7, stride=2),
        "bn1": nn.BatchNorm2d(base),
        "relu": nn.ReLU(),
        "maxpool": nn.Identity() if small else nn.MaxPool2d(3, stride=2, padding=1),
    }
    for stage, depth in enumerate(depths):
        width = base * 2**stage
        first = block(channels, width, stride=2 if stage else 1)
        channels = width * block.expansion
        rest = (block(channels, width, stride=1) for _ in range(depth - 1))
        layers[f"layer{stage + 1}"] = nn.Sequential(first, *rest)
    layers["avgpool"] = nn.AdaptiveAvgPool2d(1)
    layers["flatten"] = nn.Flatten()
    layers["fc"] = nn.Linear(channels, _checks.integer("classes", classes))
    return nn.Sequential(layers)


def resnet18(classes: int = 1000) -> nn.Module:
    return _resnet(BasicBlock, (2, 2, 2, 2), classes)


def resnet50(classes: int = 1000) -> nn.Module:
    return _resnet(Bottleneck, (3, 4, 6, 3), classes)


def resnet20(classes: int = 10) -> nn.Module:
    """The paper's network for images of about 32 x 32, with projections as its shortcuts."""
    return _resnet(BasicBlock, (3, 3, 3), classes, small=True)
