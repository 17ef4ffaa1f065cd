from sparkdl import _checks, nn
from sparkdl.zoo.blocks import normalised

# Table 2 of the paper: expansion, channels, blocks, and the first block's stride.
_STAGES = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)


class InvertedResidual(nn.Module):
    """Widen, filter each channel apart, and narrow again with no activation."""

    def __init__(self, inputs: int, outputs: int, stride: int, expansion: int) -> None:
        wide = inputs * expansion
        self.conv = nn.Sequential()
        if expansion > 1:
            self.conv.append(normalised(inputs, wide, 1).append(nn.ReLU6()))
        self.conv.append(normalised(wide, wide, 3, stride, groups=wide).append(nn.ReLU6()))
        self.conv.extend(normalised(wide, outputs, 1))
        self.residual = stride == 1 and inputs == outputs

    def forward(self, x: nn.Tensor) -> nn.Tensor:
        y: nn.Tensor = self.conv(x)
        return x + y if self.residual else y


def mobilenet_v2(classes: int = 1000, dropout: float = 0.2) -> nn.Module:
    """MobileNetV2 (Sandler et al., 2018), under torchvision's `state_dict` names."""
    channels = 32
    features = nn.Sequential(normalised(None, channels, 3, stride=2).append(nn.ReLU6()))
    for expansion, outputs, blocks, stride in _STAGES:
        for block in range(blocks):
            features.append(InvertedResidual(channels, outputs, 1 if block else stride, expansion))
            channels = outputs
    features.append(normalised(channels, 1280, 1).append(nn.ReLU6()))
    head = nn.Linear(1280, _checks.integer("classes", classes))
    return nn.Sequential(
        {
            "features": features,
            "avgpool": nn.AdaptiveAvgPool2d(1),
            "flatten": nn.Flatten(),
            "classifier": nn.Sequential(nn.Dropout(dropout), head),
        }
    )
