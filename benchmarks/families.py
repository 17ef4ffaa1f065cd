"""BigDL's five families, forward and backward, beside PyTorch at the sizes of the examples.

    python -m benchmarks.families [--rows 64] [--match AvgPool]

One thread, float32; the least CPU time over alternating turns, once the results agree. A layer is
timed through `Model.forward` and `backward`, with their copies, on two kinds of arrays. NHWC is how
images lie between layers in training, and is set against the faster of PyTorch's two layouts. NCHW
is set against PyTorch on the same arrays.
"""

import argparse
import os
from functools import partial

import numpy as np
import torch
from torch.nn import functional

import sparkdl
from benchmarks.kernels_roofline import fastest
from sparkdl import nn, ops

# A layer's name, its arguments, and the shape of each input's rows.
LAYERS = [
    ("ConvTranspose2d", (64, 32, 4, 2, 1), (64, 7, 7)),
    ("ConvTranspose2d", (32, 1, 4, 2, 1), (32, 14, 14)),
    ("ConvTranspose2d", (64, 16, 8, 4, 2), (64, 7, 7)),
    ("Conv2d", (32, 32, 3, 2, 1, 1, 32, False), (32, 28, 28)),
    ("Conv2d", (64, 64, 3, 2, 1, 1, 64, False), (64, 14, 14)),
    ("AvgPool2d", (2,), (16, 28, 28)),
    ("AvgPool2d", (2,), (32, 14, 14)),
    ("AvgPool2d", (7,), (128, 7, 7)),
    ("CMulTableExpand", (), (64, 14, 14), (64, 1, 1)),
    ("CMulTableExpand", (), (128, 7, 7), (128, 1, 1)),
    ("CSubTableExpand", (), (64, 14, 14), (64, 1, 1)),
]
TABLES = {"CMulTableExpand": torch.mul, "CSubTableExpand": torch.sub}


class ChannelsLast(nn.Module):
    def __init__(self, layer):
        self.layer = layer

    def forward(self, *inputs):
        return self.layer(*(x.permute(0, 3, 1, 2) for x in inputs)).permute(0, 2, 3, 1)


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def pixels(images):
    return np.ascontiguousarray(images.transpose(0, 2, 3, 1))


def agree(ours, theirs):
    for got, expected in zip(ours, theirs, strict=True):
        expected = expected.detach().numpy().reshape(got.shape)
        np.testing.assert_allclose(got, expected, atol=1e-4 * np.abs(expected).max())


def peer_pass(function, arrays, dy, layout=torch.contiguous_format):
    """A call that gives the output and every gradient, which PyTorch may leave as views."""
    if isinstance(function, torch.nn.Module):
        function = function.to(memory_format=layout)
    *inputs, dy = (torch.from_numpy(x).contiguous(memory_format=layout) for x in (*arrays, dy))
    leaves = [x.requires_grad_() for x in inputs] + list(getattr(function, "parameters", list)())

    def run():
        y = function(*inputs)
        return y, *torch.autograd.grad(y, leaves, dy)

    return run


def model_pass(model, inputs, dy):
    def run():
        y, dx = model.forward(*inputs), model.backward(dy)
        return y, *(dx if len(inputs) > 1 else [dx])

    return run


def layer_lines(name, arguments, *shapes, rows):
    layer = getattr(nn, name)(*arguments)
    model = sparkdl.Model(layer, list(shapes))
    inputs, dy = [normal(rows, *shape) for shape in shapes], normal(rows, *model.output_shape)

    def peer(layout):
        function = TABLES.get(name) or getattr(torch.nn, name)(*arguments)
        if weights := model.state_dict():
            function.load_state_dict({key: torch.tensor(each) for key, each in weights.items()})
        return peer_pass(function, inputs, dy, layout)

    peers = [peer(torch.contiguous_format), peer(torch.channels_last)]
    plain = model_pass(model, inputs, dy)
    agree([*plain(), *model.gradients().values()], peers[0]())

    wrapped = sparkdl.Model(ChannelsLast(layer), [pixels(x).shape[1:] for x in inputs])
    wrapped.load_state_dict({f"layer.{key}": each for key, each in model.state_dict().items()})
    last = model_pass(wrapped, [*map(pixels, inputs)], pixels(dy))
    agree([each.transpose(0, 3, 1, 2) for each in last()], peers[1]()[: 1 + len(inputs)])
    label = f"{name}{arguments[:5] or ''} on {' and '.join(map(str, shapes))}"
    yield f"{label}, NHWC", last, peers
    yield f"{label}, NCHW", plain, peers[:1]


def depthwise_line(side, channels, rows):
    x, dy = normal(rows, channels, side, side), normal(rows, channels, side // 2, side // 2)
    weight = normal(channels, 1, 3, 3)
    convolve = partial(functional.conv2d, stride=2, padding=1, groups=channels)
    layouts = torch.contiguous_format, torch.channels_last
    peers = [peer_pass(convolve, [x, weight], dy, layout) for layout in layouts]
    x, dy, taps = pixels(x), pixels(dy), weight.transpose(2, 3, 0, 1).copy()

    def ours():
        return (
            ops.depthwise_conv2d(x, taps, 2, 1).transpose(0, 3, 1, 2),
            ops.depthwise_conv2d_backprop_input(x.shape, taps, dy, 2, 1).transpose(0, 3, 1, 2),
            ops.depthwise_conv2d_backprop_filter(x, taps.shape, dy, 2, 1).transpose(2, 3, 0, 1),
        )

    agree(ours(), peers[0]())
    return f"depthwise_conv2d and its backprops on {x.shape[1:]}", ours, peers


def plane_line(side, size):
    x, kernel, dy = normal(side, side), normal(size, size), normal(*[side - size + 1] * 2)
    image, weight, seed = (torch.from_numpy(each[None, None]) for each in (x, kernel, dy))

    def ours():
        return (
            ops.conv2d_plane(x, kernel),
            ops.conv2d_plane(dy, kernel, mode="full", flip=True),
            ops.conv2d_plane_grad_kernel(x, dy),
        )

    def direct():
        convolve, spread = functional.conv2d, functional.conv_transpose2d
        return convolve(image, weight), spread(seed, weight), convolve(image, seed)

    agree(ours(), direct())
    peers = [direct, peer_pass(functional.conv2d, [image.numpy(), weight.numpy()], seed.numpy())]
    return f"conv2d_plane and its gradients, {size}x{size} on {x.shape}", ours, peers


def lines(rows):
    for layer in LAYERS:
        yield from layer_lines(*layer, rows=rows)
    yield from (depthwise_line(28, 32, rows), depthwise_line(14, 64, rows))
    yield from (plane_line(28, 3), plane_line(28, 5))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=64, help="a worker's share of a batch")
    parser.add_argument("--match", default="", help="only the lines that hold this text")
    parser.add_argument("--seconds", type=float, default=1.5, help="spent on each line")
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)
    print(f"{f'{options.rows} rows; microseconds':<60}{'ours':>8}{'PyTorch':>9}{'speed-up':>10}")
    for label, call, peers in lines(options.rows):
        if options.match in label:
            ours, *theirs = fastest([call, *peers], options.seconds)
            print(f"{label:<60}{ours * 1e6:8.0f}{min(theirs) * 1e6:9.0f}{min(theirs) / ours:9.2f}x")


if __name__ == "__main__":
    main()
