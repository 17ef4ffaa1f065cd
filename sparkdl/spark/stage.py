"""The one long-lived stage of a fit: launching it, watching it, and launching it again."""

import math
import time
import warnings
from collections.abc import Sequence
from typing import Any

from py4j.protocol import Py4JError
from pyspark.sql import DataFrame, SparkSession

from sparkdl.data import DataError
from sparkdl.exchange import EarlyUpdate, Hub, Message, Total, WorkerFailed, WorkerLost
from sparkdl.spark import resources, split, task
from sparkdl.spark.action import Action
from sparkdl.spark.session import root_cause
from sparkdl.spark.shipping import explain_absence, shipped
from sparkdl.spark.sizing import Sizing
from sparkdl.spark.turns import is_connect
from sparkdl.training.workers.channel import Placement, Resized
from sparkdl.training.workers.spec import WorkerSpec

GRACE_SECONDS = 5.0  # that an elastic fit waits for a slot. Spark itself waits 3 for a near one.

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
        self._shards, workers = resources.choose_workers(spark, placement)
        self._sizing = Sizing(spark, placement, self._shards, workers)
        cluster = placement.cluster
        address = resources.driver_address(spark, cluster)
        self._hub = Hub(
            spec.buffers,
            self._shards,
            host=address.host,
            bind=address.bind,
            ports=cluster._ports(),
            tls=address.tls,
            timeout=cluster.timeout,
            shared_memory=cluster.shared_memory,
            aggregation=placement.aggregation,
            compressed=cluster.compression is not None,
        )
        self.weights, self.gradient = self._hub.weights, self._hub.gradient
        self.slices: Sequence[slice] = self._hub.slices
        self._action: Action | None = None
        self._ever_admitted = False
        self._served = False  # whether the last launch read all its rows
        self._kept: tuple[DataFrame, list[range]] | None = None  # rows, and who held which shards

    @property
    def tasks(self) -> int:
        return self._sizing.workers

    @property
    def overlaps(self) -> bool:
        return self._hub.overlaps

    @property
    def rounding(self) -> str:
        shape = "in a tree" if self._invitation.tree else "directly"
        compression = self._placement.cluster.compression
        return f", {compression} from {self.tasks} workers {shape}" if compression else ""

    def launch(self) -> None:
        """With fewer tasks, as often as it takes, while some never get a slot."""
        if self._action:
            self._sizing.before_relaunch()
        while (running := self._try_launch()) < self.tasks:
            self._object_to_fewer(running)
            self._sizing.workers = running
        self._ever_admitted = True
        self._sizing.watch(self._invitation)

    def gather(self, request: dict[str, Any], weights: bool) -> list[Message]:
        try:
            replies = self._hub.gather(Message(request), weights=weights)
        except WorkerFailed as failure:
            raise _as_the_callers(failure) from None
        self._served = True
        return replies

    def sum(self, request: dict[str, Any], update: EarlyUpdate | None) -> Total:
        try:
            self._sizing.before_step(self._hub)
            return self._hub.sum(Message(request), update)
        except WorkerFailed as failure:
            raise _as_the_callers(failure) from None
        except Resized:
            self._dismiss()
            raise

    def close(self) -> None:
        try:
            self._dismiss()
        finally:
            self._hub.close()

    def _dismiss(self) -> None:
        """Tasks that end by themselves leave their Python workers to be used again."""
        self._hub.finish()
        self._sizing.stop_watching()
        if self._action and not self._action.ended(within=2):
            self._action.cancel()

    def _object_to_fewer(self, running: int) -> None:
        sizing = self._sizing
        if running >= sizing.fewest and (sizing.elastic or self._ever_admitted):
            return
        reached = (
            f"the {running} tasks that reached the driver at {self._invitation.address} "
            f"in {self._placement.cluster.timeout:g} s"
        )
        reason = f"Each worker holds a task slot for the whole fit. {_REACHING}"
        if running < sizing.fewest:
            kind = WorkerLost if self._ever_admitted else ValueError
            raise kind(f"min_workers: expected at most {reached}, got {sizing.fewest}. {reason}")
        if self._placement.workers:
            raise ValueError(f"workers: expected at most {reached}, got {self.tasks}. {reason}")
        warnings.warn(f"{self._shards} shards will share {reached}. {reason}", stacklevel=2)

    def _try_launch(self) -> int:
        """Returns how many of the tasks joined."""
        self._invitation = invitation = self._hub.launch(self.tasks)
        self._sizing.stop_watching()
        if self._action:
            self._action.cancel()
        holdings, aliases = self._sizing.holdings(invitation), [x.aliases for x in self._parts]
        packs = [part.packs for part in self._parts]
        body = shipped(task.run, task.TaskSpec(self._spec, invitation, aliases, packs, holdings))
        self._frame: DataFrame = self._rows_to_read(holdings).mapInArrow(body, task.RESULT)
        self._holdings: list[range] = holdings
        action = Action(self._frame, f"sparkdl: {self.tasks} workers, launch {invitation.launch}")
        self._action, self._joined = action, 0
        self._waiting_since: float | None = time.monotonic()
        try:
            with action.watch_slots():
                self._hub.admit(lambda: self._watch(action), patience=math.inf)
        except _TooFewSlots:
            self._served = self._kept is not None
            return self._joined
        except WorkerFailed as failure:
            raise _as_the_callers(failure) from None
        self._waiting_since = None
        return self.tasks

    def _rows_to_read(self, holdings: list[range]) -> DataFrame:
        """From the first shuffle while that serves well, and otherwise from the source."""
        served, self._served = self._served, False
        if not served:
            self._kept = None
        elif self._kept is None and (rows := _input_of(self._frame)) is not None:
            self._kept = rows, self._holdings
        if self._kept is None:
            return split.deal(self._parts, self._spec.seed, holdings)
        rows, held = self._kept
        return rows if held == holdings else split.deal_again(rows, self._parts, holdings)

    def _watch(self, action: Action) -> None:
        """Called throughout every wait on the workers."""
        if action.ended():
            self._explain_end(action)
        if self._waiting_since is None:
            return
        # The source may take any time to compute, so the clock runs only while nothing happens.
        joined, now = len(self._hub.joined()), time.monotonic()
        if joined > self._joined or not (joined or action.running == 0):
            self._joined, self._waiting_since = joined, now
        timeout, waited = self._placement.cluster.timeout, now - self._waiting_since
        enough = self._sizing.elastic and self._sizing.fewest <= joined == action.running
        if enough and waited > GRACE_SECONDS and joined < self.tasks:
            raise _TooFewSlots
        if waited > timeout + 1 and joined < self.tasks:  # an unreachable task gives up first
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
