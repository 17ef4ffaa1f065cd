"""Metrics for `fit` and `evaluate`. Give their names, or these objects to set an option."""

from sparkdl.metrics.auc import AUC
from sparkdl.metrics.classification import F1, Precision, Recall, TopK
from sparkdl.metrics.metric import Metric as Metric
from sparkdl.metrics.names import resolve as resolve
from sparkdl.metrics.ranking import MRR, NDCG, RecallAtK

__all__ = ["AUC", "F1", "MRR", "NDCG", "Precision", "Recall", "RecallAtK", "TopK"]
