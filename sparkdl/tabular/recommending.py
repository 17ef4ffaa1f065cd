"""The default network and schedule of a recommender, whose users and items may have features.

A score is a cosine, plus a term for the item's popularity that is counted and not learnt. The
cosine is then free to say only how much more than others a user likes an item, which matters most
where clicks are few.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from sparkdl import losses, nn, ops, optim, zoo
from sparkdl.data import Field, convert
from sparkdl.graph import Array, Shape
from sparkdl.model import Model, state_of
from sparkdl.model.encoding import Encoding
from sparkdl.nn import Tensor, functional
from sparkdl.tabular.embedding import ColumnEmbedding
from sparkdl.tabular.measuring import measure
from sparkdl.training.inputs.local import LocalSource
from sparkdl.training.stopping import EarlyStopping

ROWS_A_SHARD = 512  # of a batch, which are each other's negatives
EPOCHS, FEWEST_STEPS = 20, 200
METRICS = ("recall_at_10", "ndcg_at_10", "mrr_at_10")

_POPULARITY = 0.75  # the power of an item's clicks that its odds start from
_NEW_CLICKS = 2  # times the mean, assumed of a new item; with 1 it is hardly ever recommended
_HIDDEN_IDS = 0.2  # the share of training rows in which features must do without the id
_FEATURES_RATE = 0.03  # of the ids' rate, since every step moves these weights
_GAP = -1e4  # for NaN in encoded features, which a fit would refuse; no other value is near it
_ROWS_AT_ONCE = 2**14


@dataclass(frozen=True)
class Settings:
    rank: int = 128
    temperature: float = 0.16
    learning_rate: float = 0.1
    weight_decay: float = 0.1
    seed: int = 0

    def arguments(self, model: Model, steps_an_epoch: int, validating: bool) -> dict[str, Any]:
        """Keywords of `fit`."""
        described = any(".features." in name for name in state_of(model).names)
        groups = [optim.Group("*.features.*", lr_scale=_FEATURES_RATE)] * described
        rate = optim.PolynomialLR(self.learning_rate)
        epochs = max(EPOCHS, math.ceil(FEWEST_STEPS / steps_an_epoch))
        return {
            "loss": losses.Contrastive(self.temperature, normalize=False),
            "label": None,
            "optimizer": optim.AdamW(rate, weight_decay=self.weight_decay, groups=groups),
            "epochs": epochs,
            "metrics": METRICS if validating else None,
            "early_stopping": EarlyStopping("val_ndcg_at_10", epochs // 4) if validating else None,
            "seed": self.seed,
        }


class Catalogue:
    """The users or the items: their `ids`, how many training pairs each has, and their features.

    The last of a vector's values is 1 for a user, and for an item its popularity's part of a score.
    That is 0 for an item that only its features describe.
    """

    def __init__(
        self,
        ids: pa.Array,
        pairs: Array,
        features: pa.Table,
        is_item: bool,
        settings: Settings,
        log: Callable[[str], None],
    ) -> None:
        self.ids, self._pairs, self._features, self._settings = ids, pairs, features, settings
        self._new = 0.0 if is_item else 1.0
        self._encoding: Encoding | None = None
        if features.num_columns:
            clicked = LocalSource([features.filter(pairs > 0)])
            found = measure(clicked, features.column_names, log=log).encoding
            self._encoding = found if found.names else None
        assumed = _NEW_CLICKS * pairs[pairs > 0].mean()
        counts = np.where(pairs > 0, pairs, assumed if self._encoding else 0.5)
        odds = np.log(counts / assumed) * _POPULARITY * settings.temperature
        self._last = (odds if is_item else np.ones(len(ids))).astype(np.float32)
        self._rows = np.where(pairs > 0, np.cumsum(pairs > 0), 0)  # row 0 of the table is zeros

    @property
    def shapes(self) -> list[Shape]:
        return [(), (), *([(self._encoding.width,)] if self._encoding else [])]

    def tower(self) -> nn.Module:
        rows, width = int(self._rows.max()) + 1, self._settings.rank - 1
        table = nn.Embedding(rows, width, 0, sparse=True, weight_init=nn.init.normal(std=0.1))
        return _Described(table, self._network()) if self._encoding else _Plain(table)

    def inputs(self) -> Iterator[tuple[pa.Array, Array, list[Array]]]:
        """A few ids at a time, with their pairs and the inputs of their tower."""
        for start in range(0, len(self.ids), _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            inputs = [self._rows[part], self._last[part]]
            if encoding := self._encoding:
                field = Field(encoding.names, (encoding.width,), "float32", encoding=encoding)
                (encoded,), _ = convert(self._features[part], [field], skip_invalid=False)
                inputs.append(np.nan_to_num(encoded, nan=_GAP))
            yield self.ids[part], self._pairs[part], inputs

    def for_new_ids(self, trained: Model) -> Model | None:
        """The `trained` tower without its table, as a model that reads the feature columns."""
        if not (encoding := self._encoding):
            return None
        model = Model(_New(self._network(), self._new), (encoding.width,))
        state = state_of(model)
        state.load(state_of(trained).arrays(), strict=False)
        state.description = replace(state.description, encodings=(encoding,))
        return model

    def _network(self) -> nn.Module:
        assert self._encoding
        columns = ColumnEmbedding(self._encoding, 16 if self._encoding.parts <= 32 else 4)
        last = nn.Linear(None, self._settings.rank - 1)
        return nn.Sequential(columns, nn.Flatten(), nn.Linear(None, 128), nn.ReLU(), last)


def towers_of(catalogues: Sequence[Catalogue], seed: int) -> Model:
    users, items = catalogues
    network = zoo.two_tower(users.tower(), items.tower(), normalize=False)
    return Model(network, users.shapes + items.shapes, seed)


class _Plain(nn.Module):
    def __init__(self, table: nn.Module) -> None:
        self.table = table

    def forward(self, row: Tensor, last: Tensor) -> Tensor:
        return _vector(self.table(row), last[:, None])


class _Described(nn.Module):
    def __init__(self, table: nn.Module, features: nn.Module) -> None:
        self.table, self.features = table, features

    def forward(self, row: Tensor, last: Tensor, x: Tensor) -> Tensor:
        own = self.table(row)
        if self.training:
            own = own * (ops.rand_like(last) >= _HIDDEN_IDS)[:, None]
        return _vector(own + self.features(x.masked_fill(x == _GAP, math.nan)), last[:, None])


class _New(nn.Module):
    def __init__(self, features: nn.Module, last: float) -> None:
        self.features, self.last = features, last

    def forward(self, x: Tensor) -> Tensor:
        taste = self.features(x)
        return _vector(taste, ops.full_like(taste[:, :1], self.last))


def _vector(taste: Tensor, last: Tensor) -> Tensor:
    vector: Tensor = ops.cat([functional.normalize(taste), last], 1)
    return vector
