"""The examples' networks, for grey images of 28 x 28 with pixels from 0 to 255.

Each scales its own input, so the saved model takes the pixels as they are stored.
"""

from sparkdl import nn


def lenet(classes=10):
    return nn.Sequential(
        nn.Rescale(1 / 255),
        *_pooled(6, kernel_size=5, padding=2),
        *_pooled(16, kernel_size=5),
        *_dense([120, 84], classes),
    )


def cnn(classes=10):
    return nn.Sequential(
        nn.Rescale(1 / 255),
        *_pooled(32, kernel_size=3, padding=1),
        *_pooled(64, kernel_size=3, padding=1),
        *_dense([128], classes),
    )


def autoencoder(width=32):
    """Halves the image twice and doubles it twice. The output is pixels from 0 to 255 again."""
    window = {"kernel_size": 4, "stride": 2, "padding": 1}
    encoder = [nn.Conv2d(1, width, **window), nn.ReLU(), nn.Conv2d(width, 2 * width, **window)]
    decoder = [
        nn.ConvTranspose2d(2 * width, width, **window),
        nn.ReLU(),
        nn.ConvTranspose2d(width, 1, **window),
    ]
    return nn.Sequential(
        nn.Rescale(1 / 255), *encoder, nn.ReLU(), *decoder, nn.Sigmoid(), nn.Rescale(255)
    )


def separable(classes=10, width=32):
    """Depthwise-separable convolutions, each pair followed by squeeze-and-excitation."""
    layers = [nn.Rescale(1 / 255), _normalised(1, width, 3)]
    for before, after in (width, 2 * width), (2 * width, 4 * width):
        layers += [
            _normalised(before, before, 3, stride=2, groups=before),
            _normalised(before, after, 1),
            SqueezeExcitation(after),
        ]
    return nn.Sequential(*layers, nn.AvgPool2d(7), *_dense([], classes))


class SqueezeExcitation(nn.Module):
    """Scales each channel by a gate that is computed from the means of all the channels."""

    def __init__(self, channels, reduction=4):
        super().__init__()
        self.gate = nn.Sequential(
            nn.AdaptiveAvgPool2d(1),
            nn.Conv2d(channels, channels // reduction, 1),
            nn.ReLU(),
            nn.Conv2d(channels // reduction, channels, 1),
            nn.Sigmoid(),
        )

    def forward(self, x):
        return x * self.gate(x)  # (C, H, W) by (C, 1, 1)


class Segmenter(nn.Module):
    """Logits for each pixel. A coarse path sees the whole garment, and a fine one its outline."""

    def __init__(self, classes=11, width=16):
        super().__init__()
        self.fine = nn.Sequential(nn.Rescale(1 / 255), _normalised(1, width, 3))
        self.coarse = nn.Sequential(
            nn.AvgPool2d(2),
            _normalised(width, 2 * width, 3),
            nn.AvgPool2d(2),
            _normalised(2 * width, 4 * width, 3),
            _normalised(4 * width, 4 * width, 3),
            nn.ConvTranspose2d(4 * width, width, 8, stride=4, padding=2),
        )
        self.head = nn.Sequential(nn.ReLU(), nn.Conv2d(width, classes, 1))

    def forward(self, x):
        fine = self.fine(x)
        return self.head(fine + self.coarse(fine))


def _pooled(channels, **window):
    return [nn.Conv2d(None, channels, **window), nn.ReLU(), nn.MaxPool2d(2)]


def _dense(widths, classes):
    hidden = [layer for width in widths for layer in (nn.Linear(None, width), nn.ReLU())]
    return [nn.Flatten(), *hidden, nn.Linear(None, classes)]


def _normalised(before, after, size, **options):
    convolution = nn.Conv2d(before, after, size, padding=size // 2, bias=False, **options)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU())
