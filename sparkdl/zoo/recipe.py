"""What a reader of checkpoints finds, and the model that is made of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sparkdl import nn
from sparkdl.graph import Array, Distribution, Parameter
from sparkdl.model import Model, from_state, state_of
from sparkdl.model.state import State


@dataclass(frozen=True)
class Recipe:
    """The layers at `drawn` start at random. With `freeze_body`, those at `head` train. `spare`
    arrays are read by no layer, and are kept for export. `fields` are a `Description`'s."""

    title: str
    network: nn.Module
    input_shape: Sequence[int]
    arrays: Mapping[str, Array]
    head: Sequence[str]
    drawn: Sequence[str]
    spare: Mapping[str, Array] = field(default_factory=dict)
    fields: Mapping[str, Any] = field(default_factory=dict)

    def model(self, source: object, freeze_body: bool, seed: int, dtype: str) -> Model:
        fresh = state_of(Model(self.network, self.input_shape, seed, dtype))
        new = {x.name for x in fresh.graph.parameters if any(map(x.lies_under, self.drawn))}
        given = Distribution("given")  # so that `reset` leaves them alone
        parameters = [
            x if x.name in new else replace(x, init=given) for x in fresh.graph.parameters
        ]
        parameters += [Parameter(x, y.shape, given, frozen=True) for x, y in self.spare.items()]
        graph = replace(fresh.graph, parameters=tuple(parameters))
        if freeze_body:
            graph = graph.with_frozen([""], True).with_frozen(self.head, False)
        model = from_state(State(replace(fresh.description, graph=graph, **self.fields)))
        model.reset(seed)
        drawn = {name: array for name, array in fresh.arrays().items() if name in new}
        try:
            model.load_state_dict({**self.arrays, **self.spare, **drawn})
        except ValueError as error:
            raise ValueError(f"the checkpoint {source} is no {self.title}: {error}") from None
        return model
