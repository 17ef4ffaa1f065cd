"""Seeded random networks, to check fusion, layouts, reuse in place and the memory plan together."""

import math
import operator
import random

import torch

from tests.nn.case import Case, network, ops, parameter


class Recipe:
    """Steps that each read earlier values. Every value is a batch of images, so any step can follow
    any other. A step is a layer's constructor, or `None`, and a function of it and its operands.
    """

    def __init__(self, seed):
        self.random = r = random.Random(seed)
        first = (r.choice([1, 2, 3, 4, 17]), r.randint(1, 6), r.randint(2, 6))
        self.inputs = [first, *(self._smaller(first) for _ in range(r.choice([0, 1, 2])))]
        self.shapes, self.steps, self.layers = list(self.inputs), [], []
        moves = [self.window, self.pointwise, self.pointwise, self.binary, self.binary, self.move]
        moves += [self.join, self.again, self.learned]
        for _ in range(r.randint(2, 16)):
            recent = len(self.shapes) - 1
            r.choice(moves)(recent if r.random() < 0.6 else r.randint(0, recent))
        count = len(self.shapes)
        self.outputs = [count - 1, *(r.randrange(count) for _ in range(r.choice([0, 0, 1, 3])))]
        self._use_batch_norms()

    def case(self):
        return Case(self.build, *self.inputs, rows=self.random.choice([3, 4, 5]))

    def build(self, nn):
        def forward(*inputs, **layers):
            values = list(inputs)
            for function, name, operands in self.steps:
                values.append(function(nn, layers.get(name), *(values[i] for i in operands)))
            return tuple(values[i] for i in self.outputs)

        return network(nn, forward, **{name: make(nn) for name, make, _ in self.layers})

    def _use_batch_norms(self):
        """We never run one whose result is unused, while PyTorch would move its statistics."""
        built = {name: make(torch.nn) for name, make, _ in self.layers}
        needed = set(self.outputs)
        for value, (_, name, operands) in [*enumerate(self.steps, len(self.inputs))][::-1]:
            if value not in needed and isinstance(built.get(name), torch.nn.BatchNorm2d):
                self.outputs.append(value)
                needed.add(value)
            if value in needed:
                needed.update(operands)

    def _smaller(self, shape):
        return tuple(size if self.random.random() < 0.7 else 1 for size in shape)

    def _add(self, function, *operands, make=None):
        name, shapes = f"layer{len(self.steps)}", [self.shapes[i] for i in operands]
        layer = make and make(torch.nn)
        layer = layer.eval() if isinstance(layer, torch.nn.Module) else layer
        shape = function(torch.nn, layer, *(torch.ones(1, *each) for each in shapes)).shape[1:]
        if math.prod(shape) < 2000:
            self.shapes.append(tuple(shape))
            self.steps.append((function, name, operands))
            self.layers += [(name, make, (function, shapes[0]))] if make else []

    def _layer(self, make, source):
        self._add(lambda nn, layer, x: layer(x), source, make=make)

    def window(self, source):
        r, (c, _, w) = self.random, self.shapes[source]
        out, size, stride = r.choice([c, c, 3, 18]), r.choice([1, 3]), r.choice([1, 1, 2])
        geometry, bias = (size, stride, size // 2), r.random() < 0.7
        makers = [
            lambda nn: nn.Conv2d(c, out, *geometry, bias=bias),
            lambda nn: nn.Conv2d(c, c * stride, *geometry, groups=c, bias=bias),
            lambda nn: nn.ConvTranspose2d(c, out, *geometry, bias=bias),
            lambda nn: nn.Linear(w, w + stride - 1, bias),
            lambda nn: nn.BatchNorm2d(c, eps=0.1, affine=bias),
            lambda nn: nn.MaxPool2d(*geometry),
            lambda nn: nn.AvgPool2d(*geometry),
            lambda nn: nn.AdaptiveAvgPool2d(stride),
            lambda nn: nn.Upsample(scale_factor=stride),
            lambda nn: nn.ZeroPad2d((stride, 0, 0, size // 2)),
        ]
        self._layer(r.choice(makers), source)

    def pointwise(self, source):
        r = self.random
        name = r.choice(["ReLU"] * 5 + ["Tanh", "Sigmoid", "SiLU", "GELU", "Softmax", "Dropout"])
        arguments = {"Softmax": [r.randint(1, 3)], "Dropout": [0.0]}.get(name, [])
        self._layer(lambda nn: getattr(nn, name)(*arguments), source)

    def binary(self, source):
        r, shape = self.random, self.shapes[source]
        fitting = [
            i
            for i, other in enumerate(self.shapes)
            if all(a == b or 1 in (a, b) for a, b in zip(shape, other, strict=True))
        ]
        operands = r.sample([source, r.choice(fitting)], 2)
        bounded = [lambda a, b: a * b.tanh(), lambda a, b: a / (b.sigmoid() + 1)]
        combine = r.choice([operator.add, operator.add, operator.sub, *bounded])
        self._add(lambda nn, _, a, b: combine(a, b), *operands)

    def move(self, source):
        r, (c, h, w) = self.random, self.shapes[source]
        order, axis, step = r.sample([1, 2, 3], 3), r.randint(1, 3), r.randint(1, 2)
        before, start = (slice(None),) * axis, r.randrange((c, h, w)[axis - 1])
        function = r.choice(
            [
                lambda x: x.permute(0, *order),
                lambda x: x.transpose(0, axis).tanh().transpose(axis, 0),
                lambda x: x.reshape(-1, h, w, c),
                lambda x: x.flatten(2).unsqueeze(axis),
                lambda x: x[(*before, slice(start, None, step))],
                lambda x: x[(*before, start)].unsqueeze(order[0]),
                lambda x: x.sum(axis).unsqueeze(order[0]),
                lambda x: x.mean(order[:2], keepdim=True),
            ]
        )
        self._add(lambda nn, _, x: function(x), source)

    def join(self, source):
        r, axis = self.random, self.random.randint(0, 2)
        rest = [shape[:axis] + shape[axis + 1 :] for shape in self.shapes]
        other = r.choice([i for i, each in enumerate(rest) if each == rest[source]])
        self._add(lambda nn, _, *parts: ops(nn).cat(parts, axis + 1), source, other)

    def again(self, source):
        """Use an earlier layer a second time."""
        shape = self.shapes[source]
        if known := [(name, use[0]) for name, _, use in self.layers if use[1] == shape]:
            name, function = self.random.choice(known)
            first = next(i for i, step in enumerate(self.steps) if step[1] == name)
            self.shapes.append(self.shapes[len(self.inputs) + first])
            self.steps.append((function, name, (source,)))

    def learned(self, source):
        shape = self._smaller(self.shapes[source])[self.random.randint(0, 2) :]
        function = self.random.choice(
            [
                lambda nn, p, x: x + p,
                lambda nn, p, x: (p + 1) * x - p,
                lambda nn, p, x: x * (p * p + p.sigmoid()),
            ]
        )
        self._add(function, source, make=lambda nn: parameter(nn, *shape))
