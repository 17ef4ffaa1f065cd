import numpy as np
import pyarrow as pa
import pytest
import torch

import sparkdl
from sparkdl import losses, metrics, nn, optim, zoo
from sparkdl.data import pairs as pair_shards
from sparkdl.training import retrieval
from tests.texts import sentences, text_model

USERS, ITEMS = 30, 20
PAIRS = {"loss": "contrastive", "features": ["user", "item"], "label": None}


def towers(dtype="float32", normalize=True, **options):
    tables = (nn.Embedding(count, 8, **options) for count in (USERS, ITEMS))
    return sparkdl.Model(zoo.two_tower(*tables, normalize=normalize), [(), ()], dtype=dtype)


def clicks(rows, seed=0):
    """A user mostly clicks on the items of one of four tastes."""
    random = np.random.default_rng(seed)
    users = random.integers(USERS, size=rows)
    items = (random.geometric(0.3, rows) * 4 + users + (random.random(rows) < 0.1)) % ITEMS
    return pa.table({"user": users, "item": items, "weight": random.uniform(0.5, 2, rows)})


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("plain", [False, True])
def test_steps_equal_pytorchs(isa, sparse, plain):
    model, rows = towers("float64", normalize=False, sparse=sparse), clicks(50)
    loss = losses.Contrastive(0.3, normalize=not plain, correct_frequency=not plain)
    tables = [torch.tensor(each, requires_grad=True) for each in model.state_dict().values()]
    arguments = PAIRS | {"loss": loss, "weight": "weight", "progress": False}
    history = sparkdl.fit(model, rows, optimizer=optim.SGD(0.5), epochs=3, **arguments)

    users, items, weights = (torch.tensor(each.to_numpy()) for each in rows.columns)
    same, optimizer = items[:, None] == items, torch.optim.SGD(tables, 0.5)
    for step in history.steps:
        x, y = tables[0][users], tables[1][items]
        logits = x @ y.T / 0.3
        if not plain:
            logits = torch.cosine_similarity(x[:, None], y, 2) / 0.3 - same.double().mean(0).log()
        logits = logits.masked_fill(same & ~torch.eye(50, dtype=bool), -torch.inf)
        expected = -logits.log_softmax(1).diagonal() @ weights / weights.sum()
        assert step.loss == pytest.approx(expected.item(), rel=1e-10)
        optimizer.zero_grad()
        expected.backward()
        optimizer.step()
    for ours, theirs in zip(model.state_dict().values(), tables, strict=True):
        np.testing.assert_allclose(ours, theirs.detach(), rtol=1e-9)


def test_frequencies_are_the_whole_shards_and_not_the_batchs(monkeypatch):
    """With equal vectors, a batch of two different items loses log(1 + own count / other's)."""
    monkeypatch.setattr(pair_shards, "_VALUES_AT_ONCE", 4)
    model = towers(weight_init=nn.init.constant(1))
    rows = pa.table({"user": [0] * 12, "item": [3] * 9 + [5] * 3})
    history = sparkdl.fit(model, rows, optimizer=optim.SGD(0), batch_size=2, **PAIRS)
    mixed = (np.log(1 + 3) + np.log(1 + 1 / 3)) / 2
    assert {round(step.loss, 4) for step in history.steps} == {0, round(mixed, 4)}


def test_an_item_is_what_the_second_output_reads():
    class Joined(nn.Module):
        def __init__(self):
            self.query, self.item = nn.Embedding(USERS, 8), nn.Embedding(ITEMS, 8)

        def forward(self, ids):
            return self.query(ids[:, 0]), self.item(ids[:, 1])

    joined, apart = (sparkdl.Model(Joined(), (2,)), towers())
    found = [sparkdl.evaluate(each, clicks(60), **PAIRS)["loss"] for each in (joined, apart)]
    assert found[0] == pytest.approx(found[1])


