"""The zoo's networks, written again in PyTorch from their papers, under the same names."""

from collections import OrderedDict
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

import sparkdl
from sparkdl import zoo
from tests.nn.case import Drawn, ids


def _conv(inputs, outputs, size, stride=1, groups=1):
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)


def _normed(inputs, outputs, *arguments):
    return [_conv(inputs, outputs, *arguments), nn.BatchNorm2d(outputs)]


def _dense(*widths):
    hidden = [x for pair in pairwise(widths[:-1]) for x in (nn.Linear(*pair), nn.ReLU())]
    return [nn.Flatten(), *hidden, nn.Linear(*widths[-2:])]


def _lenet():
    first = nn.Conv2d(1, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)
    second = nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2)
    return nn.Sequential(*first, *second, *_dense(400, 120, 84, 10))


class _Residual(nn.Module):
    def __init__(self, inputs, width, stride, narrow):
        super().__init__()
        steps = [(inputs, width, 3, stride), (width, width, 3)]
        if narrow:
            steps = [(inputs, width, 1), (width, width, 3, stride), (width, 4 * width, 1)]
        self.depth, self.outputs = len(steps), steps[-1][1]
        for i, step in enumerate(steps, 1):
            self.add_module(f"conv{i}", _conv(*step))
            self.add_module(f"bn{i}", nn.BatchNorm2d(step[1]))
        changes = stride > 1 or inputs != self.outputs
        self.downsample = nn.Sequential(*_normed(inputs, self.outputs, 1, stride) * changes)

    def forward(self, x):
        y = x
        for i in range(1, self.depth + 1):
            y = getattr(self, f"bn{i}")(getattr(self, f"conv{i}")(y.relu() if i > 1 else y))
        return (y + self.downsample(x)).relu()


def resnet(depths, classes=1000, narrow=False):
    large = len(depths) == 4
    width = channels = 64 if large else 16
    layers = OrderedDict(conv1=_conv(3, width, 7, 2) if large else _conv(3, width, 3))
    layers.update(bn1=nn.BatchNorm2d(width), relu=nn.ReLU())
    layers.update(maxpool=nn.MaxPool2d(3, 2, 1) if large else nn.Identity())
    for stage, depth in enumerate(depths):
        blocks = layers[f"layer{stage + 1}"] = nn.Sequential()
        for i in range(depth):
            blocks.append(_Residual(channels, width << stage, 2 if stage and not i else 1, narrow))
            channels = blocks[-1].outputs
    layers.update(pool=nn.AdaptiveAvgPool2d(1), flat=nn.Flatten(), fc=nn.Linear(channels, classes))
    return nn.Sequential(layers)


def _clipped(*arguments):
    return nn.Sequential(*_normed(*arguments), nn.ReLU6())


