from collections.abc import Sequence

from sparkdl import _checks, nn


def mlp(classes: int = 10, hidden: Sequence[int] = (256, 128), dropout: float = 0.0) -> nn.Module:
    """A multilayer perceptron, for rows of any shape. A regression takes `classes=1`."""
    network = nn.Sequential(nn.Flatten())
    for width in _checks.sizes("hidden", hidden):
        network.extend([nn.Linear(None, width), nn.ReLU()])
        if _checks.number("dropout", dropout, 0, 1):
            network.append(nn.Dropout(dropout))
    return network.append(nn.Linear(None, _checks.integer("classes", classes)))


def lenet(classes: int = 10) -> nn.Module:
    """LeNet-5 (LeCun et al., 1998) with ReLU and max pooling, for images of about 28 x 28."""
    return nn.Sequential(
        nn.Conv2d(None, 6, 5, padding=2),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(6, 16, 5),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(None, 120),
        nn.ReLU(),
        nn.Linear(120, 84),
        nn.ReLU(),
        nn.Linear(84, _checks.integer("classes", classes)),
    )
