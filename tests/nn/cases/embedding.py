import numpy as np
import torch

from tests.nn.case import Case, Drawn, called, ids, network


def _with_an_empty_bag(random, shape):
    return random.integers(0, 6, shape) * (np.arange(shape[0]) != 1)[:, None]


def _two_fields(x, table, other):
    return table(x[:, 0]) * table(x[:, 1]) + other(x[:, 2:]).sum(1)


def _positions(nn):
    steps = torch.arange(4) if nn is torch.nn else np.arange(4)
    tables = {"words": nn.Embedding(9, 3), "places": nn.Embedding(4, 3)}
    return network(nn, lambda x, words, places: words(x) + places(steps), **tables)


BAGS = Drawn((5,), _with_an_empty_bag)

CASES = [
    Case(lambda nn: nn.Embedding(7, 19), ids((4,), 7)),
    Case(lambda nn: nn.Embedding(7, 1), ids((), 7), rows=20),
    Case(lambda nn: nn.Embedding(4, 5, padding_idx=-1), ids((2, 3), 4)),
    Case(lambda nn: nn.Embedding(4, 5, 1, sparse=True), ids((6,), 4)),
    Case(
        lambda nn: network(nn, _two_fields, table=nn.Embedding(5, 3), other=nn.Embedding(6, 3)),
        ids((4,), 5),
    ),
    Case(_positions, ids((4,), 9)),
    Case(lambda nn: nn.EmbeddingBag(6, 17), BAGS),
    Case(lambda nn: nn.EmbeddingBag(6, 17, mode="sum", padding_idx=0, sparse=True), BAGS),
    Case(lambda nn: nn.EmbeddingBag(6, 3, mode="mean", padding_idx=0), BAGS),
    Case(lambda nn: nn.EmbeddingBag(6, 20, mode="max", padding_idx=0), BAGS),
    called(lambda F, x, w: (F.embedding(x, w), F.embedding(x, w.tanh())), ids((6,), 4), w=(4, 5)),
    called(lambda F, x, w: F.embedding(x, w, -1), ids((6,), 4), w=(4, 5)),
    called(lambda F, x, w: F.one_hot(x, 4) * w, ids((6,), 4), w=(4,)),
]