class _Inverted(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        wide = inputs if outputs == 16 else 6 * inputs
        widen = [_clipped(inputs, wide, 1)] if wide > inputs else []
        filtered = _clipped(wide, wide, 3, stride, wide)
        self.conv = nn.Sequential(*widen, filtered, *_normed(wide, outputs, 1))
        self.adds = inputs == outputs

    def forward(self, x):
        return x + self.conv(x) if self.adds else self.conv(x)


class MobileNet(nn.Module):
    def __init__(self):
        super().__init__()
        widths = [32, 16, 24, 24, *[32] * 3, *[64] * 4, *[96] * 3, *[160] * 3, 320]
        halves = {(16, 24), (24, 32), (32, 64), (96, 160)}
        blocks = [_Inverted(*pair, 2 if pair in halves else 1) for pair in pairwise(widths)]
        self.features = nn.Sequential(_clipped(3, 32, 3, 2), *blocks, _clipped(320, 1280, 1))
        self.classifier = nn.Sequential(nn.Dropout(0.2), nn.Linear(1280, 1000))

    def forward(self, x):
        return self.classifier(F.adaptive_avg_pool2d(self.features(x), 1).flatten(1))


def _double(a, b):
    return nn.Sequential(*_normed(a, b, 3), nn.ReLU(), *_normed(b, b, 3), nn.ReLU())


class UNet(nn.Module):
    def __init__(self, width=4, depth=2):
        super().__init__()
        widths = [width << level for level in range(depth)]
        self.stem = _double(3, width)
        self.down = nn.ModuleList(nn.Sequential(nn.MaxPool2d(2), _double(n, 2 * n)) for n in widths)
        self.up = nn.ModuleList(nn.ConvTranspose2d(2 * n, n, 2, 2) for n in widths[::-1])
        self.merge = nn.ModuleList(_double(2 * n, n) for n in widths[::-1])
        self.head = nn.Conv2d(width, 2, 1)

    def forward(self, x):
        levels = [self.stem(x)]
        for down in self.down:
            levels.append(down(levels[-1]))
        x = levels.pop()
        for up, merge in zip(self.up, self.merge, strict=True):
            skip = levels.pop()
            x = merge(torch.cat([skip, up(x, output_size=skip.shape[2:])], 1))
        return self.head(x)


def _tables(sizes, width):
    return nn.ModuleList(nn.Embedding(size, width) for size in sizes)


def _looked_up(tables, x):
    return [table(x[:, i]) for i, table in enumerate(tables)]


class _WideAndDeep(nn.Module):
    def __init__(self):
        super().__init__()
        self.weights, self.embeddings = _tables((5, 7), 2), _tables((5, 7), 8)
        self.standardize = nn.Module()
        for name, shape in ("mean", 3), ("std", 3), ("measured", ()):
            self.standardize.register_buffer(name, torch.ones(shape))
        self.wide, self.deep = nn.Linear(3, 2, False), nn.Sequential(*_dense(19, 64, 32, 2))

    def forward(self, x, numbers):
        numbers = (numbers - self.standardize.mean) / self.standardize.std
        deep = self.deep(torch.cat([*_looked_up(self.embeddings, x), numbers], 1))
        return deep + sum(_looked_up(self.weights, x)) + self.wide(numbers)


class _Collaborative(nn.Module):
    def __init__(self):
        super().__init__()
        self.factors, self.embeddings = _tables((5, 7), 32), _tables((5, 7), 32)
        self.product, self.deep = nn.Linear(32, 1, False), nn.Sequential(*_dense(64, 64, 32, 1))

    def forward(self, x):
        user, item = _looked_up(self.factors, x)
        return self.product(user * item) + self.deep(torch.cat(_looked_up(self.embeddings, x), 1))


class _Text(nn.Module):
    """For rows without padding, since PyTorch's exporters fail on a packed sequence here."""

    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(9, 64, 0)
        self.lstm = nn.LSTM(64, 64, batch_first=True, bidirectional=True)
        self.head = nn.Linear(128, 2)

    def forward(self, words):
        _, (h, _) = self.lstm(self.embedding(words))
        return self.head(h.transpose(0, 1).flatten(1))


class _Towers(nn.Module):
    def __init__(self):
        super().__init__()
        self.towers = nn.ModuleDict({"query": nn.Embedding(5, 4), "item": nn.Linear(3, 4)})

    def forward(self, user, item):
        vectors = self.towers["query"](user), self.towers["item"](item)
        return torch.cat([nn.functional.normalize(each) for each in vectors], 1)


class _SideBySide(sparkdl.nn.Module):
    """The two towers' vectors as one output, which is what the other networks have."""

    def __init__(self, towers):
        self.towers = towers

    def forward(self, user, item):
        return sparkdl.ops.cat(self.towers(user, item), 1)


@dataclass(frozen=True)
class Twins:
    """A zoo function's arguments, its twin's constructor, and the rows that both take."""

    peer: object
    inputs: list
    arguments: dict = field(default_factory=dict)

    def batch(self, rows):
        random = np.random.default_rng(rows)
        drawn = (each.draw(random, (rows, *each.shape)) for each in self.inputs)
        return [x.astype(np.float32) if x.dtype.kind == "f" else x for x in drawn]

    def model(self, name):
        shapes = [each.shape for each in self.inputs]
        network = getattr(zoo, name)(**self.arguments)
        return sparkdl.Model(_SideBySide(network) if name == "two_tower" else network, shapes)

    def trained_peer(self):
        """Its batch norms are moved off their zeros and ones, and fitted to the inputs."""
        torch.manual_seed(0)
        peer = self.peer()
        for layer in peer.modules():
            if isinstance(layer, nn.BatchNorm2d):
                nn.init.uniform_(layer.weight, 0.2, 0.6)
                nn.init.uniform_(layer.bias, -0.2, 0.2)
                layer.momentum = 0.9
        answer(peer, *self.batch(8))
        return peer.eval()


def answer(peer, *inputs):
    with torch.no_grad():
        return peer(*map(torch.from_numpy, inputs)).numpy()


def weights(peer):
    return {name: each.numpy() for name, each in peer.state_dict().items()}


_PHOTO = [Drawn((3, 35, 40))]

TWINS = {
    "mlp": Twins(lambda: nn.Sequential(*_dense(12, 256, 128, 10)), [Drawn((3, 4))]),
    "lenet": Twins(_lenet, [Drawn((1, 28, 28))]),
    "resnet20": Twins(lambda: resnet((3, 3, 3), 10), [Drawn((3, 9, 12))]),
    "resnet18": Twins(lambda: resnet((2, 2, 2, 2)), _PHOTO),
    "resnet50": Twins(lambda: resnet((3, 4, 6, 3), narrow=True), _PHOTO),
    "mobilenet_v2": Twins(MobileNet, _PHOTO),
    "unet": Twins(UNet, [Drawn((3, 11, 12))], {"width": 4, "depth": 2}),
    "wide_and_deep": Twins(_WideAndDeep, [ids((2,), 5), Drawn((3,))], {"categories": (5, 7)}),
    "neural_collaborative_filtering": Twins(
        _Collaborative, [ids((2,), 5)], {"users": 5, "items": 7}
    ),
    "text_classifier": Twins(_Text, [ids((6,), 9, start=1)], {"words": 9}),
    "two_tower": Twins(
        _Towers,
        [ids((), 5), Drawn((3,))],
        {"query": sparkdl.nn.Embedding(5, 4), "item": sparkdl.nn.Linear(3, 4)},
    ),
}
