"""A network's convolutions and matrix products, as calls of our kernels and of PyTorch's."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch

from sparkdl._memory import aligned_zeros

DIRECTIONS = ("forward", "input", "weight")


@dataclass
class Product:
    layer: str
    direction: str
    flops: int
    kernel: str
    arguments: dict
    written: str  # the argument that holds the result
    peer: Callable

    def bytes(self):
        """Those read, and those written."""
        sizes = {name: getattr(value, "nbytes", 0) for name, value in self.arguments.items()}
        return sum(sizes.values()) - sizes[self.written], sizes[self.written]

    def check(self):
        ours, theirs = self.arguments[self.written], self.peer()
        if theirs.ndim == 4 and self.written != "weight":
            theirs = theirs.permute(0, 2, 3, 1)
        scale = theirs.abs().max().item()
        np.testing.assert_allclose(ours, theirs.numpy(), rtol=0, atol=1e-4 * scale)


def _ours(tensor):
    array = aligned_zeros(tensor.numel(), np.float32).reshape(tensor.shape)
    array[...] = tensor.numpy()
    return array


def _linear(layer, x, y):
    w = layer.weight.detach()
    name = f"linear {layer.in_features}>{layer.out_features}"
    operands = [(x, w.T, y), (y, w, x), (y.T, x, w)]
    for direction, (a, b, out) in zip(DIRECTIONS, operands, strict=True):
        arguments = {
            key: _ours(value) if value.is_contiguous() else _ours(value.T).T
            for key, value in {"a": a, "b": b, "out": out}.items()
        }
        flops = 2 * len(x) * w.numel()
        yield Product(name, direction, flops, "matmul", arguments, "out", lambda a=a, b=b: a @ b)


def _convolution(layer, x, y, pooled):
    w, x, y = (t.to(memory_format=torch.channels_last) for t in (layer.weight.detach(), x, y))
    geometry = (layer.stride, layer.padding, layer.dilation, layer.transposed, (0, 0), layer.groups)

    def gradient(which):
        mask = [i == which for i in range(3)]
        return lambda: torch.ops.aten.convolution_backward(y, x, w, None, *geometry, mask)[which]

    peers = [lambda: torch.ops.aten.convolution(x, w, None, *geometry), gradient(0), gradient(1)]
    calls = [("forward", "y"), ("backward", "x"), ("weight_gradient", "weight")]
    near, far = x, y
    if layer.transposed:  # a convolution with its two sides, and its first two directions, swapped
        near, far, calls = y, x, [calls[1], calls[0], calls[2]]
    family = "depthwise" if layer.groups > 1 and w.shape[:2] == (layer.groups, 1) else "conv"
    name = (
        f"{'transposed' if layer.transposed else family} {x.shape[1]}>{y.shape[1]} "
        f"{w.shape[2]}x{w.shape[3]}/{layer.stride[0]} on {x.shape[2]}"
    )
    flops = 2 * w.numel() * far[:, 0].numel()
    for direction, (kernel, written), peer in zip(DIRECTIONS, calls, peers, strict=True):
        arguments = {
            key: getattr(layer, key) for key in ("stride", "padding", "dilation", "groups")
        }
        arguments |= {"size": layer.kernel_size, "weight": _ours(w)}
        arguments["no_winograd"] = (
            pooled and direction == "forward"
        )  # the method that training uses
        arguments |= {"x": _ours(near.permute(0, 2, 3, 1)), "y": _ours(far.permute(0, 2, 3, 1))}
        yield Product(name, direction, flops, f"{family}_{kernel}", arguments, written, peer)


def products(network, input_shape):
    """Those of one training step, which needs no gradient for the first layer's input."""
    visits = []
    leaves = [m for m in network.modules() if not [*m.children()] and type(m) is not torch.nn.ReLU]
    pooled = [m for m, after in pairwise(leaves) if isinstance(after, torch.nn.MaxPool2d)]
    for layer in network.modules():
        if isinstance(layer, torch.nn.Linear | torch.nn.Conv2d | torch.nn.ConvTranspose2d):
            layer.register_forward_hook(lambda m, x, y: visits.append((m, x[0].shape, y.shape)))
    with torch.no_grad():
        network(torch.zeros(input_shape))
    for position, (layer, *shapes) in enumerate(visits):
        x, y = map(torch.randn, shapes)
        linear = isinstance(layer, torch.nn.Linear)
        for product in (
            _linear(layer, x, y) if linear else _convolution(layer, x, y, layer in pooled)
        ):
            if position or product.direction != "input":
                yield product
