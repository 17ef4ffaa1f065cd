"""The loss and the metrics over all the rows of one part."""

from typing import Any

from sparkdl.graph import Array
from sparkdl.training.objective import Objective
from sparkdl.training.workers.pool import WorkerPool, tally


def evaluate_part(
    pool: WorkerPool, objective: Objective, part: int, rows_at_once: int
) -> dict[str, Any]:
    replies = pool.ask(do="evaluate", part=part, rows_at_once=rows_at_once, weights=True)
    states: list[Array] = []
    for reply in replies:
        own = [reply.arrays[str(i)] for i in range(len(reply.arrays) - 1)]
        states = objective.merge(states, own)
    return objective.loss_figures(tally(replies)) | objective.metric_figures(states)
