"""Convolutions, grouped and depthwise, in their three directions."""

import numpy as np

from tests.kernels.case import Call, case, coin, maybe, normal, pick, width
from tests.kernels.cases.max_pool import pool, unpool
from tests.kernels.windows import Window


class Problem:
    def __init__(self, rng, window, groups, inputs, outputs, images=None):
        self.window, self.groups = window, groups
        images = images or pick(rng, 1, 2, 3, 7)
        self.x = normal(rng, images, *window.input, groups * inputs)
        self.y = normal(rng, images, *window.output, groups * outputs)
        self.weight = normal(rng, groups * outputs, inputs, *window.size)
        self.geometry = window.arguments() | {"groups": groups}

    def split(self, images):
        return images.reshape(*images.shape[:3], self.groups, -1)

    def matrices(self, weight, tap):
        return weight[:, :, tap[0], tap[1]].reshape(self.groups, -1, weight.shape[1])

    def forward(self, x, weight):
        y = np.zeros_like(self.y)
        for tap, outputs, inputs in self.window.taps():
            terms = self.split(x)[inputs], self.matrices(weight, tap)
            self.split(y)[outputs] += np.einsum("nhwgi,goi->nhwgo", *terms, optimize=True)
        return y

    def backward(self):
        x = np.zeros_like(self.x)
        for tap, outputs, inputs in self.window.taps():
            terms = self.split(self.y)[outputs], self.matrices(self.weight, tap)
            self.split(x)[inputs] += np.einsum("nhwgo,goi->nhwgi", *terms, optimize=True)
        return x

    def weight_gradient(self):
        weight = np.zeros_like(self.weight)
        for (row, column), outputs, inputs in self.window.taps():
            terms = self.split(self.y)[outputs], self.split(self.x)[inputs]
            sums = np.einsum("nhwgo,nhwgi->goi", *terms, optimize=True)
            weight[:, :, row, column] = sums.reshape(weight.shape[:2])
        return weight


def common_window(rng):
    shapes = (1, 1, 0), (1, 2, 0), (2, 2, 0), (3, 1, 1), (3, 2, 1), (4, 2, 1), (5, 1, 2), (5, 1, 0)
    return Window.square(rng, *pick(rng, *shapes))


