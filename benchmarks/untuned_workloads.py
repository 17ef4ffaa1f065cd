"""Twelve networks of different families, which no tuning has seen.

The first six are written once for `sparkdl.nn` and `torch.nn`. The rest come through `from_torch`.
"""

from functools import partial
from itertools import pairwise

import torch

from benchmarks.imported_workloads import Workload, arrays, hugging_face, ids, images, texts


def densenet(nn, ops):
    def unit(before, after, kernel):
        convolution = nn.Conv2d(before, after, kernel, padding=kernel // 2, bias=False)
        return [nn.BatchNorm2d(before), nn.ReLU(), convolution]

    class Grow(nn.Module):
        def __init__(self, width):
            super().__init__()
            self.body = nn.Sequential(*unit(width, 48, 1), *unit(48, 12, 3))

        def forward(self, x):
            return ops.cat([x, self.body(x)], 1)

    layers, width = [nn.Conv2d(3, 24, 3, padding=1)], 24
    for _ in range(3):
        layers += [Grow(width + 12 * i) for i in range(6)]
        layers += [*unit(width + 72, width := (width + 72) // 2, 1), nn.AvgPool2d(2)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 2))


def squeezenet(nn, ops):
    class Fire(nn.Module):
        def __init__(self, before, after):
            super().__init__()
            self.squeeze = nn.Conv2d(before, after // 8, 1)
            self.point = nn.Conv2d(after // 8, after // 2, 1)
            self.window = nn.Conv2d(after // 8, after // 2, 3, padding=1)

        def forward(self, x):
            x = self.squeeze(x).relu()
            return ops.cat([self.point(x).relu(), self.window(x).relu()], 1)

    layers = [nn.Conv2d(3, 64, 3, stride=2), nn.ReLU()]
    for widths in (64, 128, 128), (128, 256, 256), (256, 384, 384, 512, 512):
        layers += [nn.MaxPool2d(3, 2), *(Fire(*pair) for pair in pairwise(widths))]
    head = nn.Dropout(0.5), nn.Conv2d(512, 2, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    return nn.Sequential(*layers, *head)


def super_resolution(nn, ops):
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            first, second = (nn.Conv2d(48, 48, 3, padding=1) for _ in range(2))
            self.body = nn.Sequential(first, nn.ReLU(), second)

        def forward(self, x):
            return x + 0.1 * self.body(x)

    ends = nn.Conv2d(48, 12, 3, padding=1), nn.PixelShuffle(2)
    return nn.Sequential(nn.Conv2d(3, 48, 3, padding=1), *(Block() for _ in range(4)), *ends)


def text_cnn(nn, ops):
    class Network(nn.Module):
        def __init__(self):
            super().__init__()
            self.words = nn.Embedding(20_000, 128)
            self.windows = nn.ModuleList([nn.Conv1d(128, 100, size) for size in (3, 4, 5)])
            self.head = nn.Sequential(nn.Dropout(0.5), nn.Linear(300, 2))

        def forward(self, words):
            x = self.words(words).transpose(1, 2)
            return self.head(ops.cat([each(x).relu().amax(2) for each in self.windows], 1))

    return Network()


def mixer(nn, ops):
    def perceptron(width, hidden):
        return nn.Sequential(nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, width))

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.across = nn.LayerNorm(128), perceptron(64, 64)
            self.second, self.within = nn.LayerNorm(128), perceptron(128, 512)

        def forward(self, x):
            x = x + self.across(self.first(x).transpose(1, 2)).transpose(1, 2)
            return x + self.within(self.second(x))

    class Network(nn.Module):
        def __init__(self):
            super().__init__()
            self.patches = nn.Conv2d(3, 128, 4, stride=4)
            self.blocks = nn.Sequential(*(Block() for _ in range(4)), nn.LayerNorm(128))
            self.head = nn.Linear(128, 2)

        def forward(self, x):
            return self.head(self.blocks(self.patches(x).flatten(2).transpose(1, 2)).mean(1))

    return Network()


def deep_and_cross(nn, ops):
    class Network(nn.Module):
        def __init__(self):
            super().__init__()
            self.tables = nn.ModuleList([nn.Embedding(2000, 16) for _ in range(13)])
            self.crosses = nn.ModuleList([nn.Linear(208, 208) for _ in range(3)])
            self.deep = nn.Sequential(
                nn.Linear(208, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 2)
            )

        def forward(self, codes):
            x = first = ops.cat([table(codes[:, i]) for i, table in enumerate(self.tables)], 1)
            for cross in self.crosses:
                x = first * cross(x) + x
            return self.deep(x)

    return Network()


class PointNet(torch.nn.Module):
    def __init__(self):
        super().__init__()
        nn, widths = torch.nn, pairwise((3, 64, 64, 128, 512))
        units = [(nn.Conv1d(a, b, 1), nn.BatchNorm1d(b), nn.ReLU()) for a, b in widths]
        self.points = nn.Sequential(*(layer for unit in units for layer in unit))
        self.head = nn.Sequential(nn.Linear(512, 256), nn.ReLU(), nn.Linear(256, 2))

    def forward(self, cloud):
        return self.head(self.points(cloud).max(2).values)


class LineReader(torch.nn.Module):
    """Convolutions and then a bidirectional LSTM, as for reading a line of text in a picture."""

    def __init__(self):
        super().__init__()
        nn, layers = torch.nn, []
        for before, after in pairwise((1, 32, 64, 128)):
            layers += [nn.Conv2d(before, after, 3, padding=1), nn.BatchNorm2d(after), nn.ReLU()]
            layers += [nn.MaxPool2d(2 if after < 128 else (2, 1))]
        self.picture, self.head = nn.Sequential(*layers), nn.Linear(256, 37)
        self.sequence = nn.LSTM(512, 128, batch_first=True, bidirectional=True)

    def forward(self, line):
        columns = self.picture(line).flatten(1, 2).transpose(1, 2)
        return self.head(self.sequence(columns)[0]).transpose(1, 2)


def written_twice(network, *settings, **more):
    return Workload(partial(network, torch.nn, torch), *settings, native=network, **more)


def words(length, vocabulary, rows):
    return (ids(rows, length, vocabulary),), torch.randint(2, (rows,))


WORKLOADS = {
    "densenet": written_twice(densenet, images(32), 32, 14),
    "squeezenet": written_twice(squeezenet, images(128), 32, 14),
    "super_resolution": written_twice(
        super_resolution,
        partial(arrays, (3, 32, 32), (3, 64, 64), None),
        16,
        18,
        torch.nn.L1Loss(),
    ),
    "text_cnn": written_twice(text_cnn, partial(words, 100, 20_000), 64, 30),
    "mixer": written_twice(mixer, images(32), 32, 24),
    "deep_and_cross": written_twice(deep_and_cross, partial(words, 13, 2000), 512, 120),
    "efficientnet": Workload(
        hugging_face(
            "EfficientNetForImageClassification",
            width_coefficient=1.0,
            depth_coefficient=1.0,
            hidden_dim=1280,
            image_size=96,
        ),
        images(96),
        16,
        10,
    ),
    "swin": Workload(
        hugging_face(
            "SwinForImageClassification",
            image_size=112,
            embed_dim=48,
            depths=[2, 2, 2],
            num_heads=[3, 6, 12],
        ),
        images(112),
        16,
        10,
    ),
    "albert": Workload(
        hugging_face(
            "AlbertForSequenceClassification",
            hidden_size=256,
            num_hidden_layers=4,
            num_attention_heads=4,
            intermediate_size=1024,
        ),
        texts,
        16,
        10,
    ),
    "wav2vec2": Workload(
        hugging_face(
            "Wav2Vec2ForSequenceClassification",
            hidden_size=192,
            num_hidden_layers=3,
            num_attention_heads=3,
            intermediate_size=768,
            conv_dim=[96] * 7,
            apply_spec_augment=False,
            layerdrop=0.0,
            mask_time_prob=0.0,
        ),
        partial(arrays, (16_000,), (), 2),
        8,
        10,
    ),
    "pointnet": Workload(PointNet, partial(arrays, (3, 512), (), 2), 32, 14),
    "line_reader": Workload(LineReader, partial(arrays, (1, 32, 128), (32,), 37), 32, 14),
}
