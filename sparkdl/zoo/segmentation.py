from itertools import pairwise

from sparkdl import _checks, nn, ops
from sparkdl.zoo.blocks import normalised


def _twice(inputs: int | None, outputs: int) -> nn.Module:
    return nn.Sequential(
        *normalised(inputs, outputs, 3), nn.ReLU(), *normalised(outputs, outputs, 3), nn.ReLU()
    )


class UNet(nn.Module):
    def __init__(self, classes: int, widths: list[int]) -> None:
        steps = list(pairwise(widths))
        self.stem = _twice(None, widths[0])
        self.down = nn.ModuleList(nn.Sequential(nn.MaxPool2d(2), _twice(*step)) for step in steps)
        self.up = nn.ModuleList(nn.ConvTranspose2d(b, a, 2, stride=2) for a, b in reversed(steps))
        self.merge = nn.ModuleList(_twice(2 * a, a) for a, _ in reversed(steps))
        self.head = nn.Conv2d(widths[0], classes, 1)

    def forward(self, x: nn.Tensor) -> nn.Tensor:
        x, skips = self.stem(x), []
        for down in self.down:
            skips.append(x)
            x = down(x)
        for up, merge, skip in zip(self.up, self.merge, reversed(skips), strict=True):
            x = merge(ops.cat([skip, up(x, skip)], dim=1))  # `up` takes the skip's size, odd or not
        logits: nn.Tensor = self.head(x)
        return logits


def unet(classes: int = 2, width: int = 16, depth: int = 3) -> nn.Module:
    """A U-Net (Ronneberger et al., 2015), which gives each pixel its logits: (classes, H, W).

    It halves the image `depth` times, and doubles the channels from `width` as it does.
    """
    width, depth = _checks.integer("width", width), _checks.integer("depth", depth, maximum=12)
    return UNet(_checks.integer("classes", classes), [width * 2**i for i in range(depth + 1)])
