"""Retrieval: one network makes a query's vector, and another an item's."""

import inspect
from typing import overload

from sparkdl import _checks, nn
from sparkdl.model import Model, from_state, state_of
from sparkdl.model.towers import joined
from sparkdl.nn import Tensor, functional


class TwoTower(nn.Module):
    def __init__(self, query: nn.Module, item: nn.Module, normalize: bool) -> None:
        self.query, self.item, self.normalize = query, item, normalize

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        asked = inspect.signature(self.query.forward).parameters.values()
        count = sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in asked) or 1
        if len(inputs) <= count:
            raise ValueError(
                f"expected the query's {count} input{'s' * (count > 1)} and then the item's, got "
                f"{len(inputs)} in all; for two columns of ids the input shape is [(), ()]"
            )
        return _vectors(self.query(*inputs[:count]), self.item(*inputs[count:]), self.normalize)


def _vectors(query: Tensor, item: Tensor, normalize: bool) -> tuple[Tensor, ...]:
    if not (isinstance(query, Tensor) and isinstance(item, Tensor)):
        raise ValueError("expected towers that each return one tensor")
    query, item = (x.reshape(x.shape[0], -1) for x in (query, item))
    if query.shape != item.shape:
        found = f"{query.shape[1]} and {item.shape[1]}"
        raise ValueError(f"expected towers whose vectors have one width, got {found}")
    return tuple(functional.normalize(x) if normalize else x for x in (query, item))


@overload
def two_tower(query: nn.Module, item: nn.Module, *, normalize: bool = True) -> nn.Module: ...
@overload
def two_tower(query: Model, item: Model, *, normalize: bool = True) -> Model: ...
def two_tower(
    query: nn.Module | Model, item: nn.Module | Model, *, normalize: bool = True
) -> nn.Module | Model:
    """From the query's inputs and then the item's, to their two vectors, for `loss="contrastive"`.

    Two networks give a network, and two Models a Model with copies of their weights. One that is
    given twice is shared. With `normalize` the vectors have length 1, so their inner product is
    their cosine. The model's `extract("query")` and `extract("item")` give the towers back.
    """
    normalize = _checks.flag("normalize", normalize)
    if isinstance(query, nn.Module) and isinstance(item, nn.Module):
        return TwoTower(query, item, normalize)
    if not (isinstance(query, Model) and isinstance(item, Model)):
        raise ValueError(
            f"two_tower: expected two networks or two Models, got a {type(query).__name__} and a "
            f"{type(item).__name__}; sparkdl.Model(network, input_shape) makes a network a Model"
        )
    states = state_of(query), state_of(item)
    return from_state(joined(*states, lambda a, b: _vectors(a, b, normalize)))
