"""Leaving a module as it was, whatever its `train` and its `forward` do to it."""

import copy
import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch.nn import Parameter

# An export changes state that threads share, and CrossValidator fits from several.
ONE_AT_A_TIME = threading.RLock()


@contextmanager
def preserved(module: torch.nn.Module, weights: bool = False) -> Iterator[Callable[[], list[str]]]:
    """Puts back its attributes, its buffers and the random generators, and with `weights` the
    values of its parameters. It gives a function that names the tensors that differ so far.

    A copy of the module would not do, since its hooks and lambdas would still reach the original.
    """
    holders = [vars(each) for each in module.modules()]
    holders += [x for each in holders for x in each.values() if isinstance(x, dict | list | set)]
    contents = [copy.copy(each) for each in holders]
    named = dict([*module.named_parameters(), *module.named_buffers()])
    loose = [x for each in module.modules() for x in vars(each).values() if torch.is_tensor(x)]
    tensors = {x: (x.data, x.is_leaf, x.requires_grad) for x in (*named.values(), *loose)}
    values = {x: x.data.clone() for x in tensors if weights or not isinstance(x, Parameter)}
    generators = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]):
            yield lambda: [name for name, x in named.items() if not same(x, values.get(x, x))]
    finally:
        random.setstate(generators[0])
        np.random.set_state(generators[1])
        for holder, content in zip(holders, contents, strict=True):
            holder.clear()
            (holder.extend if isinstance(holder, list) else holder.update)(content)
        for x, (memory, leaf, trained) in tensors.items():
            x.data = (
                memory.copy_(values[x]) if x in values and not same(memory, values[x]) else memory
            )
            if leaf:
                (x if x.is_leaf else x.detach_()).requires_grad = trained


def same(a: torch.Tensor, b: torch.Tensor) -> bool:
    if a.shape != b.shape:
        return False
    a, b = a.detach().to_dense(), b.detach().to_dense()
    return bool(torch.equal(a, b) or ((a == b) | (a.isnan() & b.isnan())).all())
