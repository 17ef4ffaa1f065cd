"""The loss and the metrics over all the rows of one part."""

from typing import Any

from sparkdl.graph import Array
from sparkdl.training.objective import Objective
from sparkdl.training.retrieval import ranking_figures
from sparkdl.training.workers.pool import WorkerPool, tally


def evaluate_part(
    pool: WorkerPool, objective: Objective, part: int, rows_at_once: int
) -> dict[str, Any]:
    if objective.of_pairs and objective.metrics:
        return _with_rankings(pool, objective, part, rows_at_once)
    replies = pool.ask(do="evaluate", part=part, rows_at_once=rows_at_once, weights=True)
    states: list[Array] = []
    for reply in replies:
        own = [reply.arrays[str(i)] for i in range(len(reply.arrays) - 1)]
        states = objective.merge(states, own)
    return objective.loss_figures(tally(replies)) | objective.metric_figures(states)


def _with_rankings(
    pool: WorkerPool, objective: Objective, part: int, rows_at_once: int
) -> dict[str, Any]:
    def known_pairs(queries: Array) -> list[Array]:
        replies = pool.ask(do="pairs", queries=queries.tolist()) if part else []
        return [reply.arrays["pairs"] for reply in replies]

    request: dict[str, Any] = {"rows_at_once": rows_at_once, "ranked_rows": pool.parts[part].rows}
    replies = pool.ask(do="evaluate", part=part, **request, weights=True)
    figures = objective.loss_figures(tally(replies))
    return figures | ranking_figures(objective, [reply.arrays for reply in replies], known_pairs)
