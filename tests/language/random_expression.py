"""Random networks in the tensor language. A seed makes the same choices for us and for PyTorch."""

import math
import random

import torch

from tests.language.case import F
from tests.nn.case import Case, network, ops, parameter

SIZES = (1, 2, 2, 3, 3, 4, 5, 8, 17, 36)
MOST_VALUES, MOST_AXES = 6000, 4  # of a row

# None of these grows fast, or leaves its domain.
UNARY = [
    lambda x: -x,
    lambda x: x.relu(),
    lambda x: x.tanh(),
    lambda x: x.sigmoid(),
    lambda x: x.sin(),
    lambda x: x.cos(),
    lambda x: x.erf(),
    lambda x: (-x * x).exp(),
    lambda x: (x * x).log1p(),
    lambda x: (x * x + 1).rsqrt(),
    lambda x: (x.abs() + 0.5) ** 0.7,
    lambda x: x.clamp(-0.37, 0.61),
    lambda x: x * 1,
    lambda x: x * 0.5 + 0.25,
    lambda x: x + x.detach(),
    lambda x: x + (x * 1.37 + 0.11).long() % 3,
]
BINARY = [
    lambda ops, x, y: x + y,
    lambda ops, x, y: (x + y).relu(),
    lambda ops, x, y: x - y * 0.7,
    lambda ops, x, y: x * y.tanh(),
    lambda ops, x, y: x / (y * y + 1),
    lambda ops, x, y: ops.maximum(x, y + 0.13),
    lambda ops, x, y: ops.minimum(x - 0.17, y),
    lambda ops, x, y: ops.where(x > 0.19, x, y),
    lambda ops, x, y: x.masked_fill((x < -0.23) | ~(x < 0.83), 0.5) * (y > 0.07),
    lambda ops, x, y: x.detach() * y.sigmoid(),
]


def random_case(seed):
    choose = random.Random(f"inputs {seed}")
    shapes = [
        tuple(choose.choices(SIZES[:-rank], k=rank))
        for rank in choose.choices((1, 2, 3), k=choose.randint(1, 3))
    ]
    wanted = []

    def noted(shape):
        wanted.append(shape)
        return torch.zeros(shape)

    _Expression(seed, torch, [torch.zeros(2, *shape) for shape in shapes], noted).outputs()

    def build(nn):
        def forward(*inputs, **weights):
            given = iter(weights.values())
            return _Expression(seed, ops(nn), inputs, lambda shape: next(given)).outputs()

        return network(nn, forward, **{f"w{i}": parameter(nn, *s) for i, s in enumerate(wanted)})

    return Case(build, *shapes, rows=choose.choice((2, 3, 3, 7, 33)))


