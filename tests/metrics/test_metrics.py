import math
import pickle
from functools import partial, reduce

import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics as sk

from sparkdl import metrics

ROWS = 400
RATIOS = {"precision": sk.precision_score, "recall": sk.recall_score, "f1": sk.f1_score}


def measured(name, task, output, target, weight=None, cuts=()):
    metric = metrics.resolve(name)
    metric._check(task, output.shape[1:])
    states = [
        metric._state_of(task, output[part], target[part], None if weight is None else weight[part])
        for part in np.split(np.arange(len(output)), cuts)
    ]
    size = metric._state_size(task, output.shape[1:] or (1,))
    assert {(state.shape, state.dtype.name) for state in states} == {((size,), "float64")}
    return metric._figure(task, reduce(metric._merge, states))


@pytest.fixture(params=[(), (1, 290), (0, 0, 57, ROWS)], ids=["one", "three", "some-empty"])
def cuts(request):
    return request.param


@pytest.fixture(params=["plain", "weighted"])
def weight(request):
    if request.param == "plain":
        return None
    return np.random.default_rng(1).uniform(-0.3, 3, ROWS).clip(0).astype(np.float32).astype(float)


def class_scores(*shape):
    rng = np.random.default_rng(2)
    scores = rng.normal(size=(ROWS, *shape)).astype(np.float32)
    return scores, (scores + rng.normal(size=scores.shape)).argmax(axis=1)


def label_logits(*shape):
    rng = np.random.default_rng(3)
    logits = rng.normal(size=(ROWS, *shape)).astype(np.float32)
    return logits, (logits + rng.normal(size=logits.shape) > 0.5).astype(np.float32)


def counting_peers(default, averages):
    peers = {"accuracy": sk.accuracy_score, "confusion_matrix": sk.confusion_matrix}
    for name, score in RATIOS.items():
        peers[name] = partial(score, average=default, zero_division=0)
        for average in ("macro", "micro", "weighted", *averages):
            peers[f"{name}_{average}"] = partial(score, average=average, zero_division=0)
    return peers


def assert_equal_peers(peers, ours, truth, predicted, weight):
    for name, peer in peers.items():
        expected = peer(truth, predicted, sample_weight=weight)
        np.testing.assert_allclose(ours(name), expected, rtol=1e-12, err_msg=name)


@pytest.mark.parametrize("classes", [2, 7])
def test_classes(classes, weight, cuts):
    scores, truth = class_scores(classes)
    ours = partial(measured, task="classes", output=scores, target=truth, weight=weight, cuts=cuts)
    peers = counting_peers("macro", ["binary"] if classes == 2 else [])
    assert_equal_peers(peers, ours, truth, scores.argmax(axis=1), weight)


@pytest.mark.parametrize("shape", [(), (1,), (2,)])
def test_labels(shape, weight, cuts):
    logits, truth = label_logits(*shape)
    ours = partial(measured, task="binary", output=logits, target=truth, weight=weight, cuts=cuts)
    peers = counting_peers("binary", ["binary"])
    if shape == (2,):
        peers = counting_peers("macro", []) | {"confusion_matrix": sk.multilabel_confusion_matrix}
    assert_equal_peers(peers, ours, truth.squeeze(), logits.squeeze() > 0, weight)


def test_classes_that_are_never_seen_or_never_predicted():
    scores, truth = class_scores(6)
    scores[:, [1, 5]] = -9
    truth[truth >= 4] = 0
    peers = counting_peers("macro", [])
    peers["confusion_matrix"] = partial(sk.confusion_matrix, labels=range(6))
    ours = partial(measured, task="classes", output=scores, target=truth)
    assert_equal_peers(peers, ours, truth, scores.argmax(axis=1), None)


@pytest.mark.parametrize("k", [1, 3])
def test_top_k_with_ties(k, weight, cuts):
    scores, truth = class_scores(7)
    expected = sk.top_k_accuracy_score(truth, scores.round(), k=k, sample_weight=weight)
    ours = measured(metrics.TopK(k), "classes", scores.round(), truth, weight, cuts)
    assert ours == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("name", ["accuracy", "top_2_accuracy", "f1", "confusion_matrix", "auc"])
def test_pixels_are_samples_and_ignored_ones_count_for_nothing(name):
    scores, truth = class_scores(4, 2, 3)
    truth[::3, 0], truth[::5, 1, 1] = -100, 255
    weight, kept = np.linspace(1, 2, ROWS), (truth >= 0) & (truth < 4)
    flat = np.moveaxis(scores, 1, -1)[kept], truth[kept], weight.repeat(6)[kept.ravel()]
    ours = measured(name, "classes", scores, truth, weight, (9,))
    np.testing.assert_allclose(ours, measured(name, "classes", *flat), rtol=1e-12)


def test_a_mask_is_one_label_for_each_pixel():
    logits, truth = label_logits(1, 2, 3)
    expected = sk.f1_score(truth.ravel(), logits.ravel() > 0)
    assert measured("f1", "binary", logits, truth) == pytest.approx(expected, rel=1e-12)


def auc_bound(log_odds, truth, weight, bins):
    """Half the share of pairs that are nearer than the width which `AUC` states for a bin."""
    weight = np.ones(ROWS) if weight is None else weight
    yes, no = log_odds[truth][:, None], log_odds[~truth]
    near = abs(yes - no) <= 15.21 * np.hypot(1, np.maximum(abs(yes), abs(no))) / bins
    return np.average(near, weights=np.outer(weight[truth], weight[~truth])) / 2


