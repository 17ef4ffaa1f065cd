"""A large table's gradient travels as rows, and it trains to the bit as a dense one does."""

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


@pytest.mark.parametrize(
    "between",
    [
        lambda self, ids: (ids * nn.functional.dropout(ids.float() * 0 + 0.5)).long(),
        lambda self, ids: self.before(ids.float() / ROWS)[:, :12].abs().long(),
    ],
)
def test_ids_that_are_drawn_or_learnt_are_not_foreseen(between):
    assert tables.lookups_of(state_of(model_of(Network(between))).graph, ["large.weight"]) is None


@pytest.mark.parametrize(
    ("make", "ids"),
    [
        (lambda: model_of(Network(lambda self, ids: (ids * 7 + 1) % ROWS)), IDS),
        (lambda: encoder(dropout=0.1, words=2**18), rows_of(np.arange(48) % 12)),
    ],
)
def test_workers_over_tcp_get_only_the_rows_of_a_batch(spark, monkeypatch, make, ids):
    data, sent, plain = frame(spark, features=ids, label=LABELS), [], Hub.round

    def counted(hub, request, **options):
        before, replies = hub.bytes_sent + hub.bytes_received, plain(hub, request, **options)
        if request.note["do"] == "step":
            sent.append(hub.bytes_sent + hub.bytes_received - before)
        return replies

    def trained(**cluster):
        model, options = make(), {"optimizer": optim.AdamW(0.01), "batch_size": 16, "epochs": 2}
        history = fit(model, data, validation=data, workers=2, **options, **cluster)
        return model, [epoch.val_loss for epoch in history.epochs]

    expected, losses = trained()
    monkeypatch.setattr(Hub, "round", counted)
    model, found = trained(cluster=sparkdl.Cluster(shared_memory=False))
    assert_weights(model, expected, 0)
    assert found == losses
    assert len(sent) == 6
    assert max(sent) < state_of(model).weights.nbytes / 8
