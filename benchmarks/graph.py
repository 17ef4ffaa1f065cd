"""What the graph's passes give and cost: a fused chain beside eager PyTorch, and planning time.

    python -m benchmarks.graph

One thread, float32, and the least CPU time over alternating turns. The chain is timed through
`Model.forward` and `backward`, once its results agree with PyTorch's.
"""

import os
import time

import numpy as np
import torch

import sparkdl
from benchmarks.kernels_roofline import fastest
from sparkdl import nn, ops
from sparkdl.engine.runner import Runner
from sparkdl.model.passes import Passes
from sparkdl.training.objective import Objective

SHAPE = (1024, 4096)


def ten_operations(x):
    return (((x * 1.5 + 0.25).tanh() * x - 0.5).sigmoid() + x).abs().sqrt() * 2


class Chain(nn.Module):
    def forward(self, x):
        return ten_operations(x)


class Block(nn.Module):
    """Ten nodes: a product, views, constants, element-wise work and a reduction."""

    def __init__(self):
        self.linear = nn.Linear(16, 16)

    def forward(self, x):
        y = self.linear(x).tanh()
        return x + ops.where(y > x, y * 0.5, y.mean(1, keepdim=True).exp())


def chain():
    random = np.random.default_rng(0)
    x, dy = random.random(SHAPE, np.float32), random.standard_normal(SHAPE, np.float32)
    model = sparkdl.Model(Chain(), SHAPE[1:])

    def ours():
        return model.forward(x), model.backward(dy)

    def theirs():
        leaf = torch.from_numpy(x).requires_grad_()
        y = ten_operations(leaf)
        y.backward(torch.from_numpy(dy))
        return y.detach(), leaf.grad

    for got, expected in zip(ours(), theirs(), strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-4)
    mine, peer = fastest([ours, theirs], seconds=3)
    print(f"ten operations on {SHAPE}: {mine * 1e3:.1f} ms, {peer / mine:.1f}x eager PyTorch")


def planning(blocks):
    began = time.process_time()
    model = sparkdl.Model(nn.Sequential(*(Block() for _ in range(blocks))), (16,))
    traced, state = time.process_time(), model._state
    objective = Objective.of("mse", None, None, state.output_shapes, 1)
    Runner(Passes(state).runner.bound, 1, objective).step(32, weighted=False, training=True)
    print(
        f"{len(state.graph.nodes):,} nodes: traced in {traced - began:.2f} s, and a training step "
        f"planned in {time.process_time() - traced:.2f} s"
    )


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)
    chain()
    planning(500)
    planning(5000)
