"""The one long-lived stage of a fit: launching it, watching it, and launching it again."""

import math
import time
import warnings
from collections.abc import Sequence
from typing import Any

from py4j.protocol import Py4JError
from pyspark.sql import DataFrame, SparkSession

from sparkdl.data import DataError
from sparkdl.exchange import Hub, Message, SparseRows, WorkerFailed, WorkerLost
from sparkdl.graph import Array
from sparkdl.spark import resources, split, task
from sparkdl.spark.action import Action
from sparkdl.spark.session import root_cause
from sparkdl.spark.shipping import explain_absence, shipped
from sparkdl.spark.turns import is_connect
from sparkdl.training.workers.channel import Placement
from sparkdl.training.workers.spec import WorkerSpec

_REACHING = "If executors cannot reach that address, set spark.driver.host or Cluster(host, port)"


class Stage:
    """Its tasks are plain ones, since Spark refuses a barrier stage under dynamic allocation."""

    def __init__(
        self,
        spark: SparkSession,
        parts: Sequence[split.Part],
        spec: WorkerSpec,
        placement: Placement,
    ) -> None:
        self._parts, self._spec, self._placement = parts, spec, placement
        self._workers, self.tasks = resources.choose_workers(spark, placement)
        cluster = placement.cluster
        address = resources.driver_address(spark, cluster)
        self._hub = Hub(
            spec.buffers,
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
        self._dealt: DataFrame | None = None  # the rows of the last launch, if it read them all
        self._kept = False

    @property
    def rows(self) -> dict[int, SparseRows]:
        return self._hub.rows

    @property
    def sends_weights(self) -> bool:
        return self._hub.sends_weights

    def send_only(self, rows: dict[int, Array]) -> None:
        self._hub.send_only(rows)

    def launch(self) -> None:
        """With fewer tasks, as often as it takes, while some never get a slot."""
        while (running := self._try_launch()) < self.tasks:
            if not self._ever_admitted:
                self._object_to_fewer(running)
            self.tasks = running
        self._ever_admitted = True

    def round(self, request: Message, *, weights: bool, summing: bool) -> list[Message]:
        try:
            replies = self._hub.round(request, weights=weights, summing=summing)
        except WorkerFailed as failure:
            raise _as_the_callers(failure) from None
        self._dealt = self._input
        return replies

    def close(self) -> None:
        try:
            self._hub.finish()
            if self._action and not self._action.ended(within=2):
                self._action.cancel()
        finally:
            self._hub.close()

    def _object_to_fewer(self, running: int) -> None:
        reached = (
            f"the {running} tasks that reached the driver at {self._address} "
            f"in {self._placement.cluster.timeout:g} s"
        )
        reason = f"Each worker holds a task slot for the whole fit. {_REACHING}"
        if self._placement.workers:
            raise ValueError(f"workers: expected at most {reached}, got {self.tasks}. {reason}")
        warnings.warn(f"{self._workers} workers will share {reached}. {reason}", stacklevel=2)

    def _try_launch(self) -> int:
        """Returns how many of the tasks joined."""
        invitation = self._hub.launch()
        if self._action:
            self._action.cancel()
        self._address, self._input = invitation.address, self._rows_to_read()
        aliases = [part.aliases for part in self._parts]
        body = shipped(task.run, task.TaskSpec(self._spec, invitation, aliases, self.tasks))
        self._frame: DataFrame = self._input.mapInArrow(body, task.RESULT)
        description = f"sparkdl: {self._workers} workers, launch {invitation.launch}"
        action = Action(self._frame, description)
        self._action, self._joined = action, 0
        self._waiting_since: float | None = time.monotonic()
        try:
            with action.watch_slots():
                self._hub.admit(lambda: self._watch(action), patience=math.inf)
        except _TooFewSlots:
            return self._joined
        except WorkerFailed as failure:
            raise _as_the_callers(failure) from None
        self._waiting_since = None
        return self.tasks

    def _rows_to_read(self) -> DataFrame:
        """From the last shuffle if that served well, and otherwise from the source."""
        dealt, self._dealt = self._dealt, None
        if dealt is not None and not self._kept:
            dealt = _input_of(self._frame)
        self._kept = dealt is not None
        if dealt is None:
            return split.deal(self._parts, self._spec.seed, self._workers, self.tasks)
        return dealt

    def _watch(self, action: Action) -> None:
        """Called throughout every wait on the workers."""
        if action.ended():
            self._explain_end(action)
        if self._waiting_since is None:
            return
        # The source may take any time to compute, so the clock runs only while nothing happens.
        absent = {rank % self.tasks for rank in set(range(self._workers)) - self._hub.joined()}
        joined, now = self.tasks - len(absent), time.monotonic()
        if joined > self._joined or not (joined or action.starved):
            self._joined, self._waiting_since = joined, now
        timeout = self._placement.cluster.timeout
        if now - self._waiting_since > timeout + 1:  # an unreachable task gives up first
            if joined:
                raise _TooFewSlots
            kind = WorkerLost if self._ever_admitted else RuntimeError
            raise kind(f"no task slot came free in {timeout:g} s (Cluster.timeout)")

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


def _input_of(mapped: Any) -> DataFrame | None:
    """The rows that fed a `mapInArrow`, from its shuffle's files. Spark recomputes any it lost.

    The public ways to keep rows, `persist` and `localCheckpoint`, would write them all once more
    in every fit. This costs nothing until a fault, and gives None for a plan that it does not know.
    """
    spark = mapped.sparkSession
    if is_connect(spark):
        return None
    try:
        plan = mapped._jdf.queryExecution().executedPlan()
        if plan.nodeName() == "AdaptiveSparkPlan":
            plan = plan.executedPlan()
        if plan.nodeName() == "ResultQueryStage":
            plan = plan.plan()
        if not plan.nodeName().endswith("MapInArrow"):
            return None
        rows, schema = plan.child().execute(), plan.child().schema()
        return DataFrame(spark._jsparkSession.internalCreateDataFrame(rows, schema, False), spark)
    except Py4JError:
        return None


class _TooFewSlots(Exception):
    pass


def _as_the_callers(failure: WorkerFailed) -> Exception:
    if failure.kind == "data":
        return DataError(failure.text)
    kind = ValueError if failure.kind == "value" else RuntimeError
    return kind(f"worker {failure.rank} failed:\n{failure.text}")