def grouped(rng):
    groups = pick(rng, 1, 1, 2, 3)
    return Problem(rng, Window.random(rng), groups, *(-(-width(rng) // groups) for _ in "io"))


def common(rng):
    return Problem(rng, common_window(rng), 1, width(rng), width(rng))


def narrow(rng):
    channels = rng.permutation([pick(rng, 1, 2, 3, 6), width(rng)])
    return Problem(rng, pick(rng, common_window, Window.random)(rng), 1, *channels)


def winograd(rng):
    """Enough channels and pixels for that method, and at times several of its slabs."""
    window = Window.square(rng, *pick(rng, (3, 1), (4, 2)), pick(rng, 0, 1, 1, 2, 5), largest=17)
    channels = rng.permutation([pick(rng, 16, 24, 33, 70), pick(rng, 16, 32, 64, 140)])
    return Problem(rng, window, 1, *channels)


def depthwise(rng):
    return Problem(rng, pick(rng, common_window, Window.random)(rng), width(rng), 1, 1)


def long_batch(rng):
    """Enough images for a weight's gradient to be summed in shares, by either method."""
    window = Window.square(rng, *pick(rng, (3, 1, 1), (4, 2, 1), (1, 1, 0)), largest=9)
    return Problem(rng, window, 1, pick(rng, 3, 16, 24), pick(rng, 2, 16, 24), pick(rng, 70, 300))


def long_depthwise_batch(rng):
    window = Window.square(rng, *pick(rng, (3, 1, 1), (3, 2, 1), (2, 1, 0)), largest=9)
    return Problem(rng, window, width(rng), 1, 1, pick(rng, 30, 100))


def finish(rng, sums, written, lay_out=np.array):
    """A random epilogue's arguments, and what it makes of the sums."""
    top = np.ceil(0.6 * np.abs(sums).max() + 0.5)
    arguments = {"relu": coin(rng), "ceiling": maybe(rng, top), written: lay_out(sums * np.nan)}
    ceiling = arguments["ceiling"] or np.inf
    if coin(rng):
        arguments["bias"] = normal(rng, sums.shape[-1])
        sums = sums + arguments["bias"]
    if coin(rng):
        arguments["addend"] = lay_out(normal(rng, *sums.shape))
        sums = sums + arguments["addend"]
    if arguments["relu"]:
        sums = np.clip(sums, 0, ceiling)
    if coin(rng):
        gate = arguments["gate"] = lay_out((normal(rng, *sums.shape) + 0.5).round() * top / 2)
        sums = sums * ((gate > 0) & (gate < ceiling))
    arguments[written] = arguments.get(pick(rng, "addend", "gate", written), arguments[written])
    return arguments, sums


def forward(rng, problem):
    p = problem(rng)
    epilogue, y = finish(rng, p.forward(p.x, p.weight), "y")
    return Call({"x": p.x, "weight": p.weight} | p.geometry | epilogue, {"y": y})


def backward(rng, problem):
    p = problem(rng)
    arguments = {"y": p.y, "weight": p.weight} | p.geometry
    if coin(rng):
        epilogue, x = finish(rng, p.backward(), "x")
        return Call(arguments | epilogue, {"x": x})
    gradients = {"x": (lambda x: np.vdot(p.forward(x, p.weight), p.y), p.x)}
    return Call(arguments, {"x": p.backward()}, gradients)


def weight_gradient(rng, problem):
    p = problem(rng)
    expected = {"weight": p.weight_gradient()}
    gradients = {"weight": (lambda weight: np.vdot(p.forward(p.x, weight), p.y), p.weight)}
    if coin(rng):
        expected["bias"] = p.y.sum((0, 1, 2))
        gradients["bias"] = lambda bias: (bias * p.y).sum(), normal(rng, p.y.shape[-1])
    return Call({"x": p.x, "y": p.y} | p.geometry, expected, gradients)


def pooled(rng):
    """A problem whose output can be halved, and that pooling's window."""
    while True:
        p = pick(rng, grouped, common, narrow, winograd)(rng)
        if not any(n % 2 for n in p.window.output):
            halved = [n // 2 for n in p.window.output]
            return p, Window(p.window.output, halved, *[(n, n) for n in (2, 2, 1, 0)])


@case("conv_forward")
def pooled_forward(rng):
    """Whole numbers add exactly, so that the winners, ties too, are the reference's."""
    p, window = pooled(rng)
    x, weight, bias = p.x.round(), p.weight.round(), normal(rng, p.y.shape[-1]).round()
    relu, biased = coin(rng), coin(rng)
    y, winner = pool(window, p.forward(x, weight) + bias * biased, relu)
    arguments = {"x": x, "weight": weight, "relu": relu, "pooled": True}
    arguments |= {"bias": bias} if biased else {}
    return Call(arguments | p.geometry, pick(rng, {"y": y}, {"y": y, "winner": winner}))


@case("conv_weight_gradient")
def pooled_weight_gradient(rng):
    p, window = pooled(rng)
    _, winner = pool(window, p.y, coin(rng))
    dy = normal(rng, *winner.shape)
    p.y = unpool(window, dy, winner)
    arguments = {"x": p.x, "y": dy, "winner": winner, "pooled": True}
    expected = {"weight": p.weight_gradient()}
    expected |= {"bias": p.y.sum((0, 1, 2))} if coin(rng) else {}
    return Call(arguments | p.geometry, expected)


for direction in (forward, backward, weight_gradient):
    case(f"depthwise_{direction.__name__}", problem=depthwise)(direction)
    for kind in (grouped, common, narrow, winograd):
        case(f"conv_{direction.__name__}", problem=kind)(direction)
case("conv_weight_gradient", problem=long_batch)(weight_gradient)
case("depthwise_weight_gradient", problem=long_depthwise_batch)(weight_gradient)
