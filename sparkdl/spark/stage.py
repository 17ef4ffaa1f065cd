"""The one long-lived stage of a fit: launching it, watching it, and launching it again."""

import math
import time
from collections.abc import Sequence

from pyspark.sql import SparkSession

from sparkdl.data import DataError
from sparkdl.exchange import Hub, Message, Rows, WorkerFailed, WorkerLost
from sparkdl.spark import resources, split, task
from sparkdl.spark.action import Action
from sparkdl.spark.session import root_cause
from sparkdl.spark.shipping import explain_absence, shipped
from sparkdl.training.assignment import Assignment
from sparkdl.training.source import Placement

_REACHING = "If executors cannot reach that address, set spark.driver.host or Cluster(host, port)"


class Stage:
    """Its tasks are plain ones, since Spark refuses a barrier stage under dynamic allocation."""

    def __init__(
        self,
        spark: SparkSession,
        parts: Sequence[split.Part],
        assignment: Assignment,
        placement: Placement,
    ) -> None:
        self._parts, self._assignment, self._placement = parts, assignment, placement
        self._workers = self.tasks = resources.choose_workers(spark, placement)
        cluster = placement.cluster
        address = resources.driver_address(spark, cluster)
        self._hub = Hub(
            assignment.buffers,
            self._workers,
            host=address.host,
            bind=address.bind,
            ports=cluster._ports(),
            tls=address.tls,
            timeout=cluster.timeout,
            shared_memory=cluster.shared_memory,
            aggregation=placement.aggregation,
        )
        self.weights, self.gradient = self._hub.weights, self._hub.gradient
        self._action: Action | None = None
        self._ever_admitted = False

    @property
    def rows(self) -> dict[int, Rows]:
        return self._hub.rows

    def launch(self) -> None:
        """With fewer tasks, as often as it takes, while some never get a slot."""
        while (running := self._try_launch()) < self.tasks:
            if self._placement.workers and not self._ever_admitted:
                raise ValueError(
                    f"workers: expected at most the {running} tasks that reached the driver at "
                    f"{self._address} in {self._placement.cluster.timeout:g} s, got {self.tasks}. "
                    f"Each worker holds a task slot for the whole fit. {_REACHING}"
                )
            self.tasks = running
        self._ever_admitted = True

    def round(self, request: Message, *, weights: bool, summing: bool) -> list[Message]:
        try:
            return self._hub.round(request, weights=weights, summing=summing)
        except WorkerFailed as failure:
            raise _as_the_callers(failure) from None

    def touch_all(self) -> None:
        self._hub.touch_all()

    def close(self) -> None:
        try:
            self._hub.finish()
            if self._action and not self._action.ended(within=2):
                self._action.cancel()
        finally:
            self._hub.close()

    def _try_launch(self) -> int:
        """Returns how many of the tasks joined."""
        invitation = self._hub.launch()
        if self._action:
            self._action.cancel()
        self._address = invitation.address
        aliases = [part.aliases for part in self._parts]
        body = shipped(task.run, task.Orders(self._assignment, invitation, aliases, self.tasks))
        frame = split.deal(self._parts, self._assignment.seed, self._workers, self.tasks)
        description = f"sparkdl: {self._workers} workers, launch {invitation.launch}"
        self._action = action = Action(frame.mapInArrow(body, task.RESULT), description)
        self._waiting_since: float | None = time.monotonic()
        self._joined = 0
        try:
            self._hub.admit(lambda: self._watch(action), patience=math.inf)
        except _TooFewSlots:
            return len({rank % self.tasks for rank in self._hub.joined()})
        except WorkerFailed as failure:
            raise _as_the_callers(failure) from None
        self._waiting_since = None
        return self.tasks

    def _watch(self, action: Action) -> None:
        """Called throughout every wait on the workers."""
        if action.ended():
            self._explain_end(action)
        if self._waiting_since is None:
            return
        # The source may take any time to compute, so the clock runs only while nothing happens.
        joined, now = len(self._hub.joined()), time.monotonic()
        if joined > self._joined or not (
            joined or now - self._waiting_since < 1 or action.starved()
        ):
            self._joined, self._waiting_since = joined, now
        timeout = self._placement.cluster.timeout
        if now - self._waiting_since > timeout + 1:
            if joined:
                raise _TooFewSlots
            raise WorkerLost(f"no task slot came free in {timeout:g} s (Cluster.timeout)")

    def _explain_end(self, action: Action) -> None:
        reached = self._ever_admitted or self._hub.joined()
        if action.error is not None:
            explain_absence(action.error)
            if not reached:
                raise action.error  # the source itself failed, after Spark's own retries
            raise WorkerLost(f"Spark ended the stage: {root_cause(action.error)}")
        if action.rows:
            complaint = f"{action.rows[0].complaint}. {_REACHING}"
            raise WorkerLost(complaint) if reached else RuntimeError(complaint)
        if not self._hub.joined():  # Spark runs no task at all for an empty DataFrame
            changed = " now: it changed between launches" * self._ever_admitted
            raise DataError(f"the data is empty{changed}")


class _TooFewSlots(Exception):
    pass


def _as_the_callers(failure: WorkerFailed) -> Exception:
    if failure.kind == "data":
        return DataError(failure.text)
    kind = ValueError if failure.kind == "value" else RuntimeError
    return kind(f"worker {failure.rank} failed:\n{failure.text}")
