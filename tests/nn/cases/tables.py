import torch

from tests.nn.case import Case, between, formula, network

LARGE, SMALL = (5, 3, 4), (5, 1, 1)


def _operation(op, reference, *inputs):
    return Case(lambda nn: nn.TableOperation(op), *inputs, reference=formula(reference))


def _of_module(nn):
    return nn.TableOperation(network(nn, lambda a, b: a.tanh() * b.sum(2, keepdim=True)))


def _of_module_in_pytorch(a, b):
    a, b = torch.broadcast_tensors(a, b)
    return a.tanh() * b.sum(2, keepdim=True)


CASES = [
    _operation("add", torch.add, LARGE, SMALL),
    _operation("sub", torch.sub, SMALL, LARGE),
    _operation("mul", torch.mul, (5, 1, 4), (1, 3, 4)),
    _operation("div", torch.div, LARGE, between(SMALL, 0.5, 2)),
    _operation("div", torch.div, SMALL, between(LARGE, 0.5, 2)),
    _operation("max", torch.maximum, LARGE, (1, 3, 1)),
    _operation("min", torch.minimum, SMALL, LARGE),
    Case(_of_module, LARGE, SMALL, reference=formula(_of_module_in_pytorch)),
    Case(lambda nn: nn.CMulTableExpand(), LARGE, SMALL, reference=formula(torch.mul)),
    Case(lambda nn: nn.CMulTableExpand(), SMALL, LARGE, reference=formula(torch.mul)),
    Case(lambda nn: nn.CSubTableExpand(), LARGE, SMALL, reference=formula(torch.sub)),
    Case(lambda nn: nn.CSubTableExpand(), SMALL, LARGE, reference=formula(torch.sub)),
]