def plain_figures(model, held_out, known, k):
    users, items = model.predict(np.arange(USERS), np.arange(USERS) % ITEMS)
    candidates, figures = set(held_out["item"].to_pylist()), []

    def items_of(rows, user):
        return set(rows["item"].to_numpy()[rows["user"].to_numpy() == user])

    for user in set(held_out["user"].to_pylist()):
        right = items_of(held_out, user)
        allowed = candidates - (items_of(known, user) - right)
        best = sorted(allowed, key=lambda item: -users[user] @ items[item])[:k]
        ranks = [rank for rank, item in enumerate(best, 1) if item in right]
        ideal = sum(1 / np.log2(1 + rank) for rank in range(1, min(k, len(right)) + 1))
        gain = sum(1 / np.log2(1 + rank) for rank in ranks)
        figures.append([len(ranks) / len(right), gain / ideal, 1 / min(ranks, default=np.inf)])
    return np.mean(figures, axis=0).tolist()


@pytest.mark.parametrize(("k", "shards"), [(3, 1), (3, 3), (50, 1)])
def test_ranking_metrics_equal_a_plain_ranking(k, shards):
    model, rows, held_out = towers(), clicks(200), clicks(80, seed=1)
    names = [f"recall_at_{k}", f"ndcg_at_{k}", f"mrr_at_{k}"]
    asked = [f"Recall@{k}", metrics.NDCG(k), names[2]]
    history = sparkdl.fit(model, rows, validation=held_out, metrics=asked, shards=shards, **PAIRS)
    last = history.epochs[-1]
    expected = plain_figures(model, held_out, rows, k)
    assert [last[f"val_{name}"] for name in names] == pytest.approx(expected)
    alone = sparkdl.evaluate(model, held_out, metrics=asked, batch_size=7, **PAIRS)
    expected = plain_figures(model, held_out, rows.slice(0, 0), k)
    assert [alone[name] for name in names] == pytest.approx(expected)


