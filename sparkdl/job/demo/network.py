"""The demo's network, for grey images with pixels from 0 to 255."""

from sparkdl import nn


def network(classes: int = 10) -> nn.Module:
    layers: list[nn.Module] = [nn.Rescale(1 / 255)]
    for channels in 32, 64:
        layers += [nn.Conv2d(None, channels, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Dropout(0.25), nn.Linear(None, classes))
