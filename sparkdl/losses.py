"""Losses, and their form as JSON. A loss of your own is a function: see docs/training.md."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, fields
from typing import Any

from sparkdl import _checks
from sparkdl._losses.built_in import (
    BUILT_IN,
    BCEWithLogitsLoss,
    CrossEntropyLoss,
    HuberLoss,
    L1Loss,
    MSELoss,
    NLLLoss,
)
from sparkdl._losses.contrastive import Contrastive
from sparkdl._losses.loss import Loss
from sparkdl._losses.traced import FunctionLoss, TracedLoss
from sparkdl.graph.codec import decode, encode
from sparkdl.interop import is_torch
from sparkdl.primitives.registered import REGISTRY, construct, identify

__all__ = [
    "BCEWithLogitsLoss",
    "Contrastive",
    "CrossEntropyLoss",
    "HuberLoss",
    "L1Loss",
    "Loss",
    "MSELoss",
    "NLLLoss",
    "from_torch",
]

# The first release let users register any name but those of BUILT_IN, so theirs come first.
NAMED = BUILT_IN | {"contrastive": Contrastive}


def from_torch(function: Callable[..., Any]) -> Loss:
    """A loss from a `torch.nn` loss, or from a function of PyTorch's tensors. That takes what any
    loss function takes, and gives a number for each row or their mean."""
    from sparkdl.interop.pytorch.losses import loss_of

    return loss_of(function)


def from_config(config: Loss | str | Mapping[str, Any] | Callable[..., Any]) -> Loss:
    """A loss from its name, from a table of "name" and its arguments, or from a function."""
    if isinstance(config, Loss):
        return config
    if callable(config) and not isinstance(config, type):
        return from_torch(config) if is_torch(config) else FunctionLoss(config)
    if isinstance(config, Mapping) and config.keys() == {"graph", "outputs"}:
        traced = decode(TracedLoss, dict(config), "loss")
        traced.graph.validate()
        return traced
    arguments = dict(config) if isinstance(config, Mapping) else {"name": config}
    own = [name for name, kind in REGISTRY.items() if issubclass(kind, Loss)]
    name = _checks.choice("loss", arguments.pop("name", None), [*NAMED, *own])
    if name not in own:
        known = [each.name for each in fields(NAMED[name])]
        _checks.known_keywords(f"loss {name!r}", arguments, known)
    loss: Loss = construct(name, json.dumps(arguments)) if name in own else NAMED[name](**arguments)
    return loss


def to_config(loss: Any) -> dict[str, Any]:
    if isinstance(loss, TracedLoss):
        return dict(encode(loss))
    if isinstance(loss, FunctionLoss):
        raise ValueError(
            "loss: a function cannot be saved until a fit has traced it. Save the fitted model, "
            "or give the estimator that model's getLoss()"
        )
    for name, kind in NAMED.items():
        if kind is type(loss):
            return {"name": name, **asdict(loss)}
    name, configuration = identify(loss)
    return {**json.loads(configuration), "name": name}
