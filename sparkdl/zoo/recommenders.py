"""Networks for tables of categories. Each column of ids has tables of its own."""

from collections.abc import Sequence
from typing import Any

from sparkdl import _checks, nn, ops
from sparkdl.zoo.classic import mlp


def _tables(sizes: Sequence[int], width: int, spread: float, **options: Any) -> nn.ModuleList:
    """They start small, so that a row that is rarely or never trained says little."""
    start = nn.init.normal(std=spread)
    return nn.ModuleList(nn.Embedding(size, width, weight_init=start, **options) for size in sizes)


def _columns(inputs: Sequence[nn.Tensor]) -> list[nn.Tensor]:
    flat = [x.reshape(x.shape[0], -1) for x in inputs]
    return [x[:, i] for x in flat for i in range(x.shape[1])]


def _rows(tables: nn.ModuleList, ids: Sequence[nn.Tensor]) -> list[nn.Tensor]:
    return [table(column) for table, column in zip(tables, ids, strict=True)]


class WideAndDeep(nn.Module):
    def __init__(
        self, sizes: Sequence[int], classes: int, width: int, deep: nn.Module, **options: Any
    ) -> None:
        self.weights = _tables(sizes, classes, 0, **options)
        self.embeddings = _tables(sizes, width, 0.05, **options)
        self.standardize = nn.Standardize()
        self.wide = nn.Linear(None, classes, bias=False)
        self.deep = deep

    def forward(self, *inputs: nn.Tensor) -> nn.Tensor:
        count = len(self.embeddings)
        split = next((n for n in range(len(inputs) + 1) if len(_columns(inputs[:n])) == count), 0)
        if not split:
            shapes = [x.shape[1:] for x in inputs]
            raise ValueError(f"expected inputs of {count} ids, then of numbers, got {shapes}")
        ids = _columns(inputs[:split])
        wide, deep = _rows(self.weights, ids), _rows(self.embeddings, ids)
        if numbers := [x.reshape(x.shape[0], -1) for x in inputs[split:]]:
            deep.append(self.standardize(ops.cat(numbers, 1)))
            wide.append(self.wide(deep[-1]))
        y: nn.Tensor = sum(wide, self.deep(ops.cat(deep, 1)))
        return y


def wide_and_deep(
    categories: Sequence[int],
    classes: int = 2,
    embedding_dim: int = 8,
    hidden: Sequence[int] = (64, 32),
    dropout: float = 0.0,
    *,
    sparse: bool = False,
    categorical: bool = False,
) -> nn.Module:
    """A linear model plus a perceptron over embeddings (Cheng et al., 2016).

    `categories` has the rows of each categorical column's table. The first inputs are those
    columns, joined or apart. Any inputs after them are numbers, which are standardized.
    """
    if not (sizes := _checks.sizes("categories", categories)):
        _checks.refuse("categories", "at least one size", categories)
    deep = mlp(classes, hidden, dropout)
    return WideAndDeep(sizes, classes, embedding_dim, deep, sparse=sparse, categorical=categorical)


class NeuralCollaborativeFiltering(nn.Module):
    def __init__(self, sizes: Sequence[int], width: int, deep: nn.Module, **options: Any) -> None:
        self.factors = _tables(sizes, width, 0.01, **options)
        self.embeddings = _tables(sizes, width, 0.01, **options)
        self.product = nn.Linear(width, 1, bias=False)
        self.deep = deep

    def forward(self, *inputs: nn.Tensor) -> nn.Tensor:
        if len(ids := _columns(inputs)) != 2:
            raise ValueError(f"expected a user and an item in each row, got {len(ids)} values")
        user, item = _rows(self.factors, ids)
        y: nn.Tensor = self.product(user * item) + self.deep(
            ops.cat(_rows(self.embeddings, ids), 1)
        )
        return y


def neural_collaborative_filtering(
    users: int,
    items: int,
    embedding_dim: int = 32,
    hidden: Sequence[int] = (64, 32),
    dropout: float = 0.0,
    *,
    sparse: bool = False,
    categorical: bool = False,
) -> nn.Module:
    """Matrix factorisation plus a perceptron (He et al., 2017), from a user and an item, as one
    input or two, to one number: a rating, or the logit of a click."""
    sizes = _checks.integer("users", users), _checks.integer("items", items)
    return NeuralCollaborativeFiltering(
        sizes, embedding_dim, mlp(1, hidden, dropout), sparse=sparse, categorical=categorical
    )
