"""What the convolutional networks share."""

from sparkdl import nn


def convolution(
    inputs: int | None, outputs: int, size: int, stride: int = 1, groups: int = 1
) -> nn.Module:
    """One that divides the image's size by `stride`. A batch norm follows, so it has no bias."""
    he = nn.init.kaiming_normal(mode="fan_out", nonlinearity="relu")
    return nn.Conv2d(
        inputs, outputs, size, stride, size // 2, groups=groups, bias=False, weight_init=he
    )


def normalised(
    inputs: int | None, outputs: int, size: int, stride: int = 1, groups: int = 1
) -> nn.Sequential:
    return nn.Sequential(
        convolution(inputs, outputs, size, stride, groups), nn.BatchNorm2d(outputs)
    )