class _Expression:
    """Every value has the batch on its first axis, or 1 if it comes from weights alone."""

    def __init__(self, seed, ops, inputs, weight):
        self.random, self.ops, self.weight = random.Random(seed), ops, weight
        self.values = list(inputs)

    def outputs(self):
        choose, first = self.random, self.values[0]
        kinds = [self.unary, self.binary, self.reduce, self.move, self.product, self.along]
        odds = [choose.random() * usual for usual in (3, 4, 1, 3, 1, 1)]
        for kind in choose.choices(kinds, odds, k=choose.choice((3, 6, 12, 25, 60))):
            y = kind(x := self.pick())
            fits = math.prod(y.shape[1:]) <= MOST_VALUES and y.ndim <= MOST_AXES + 1
            self.values.append(x if not fits else y if y.ndim > 1 else y[:, None])
        picked = [self.values[-1], *choose.choices(self.values, k=choose.choice((0, 0, 1, 3, 9)))]
        batched = [y.expand(first.shape[0], *y.shape[1:]) for y in picked]
        first = first * self.weight((1,))  # so that there is something to train
        return (*batched, first) if choose.random() < 0.5 else (first.flatten(1)[:, 0], *batched)

    def pick(self, values=None):
        values = values or self.values
        return values[-1] if self.random.random() < 0.6 else self.random.choice(values)

    def axis(self, x):
        return self.random.randrange(1, x.ndim)

    def partner(self, x):
        """A value that broadcasts against `x`."""
        fitting = [
            y
            for y in self.values[:-1]
            if y.ndim == x.ndim
            if all(1 in (a, b) or a == b for a, b in zip(x.shape[1:], y.shape[1:], strict=True))
        ]
        if fitting and self.random.random() < 0.8:
            return self.random.choice(fitting)
        self.values.append(self.weight((1, *(self.random.choice((1, n, n)) for n in x.shape[1:]))))
        return self.values[-1]

    def unary(self, x):
        return self.random.choice(UNARY)(x)

    def binary(self, x):
        operands = self.random.sample([x, self.partner(x)], 2)
        return self.random.choice(BINARY)(self.ops, *operands)

    def reduce(self, x):
        axes = self.random.sample(range(1, x.ndim), self.axis(x))
        keep, count = self.random.random() < 0.7, math.prod(x.shape[axis] for axis in axes)
        return self.random.choice(
            [
                lambda: x.sum(axes, keep) / count**0.5,
                lambda: x.mean(axes, keep),
                lambda: x.amax(axes, keep),
                lambda: x.amin(axes, keep),
                lambda: x.logsumexp(axes, keep),
                lambda: x.var(axes, False, keep).log1p(),
                lambda: x - x.mean(axes, True) * 0.9,
                lambda: x * (x > 0.29).any(axes, True) + (x > 0.31).sum(axes, True) % 2,
            ]
        )()

    def move(self, x):
        choose, axis, other = self.random, self.axis(x), self.axis(x)
        size, before = x.shape[axis], (slice(None),) * axis
        start, part = choose.randrange(size), choose.choice([n for n in SIZES if size % n == 0])
        return choose.choice(
            [
                lambda: x.transpose(axis, other),
                lambda: x.permute(0, *choose.sample(range(1, x.ndim), x.ndim - 1)),
                lambda: x.transpose(0, axis).tanh().transpose(0, axis),
                lambda: x.flatten(0, 1).sin().reshape(x.shape),
                lambda: x.flatten(min(axis, other), max(axis, other)),
                lambda: x.unflatten(axis, (part, -1)),
                lambda: x.unsqueeze(axis).expand(*[-1] * axis, 3, *x.shape[axis:]),
                lambda: x[(*before, slice(start, None, choose.randint(1, 3)))],
                lambda: x[(*before, slice(start + 1))],
                lambda: x.select(axis, start),
                lambda: x.flip(axis),
                lambda: x.roll(start, axis),
                lambda: x.repeat_interleave(2, axis),
                lambda: self.ops.cat([self.unary(y) for y in x.chunk(3, axis)][::-1], axis),
                lambda: self.ops.stack([x, self.unary(x)], axis),
                lambda: F(self.ops).pad(x, (1, start % 3)),
            ]
        )()

    def product(self, x):
        depth, width = x.shape[-1], self.random.choice(SIZES)
        others = [y for y in self.values if y.shape[1:-2] == x.shape[1:-2] and y.ndim == x.ndim > 2]
        others = [z for y in others for z in (y, y.mT) if z.shape[-2] == depth]
        choices = [
            lambda: x @ self.weight((depth, width)),
            lambda: x @ self.weight((depth,)),
            lambda: F(self.ops).linear(x, self.weight((width, depth)), self.weight((width,))),
            lambda: F(self.ops).linear(x, self.weight((depth, depth))) + x,
        ]
        if others:
            choices += [
                lambda: self.weight((width, x.shape[-2])) @ x,
                lambda: x @ self.random.choice(others).tanh() / depth,
                lambda: (x @ self.random.choice(others)).sin(),
            ]
        return self.random.choice(choices)()

    def along(self, x):
        axis = self.axis(x)
        places = self.ops.tensor(self.random.choices(range(x.shape[axis]), k=3))
        return self.random.choice(
            [
                lambda: x.softmax(axis),
                lambda: x.log_softmax(axis),
                lambda: x.cumsum(axis) / x.shape[axis],
                lambda: x.index_select(axis, places),
                lambda: x.gather(axis, (x > 0.41) * (x.shape[axis] - 1)),
                lambda: x.max(axis, keepdim=True).values,
                lambda: x.sort(dim=axis, stable=True).values,
            ]
        )()
