"""Of a large or sparse table only rows travel, and that changes no bit."""

import numpy as np
import pytest

import sparkdl
from sparkdl import nn, optim
from sparkdl.engine import tables
from sparkdl.exchange import Hub
from sparkdl.model import state_of
from tests.engine.test_packing import encoder, rows_of
from tests.training.rows import assert_weights, fit, frame

ROWS = 4096
IDS = np.random.default_rng(0).zipf(1.2, (48, 12)) % ROWS
LABELS = np.arange(48) % 3


class Network(nn.Module):
    """The large table lies between dense parameters, and a sparse one follows them."""

    def __init__(self, between=lambda self, ids: ids, **options):
        self.before, self.between = nn.Linear(12, 256), between
        self.large = nn.EmbeddingBag(ROWS, 256, padding_idx=1, **options)
        self.sparse, self.head = nn.Embedding(ROWS, 3, sparse=True), nn.Linear(256, 3)

    def forward(self, ids):
        x = self.large(self.between(self, ids)) + self.before(ids.float() / ROWS)
        return self.head(x) + self.sparse(ids[:, 0])


def model_of(network):
    return sparkdl.Model(network, (12,))


class Tied(nn.Module):
    def __init__(self):
        self.table = nn.Parameter((ROWS, 256))

    def forward(self, ids):
        return nn.functional.embedding(ids[:, 0], self.table) @ self.table.T


def test_the_rule_takes_large_tables_that_only_lookups_read():
    def chosen(network):
        return tables.row_tables(state_of(model_of(network)).graph)

    assert chosen(Network()) == ["large.weight", "sparse.weight"]
    assert chosen(Tied()) == chosen(nn.Embedding(ROWS, 8)) == chosen(nn.Embedding(512, 2048)) == []


@pytest.mark.parametrize("batch_size", [8, 48])
@pytest.mark.parametrize(
    "options",
    [{"optimizer": optim.AdamW(0.01)}, {"optimizer": optim.SGD(0.1, 0.9), "clip_norm": 1}],
)
def test_it_trains_as_a_dense_table(monkeypatch, options, batch_size):
    def trained():
        model = model_of(Network(weight_regularizer=optim.L1L2(l2=0.01)))
        fit(model, (IDS, LABELS), batch_size=batch_size, epochs=2, **options)
        return model

    in_rows = trained()
    monkeypatch.setattr(tables, "FEWEST_ROWS", 2 * ROWS)
    assert_weights(in_rows, trained(), 0)


class Mixed(Network):
    """Its ids are given, drawn and learnt, its bags pool in each way, and one table is frozen."""

    def __init__(self):
        super().__init__(lambda self, ids: (ids * 7 + 1) % ROWS, mode="max")
        self.mean = nn.EmbeddingBag(ROWS, 3, mode="mean", padding_idx=2, sparse=True)
        self.fixed = nn.Embedding(ROWS, 3, padding_idx=1, sparse=True)
        self.standardize = nn.Standardize()

    def forward(self, ids):
        drawn = (ids * nn.functional.dropout(ids.float() * 0 + 0.5)).long()
        learnt = (self.before(ids.float() / ROWS)[:, :12].abs() * 20).long()
        frozen = self.standardize(self.fixed(ids[:, 1]))
        return super().forward(ids) + self.mean(drawn) + self.mean(learnt) + frozen


def mixed():
    model = model_of(Mixed())
    model.freeze("fixed")
    return model


def test_workers_hold_only_the_tables_that_something_else_reads():
    def fetched(model):
        return sorted(tables.fetched_tables(state_of(model).graph))

    assert fetched(mixed()) == ["fixed.weight", "large.weight", "mean.weight", "sparse.weight"]
    assert fetched(model_of(Tied())) == []


@pytest.mark.parametrize(
    ("make", "ids"),
    [(mixed, IDS), (lambda: encoder(dropout=0.1, words=2**18), rows_of(np.arange(48) % 12))],
)
def test_workers_over_tcp_get_only_the_rows_of_a_batch(spark, monkeypatch, make, ids):
    data, moved, finish = frame(spark, features=ids, label=LABELS), [], Hub.finish

    def trained(**cluster):
        model, options = make(), {"optimizer": optim.AdamW(0.01), "batch_size": 16, "epochs": 2}
        history = fit(model, data, validation=data, workers=2, shards=3, **options, **cluster)
        return model, [epoch.val_loss for epoch in history.epochs]

    expected, losses = trained()
    monkeypatch.setattr(Hub, "finish", lambda hub: (moved.append(hub.traffic()), finish(hub)))
    model, found = trained(cluster=sparkdl.Cluster(shared_memory=False))
    assert_weights(model, expected, 0)
    assert found == losses
    assert 0 < moved[-1][0] + moved[-1][1] < state_of(model).weights.nbytes / 2


def test_an_id_outside_a_fetched_table_is_refused_as_in_one_that_is_held(spark):
    data = frame(spark, features=IDS, label=LABELS)
    model = model_of(Network(lambda self, ids: ids + ROWS))
    with pytest.raises(ValueError, match=r"large \(EmbeddingBag\).*ids"):
        fit(model, data, workers=1, cluster=sparkdl.Cluster(shared_memory=False))
