"""Metrics by name."""

import re
import reprlib

from sparkdl._checks import instance, nearest
from sparkdl.metrics.auc import AUC
from sparkdl.metrics.classification import (
    AVERAGES,
    F1,
    Accuracy,
    ConfusionMatrix,
    Precision,
    Recall,
    TopK,
)
from sparkdl.metrics.metric import Metric
from sparkdl.metrics.ranking import RANKINGS
from sparkdl.metrics.regression import MAE, R2, RMSE

_USUAL = [Accuracy(), TopK(5), Precision(), Recall(), F1(), ConfusionMatrix(), AUC()]
_USUAL += [MAE(), RMSE(), R2(), *(kind() for kind in RANKINGS.values())]
_AVERAGED = [kind(average) for kind in (Precision, Recall, F1) for average in AVERAGES]
_BY_NAME = {metric.name: metric for metric in _USUAL + _AVERAGED}


def resolve(metric: str | Metric) -> Metric:
    """The metric itself, or the one that has this name in any letter case."""
    if isinstance(metric, Metric):
        return metric
    name = instance("metrics", metric, str, "a metric or its name").strip().lower()
    if found := re.fullmatch(r"top_([0-9]{1,9})_accuracy", name):
        return TopK(int(found[1]))
    if found := re.fullmatch(r"auc_([0-9]{1,9})_bins", name):
        return AUC(int(found[1]))
    if found := re.fullmatch(rf"({'|'.join(RANKINGS)})(?:_at_|@)([0-9]{{1,9}})", name):
        return RANKINGS[found[1]](int(found[2]))
    if name not in _BY_NAME:
        listed = ", ".join(repr(each.name) for each in _USUAL)
        arrived = reprlib.repr(metric) + nearest(name, _BY_NAME)
        raise ValueError(f"metrics: expected one of {listed}, got {arrived}")
    return _BY_NAME[name]
