"""How many workers the next launch is to have, and when that is worth a launch of its own."""

import time
from typing import Any

from sparkdl.exchange import Hub, Invitation, Message
from sparkdl.spark import resources
from sparkdl.spark.scout import Scout
from sparkdl.training.workers.balance import Balancer, with_margins
from sparkdl.training.workers.channel import Placement, Resized

LOOK_SECONDS = 0.5  # between two looks for slots and executors
PACE_SECONDS = 2.0  # between two reviews of the workers' speeds


class Sizing:
    """A fit that is `elastic` goes on at once with the slots that there are, from `fewest` up.
    Any other waits out the timeout for those that it had."""

    def __init__(self, spark: Any, placement: Placement, shards: int, workers: int) -> None:
        cluster = placement.cluster
        self.workers, self.fewest = workers, cluster.min_workers or 1
        unfixed = placement.shards and not placement.workers
        self.elastic = bool(cluster.min_workers or cluster.max_workers or unfixed)
        self._most = min(shards, cluster.max_workers or placement.workers or shards)
        self._spark, self._shards = spark, shards
        self._balances = cluster.compression is None  # or the bits would depend on the clock
        self._margins = False
        self._scout: Scout | None = None
        self._left: set[str] = set()
        self._resized_at: float | None = None
        self._no_growth_until = 0.0

    def holdings(self, invitation: Invitation) -> list[range]:
        """The shards whose rows each worker reads."""
        return with_margins(self._shards, self.workers) if self._margins else [*invitation.runs]

    def before_relaunch(self) -> None:
        leaving = self._scout and self._scout.leaving
        self._left |= leaving or set()
        if (self.elastic or leaving) and (slots := resources.slots_now(self._spark)):
            self.workers = max(min(self.workers, slots), self.fewest)

    def watch(self, invitation: Invitation) -> None:
        """A launch has been admitted."""
        self._scout = Scout(self._spark, invitation, self._most - self.workers, self._left)
        movable = self._balances and 1 < self.workers < self._shards
        self._balancer = Balancer(self._shards, self.workers) if movable else None
        self._standbys, self._steps = 0, 0

    def stop_watching(self) -> None:
        if self._scout:
            self._scout.close()

    def before_step(self, hub: Hub) -> None:
        """May deal the shards again, or raise `Resized`."""
        now, self._steps = time.monotonic(), self._steps + 1
        if self._steps == 1:
            self._looked = self._paced = now
            if self._resized_at is not None:  # so growing takes at most half of a fit's time
                self._no_growth_until, self._resized_at = 2 * now - self._resized_at, None
        if now - self._looked > LOOK_SECONDS:
            self._looked = now
            self._look(hub.standbys, now)
        if self._balancer and now - self._paced > PACE_SECONDS:
            elapsed, self._paced = now - self._paced, now
            self._balance(hub, self._balancer, elapsed)

    def _look(self, standbys: int, now: float) -> None:
        """Executors come in groups, so the standbys count once their number has stopped rising."""
        assert self._scout is not None
        if leaving := self._scout.leaving:
            self.workers += standbys
            raise Resized(f"executor {', '.join(sorted(leaving))} is being decommissioned")
        settled = standbys in (self._standbys, self._most - self.workers)
        if standbys and settled and now > self._no_growth_until:
            self.workers, self._resized_at = self.workers + standbys, now
            raise Resized(f"{standbys} more task slot{'s' * (standbys > 1)} came free")
        self._standbys = standbys
        self._scout.ask_for_slots()

    def _balance(self, hub: Hub, balancer: Balancer, elapsed: float) -> None:
        replies = hub.gather(Message({"do": "pace"}), weights=False)
        if len({reply.note["arithmetic"] for reply in replies}) > 1:
            self._balancer = None  # or the bits would depend on the clock
            return
        runs = balancer.review(hub.runs, [reply.note["seconds"] for reply in replies], elapsed)
        if runs and self._margins:
            hub.deal(runs)
        elif runs:
            self._margins = True
            slow = min(range(self.workers), key=lambda i: len(runs[i]) - len(hub.runs[i]))
            raise Resized(
                f"worker {slow} stays slow, so each will also read its neighbours' shards"
            )