def test_a_large_validation_set_is_ranked_for_a_sample_of_whole_queries(monkeypatch):
    monkeypatch.setattr(retrieval, "MOST_ROWS", 100)
    hashes = pair_shards._hashed(np.arange(1000, dtype=np.uint64)[:, None] // 4)
    sample = retrieval.PairSample(1000)
    sample.add(np.column_stack([hashes] * 3), [np.zeros((1000, 2))] * 2)
    kept, counts = np.unique(sample.arrays()["hashes"][:, 0], return_counts=True)
    assert 12 < len(kept) < 40
    assert set(counts) == {4}


def test_ranking_metrics_of_class_scores():
    model = sparkdl.Model(nn.Identity(), (4,))
    scores, labels = np.array([[4, 3, 2, 1], [1, 2, 3, 4], [1, 1, 1, 1.0]]), np.array([0, 0, 1])
    found = sparkdl.evaluate(model, (scores, labels), metrics=["recall@2", "ndcg@2", "mrr@4"])
    assert found["recall_at_2"] == pytest.approx(2 / 3)
    assert found["ndcg_at_2"] == pytest.approx((1 + 1 / np.log2(3)) / 3)
    assert found["mrr_at_4"] == pytest.approx((1 + 1 / 4 + 1 / 2) / 3)


def test_early_stopping_keeps_the_best_ranking():
    model, rows, held_out = towers(), clicks(150), clicks(150, seed=1)
    arguments = {"optimizer": optim.Adam(0.2), "epochs": 200, "metrics": ["ndcg_at_10"]}
    rule = sparkdl.EarlyStopping("val_ndcg_at_10", patience=5)
    history = sparkdl.fit(
        model, rows, validation=held_out, early_stopping=rule, **arguments, **PAIRS
    )
    figures = [each.val_ndcg_at_10 for each in history.epochs]
    assert len(figures) < 200
    assert max(figures) > figures[0] + 0.1
    assert plain_figures(model, held_out, rows, 10)[1] == pytest.approx(max(figures))


def test_a_resumed_fit_equals_an_uninterrupted_one(tmp_path):
    whole, resumed = towers(), towers()
    sparkdl.fit(whole, clicks(300), epochs=2, **PAIRS)
    for epochs in 1, 2:
        sparkdl.fit(resumed, clicks(300), epochs=epochs, checkpoint_dir=tmp_path, **PAIRS)
    np.testing.assert_equal(resumed.state_dict(), whole.state_dict())


def test_workers_rank_as_one_process_does(spark):
    model, rows, held_out = towers(sparse=True), clicks(200), clicks(80, seed=1)
    frames = [spark.createDataFrame(each.to_pandas()) for each in (rows, held_out)]
    arguments = {"validation": frames[1], "metrics": ["recall_at_3"], "workers": 2}
    history = sparkdl.fit(model, frames[0], optimizer=optim.Adam(0.1), **arguments, **PAIRS)
    assert history.epochs[-1].loss < history.epochs[0].loss
    expected = plain_figures(model, held_out, rows, 3)[0]
    assert history.epochs[-1].val_recall_at_3 == pytest.approx(expected)


def test_a_shared_text_encoder_learns_from_pairs(tmp_path):
    encoder, (texts, topics) = text_model(8), sentences(200)
    ordered = [texts[i] for i in np.argsort(topics, kind="stable")]
    rows = pa.table({"question": ordered[:-1], "answer": ordered[1:]})
    model, before = zoo.two_tower(encoder, encoder), encoder.state_dict()
    arguments = {"loss": "contrastive", "features": ["question", "answer"], "batch_size": 32}
    sparkdl.fit(model, rows, optimizer=optim.Adam(0.05), epochs=8, **arguments)
    np.testing.assert_equal(encoder.state_dict(), before)

    model.save(tmp_path)
    tuned = sparkdl.load(tmp_path).extract("item")
    assert tuned.state_dict().keys() == before.keys()
    vectors = tuned.predict(texts)
    np.testing.assert_allclose(model.predict(texts, texts), [vectors] * 2, atol=1e-6)
    nearest = (vectors @ vectors.T - 2 * np.eye(200)).argmax(1)
    assert np.mean(np.take(topics, nearest) == topics) > 0.97


def test_each_tower_keeps_its_own_columns():
    texts, topics = sentences(60)
    tags = sparkdl.Model(nn.Sequential(nn.Embedding(4, 8), nn.BatchNorm1d(8)), ())
    model = zoo.two_tower(text_model(8), tags)
    rows = pa.table({"text": texts, "topic": topics})
    sparkdl.fit(model, rows, loss="contrastive", features=["text", "topic"])
    query, item = model.extract("query"), model.extract("item")
    assert item.vocabularies == {(0, 0): sorted(set(topics))}
    apart = query.predict(texts[:3]), item.predict([1, 2, 3])
    np.testing.assert_allclose(model.predict(texts[:3], [1, 2, 3]), apart, atol=1e-6)


def test_a_shared_network_has_one_set_of_weights():
    body = nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 4))
    x = np.random.default_rng(0).normal(size=(40, 3))
    shared = sparkdl.Model(zoo.two_tower(body, body), [(3,), (3,)])
    adapted = sparkdl.lora(sparkdl.Model(body, (3,)), rank=2)
    for model in shared, zoo.two_tower(adapted, adapted):
        sparkdl.fit(model, ([x, x + 0.1],), loss="contrastive")
        np.testing.assert_array_equal(model.extract("query").predict(x), model.predict(x, x)[1])
        np.testing.assert_equal(*(model.extract(side).state_dict() for side in ("query", "item")))


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: losses.Contrastive(0), "temperature: expected a number above 0"),
        (lambda: zoo.two_tower(nn.Linear(2, 2), towers()), "two networks or two Models"),
        (lambda: zoo.two_tower(towers(), towers()), "query: expected a model with one output"),
        (lambda: zoo.two_tower(text_model(3), text_model(4)), "one width, got 3 and 4"),
        (lambda: sparkdl.Model(zoo.two_tower(*[nn.Tanh()] * 2), (2,)), r"is \[\(\), \(\)\]"),
        (lambda: sparkdl.fit(text_model(), clicks(9), "contrastive"), "gives two vectors"),
        (lambda: sparkdl.fit(towers(), clicks(9), **PAIRS | {"label": "weight"}), "takes none"),
        (lambda: sparkdl.fit(towers(), clicks(9), metrics=["auc"], **PAIRS), "vectors of pairs"),
    ],
)
def test_refusals(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()


def test_a_batch_that_leaves_a_shard_no_negative_is_refused():
    with pytest.raises(ValueError, match="batch_size: expected at least 16, since a shard's pairs"):
        sparkdl.fit(towers(), clicks(50), batch_size=15, shards=8, **PAIRS)