@pytest.mark.parametrize("bins", [64, 8192])
@pytest.mark.parametrize(("shift", "spread"), [(0, 1), (-9, 1), (0, 0.05), (20, 100)])
def test_auc_is_within_its_bound(bins, shift, spread, weight, cuts):
    logits, truth = label_logits()
    logits = logits * spread + shift
    ours = measured(metrics.AUC(bins), "binary", logits, truth, weight, cuts)
    error = abs(ours - sk.roc_auc_score(truth, logits, sample_weight=weight))
    assert error <= auc_bound(logits, truth == 1, weight, bins)


def test_auc_of_several_classes(weight, cuts):
    scores, truth = class_scores(4)
    chances = softmax(scores.astype(float), axis=1)
    expected = sk.roc_auc_score(truth, chances, multi_class="ovr", sample_weight=weight)
    ours = measured("auc", "classes", scores, truth, weight, cuts)
    assert ours == pytest.approx(expected, abs=1e-4)


def test_auc_of_several_labels_is_exact_if_scores_are_a_bin_apart(weight, cuts):
    logits, truth = label_logits(3)
    logits = logits.round(2)
    expected = sk.roc_auc_score(truth, logits, sample_weight=weight)
    ours = measured("auc", "binary", logits, truth, weight, cuts)
    assert ours == pytest.approx(expected, rel=1e-12)


def test_auc_ranks_probabilities_that_round_to_one():
    scores = np.array([[0, 50.0], [0, 60], [0, 70], [0, 80], [-np.inf, 0]])
    assert measured("auc", "classes", scores, np.array([0, 1, 0, 1, 1])) == pytest.approx(5 / 6)


@pytest.mark.parametrize("shape", [(1,), (2, 3)])
@pytest.mark.parametrize("mean", [0, 1e12])
def test_regression(shape, mean, weight, cuts):
    rng = np.random.default_rng(4)
    truth = rng.normal(mean, 1, (ROWS, *shape))
    output = truth + rng.normal(size=truth.shape) * rng.random(shape)
    peers = {"mae": sk.mean_absolute_error, "rmse": sk.root_mean_squared_error, "r2": sk.r2_score}
    ours = partial(measured, task="regression", output=output, target=truth)
    # Taking the mean away is exact here, and spares the peer the rounding that we must avoid.
    centred = [(each - mean).reshape(ROWS, -1) for each in (truth, output)]
    assert_equal_peers(peers, partial(ours, weight=weight, cuts=cuts), *centred, weight)


def test_r2_of_a_constant_target(weight, cuts):
    truth = np.full((ROWS, 1), 0.1)
    assert measured("r2", "regression", truth, truth, weight, cuts) == 1
    assert measured("r2", "regression", truth + 1, truth, weight, cuts) == 0


def test_figures_without_a_meaning_are_nan():
    scores, truth = class_scores(5)
    for name in ("accuracy", "top_5_accuracy", "f1", "auc"):
        assert math.isnan(measured(name, "classes", scores, truth, np.zeros(ROWS)))
    assert math.isnan(measured("auc", "binary", scores, np.ones_like(scores)))
    broken = np.where(np.arange(ROWS)[:, None] == 7, np.nan, scores)
    assert math.isnan(measured("auc", "classes", broken, truth))
    for name in ("mae", "rmse", "r2"):
        assert math.isnan(measured(name, "regression", broken, scores))
    assert measured("top_5_accuracy", "classes", broken, truth) == 1 - 1 / ROWS


def test_a_name_stands_for_one_metric():
    options = [metrics.TopK(12), metrics.AUC(), metrics.AUC(100), metrics.F1(), metrics.Recall()]
    options += [metrics.F1("macro"), metrics.Precision("macro"), metrics.resolve(" RMSE")]
    assert len(set(options)) == len({metric.name for metric in options}) == len(options)
    for metric in options:
        assert metrics.resolve(metric.name) == pickle.loads(pickle.dumps(metric)) == metric
    assert [metric.name for metric in options if not metric._maximize] == ["rmse"]


@pytest.mark.parametrize(
    ("name", "task", "shape", "message"),
    [
        ("acuracy", "classes", (3,), "did you mean 'accuracy'"),
        (len, "classes", (3,), "metrics: expected a metric or its name"),
        ("top_0_accuracy", "classes", (3,), "TopK: k: expected an integer of at least 1"),
        ("top_5_accuracy", "classes", (3,), "expected at least 5 classes, got 3"),
        ("top_1_accuracy", "binary", (3,), "expected class scores"),
        ("accuracy", "regression", (3,), "'accuracy': expected class scores or"),
        ("r2", "classes", (3,), "'r2': expected a regression's output"),
        ("f1_binary", "classes", (3,), "expected one logit or two classes"),
        ("confusion_matrix", "classes", (2049,), "at most 4,194,304 numbers, got 4,198,401"),
        ("auc", "classes", (257,), "at most 4,194,304 numbers"),
    ],
)
def test_a_metric_that_does_not_fit_is_refused(name, task, shape, message):
    with pytest.raises(ValueError, match=message):
        metrics.resolve(name)._check(task, shape)
