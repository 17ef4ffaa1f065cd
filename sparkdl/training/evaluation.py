"""The loss and the metrics over all the rows of one part."""

from typing import Any

from sparkdl.graph import Array
from sparkdl.training.goal import Goal
from sparkdl.training.team import Team, tally


def evaluate_part(team: Team, goal: Goal, part: int, rows_at_once: int) -> dict[str, Any]:
    replies = team.ask(do="evaluate", part=part, rows_at_once=rows_at_once, weights=True)
    states: list[Array] = []
    for reply in replies:
        own = [reply.arrays[str(i)] for i in range(len(reply.arrays) - 1)]
        states = goal.merge(states, own)
    return goal.loss_figures(tally(replies)) | goal.metric_figures(states)
