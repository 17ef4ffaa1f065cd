import torch

from tests.nn.case import Case, formula, network


def _by_channel(x):
    return (x - torch.tensor([1, -2]).view(2, 1, 1)) / torch.tensor([2, 0.5]).view(2, 1, 1)


def _measured(nn):
    peer = network(nn, lambda x: (x - peer.mean[:, None]) / peer.std[:, None])
    for name, shape in ("mean", 3), ("std", 3), ("measured", ()):
        peer.register_buffer(name, torch.zeros(shape))
    return peer


CASES = [
    Case(lambda nn: nn.Rescale(0.1), (4,), reference=formula(lambda x: x * 0.1)),
    Case(lambda nn: nn.Rescale(2, -1), (4,), reference=formula(lambda x: x * 2 - 1)),
    Case(lambda nn: nn.Standardize(3, 2), (4,), reference=formula(lambda x: (x - 3) / 2)),
    Case(lambda nn: nn.Standardize([1, -2], [2, 0.5]), (2, 3, 4), reference=formula(_by_channel)),
    Case(lambda nn: nn.Standardize(), (3, 4), reference=_measured),
]
