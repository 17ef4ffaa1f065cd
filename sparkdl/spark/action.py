"""A Spark action that runs beside the driver's loop, and can be cancelled."""

import threading
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from py4j.protocol import Py4JError
from pyspark.sql import DataFrame

from sparkdl.spark.turns import is_connect

PATIENCE = 30.0  # seconds for Spark to end a cancelled job
POLL_SECONDS = 0.5


class Action:
    """Collects `frame` in a thread. Once that has `ended`, it has `rows` or an `error`.

    Within `watch_slots`, `running` counts its tasks that have a slot. It is None while it has no
    tasks, and where Spark does not say.
    """

    def __init__(self, frame: DataFrame, description: str) -> None:
        self.rows: list[Any] = []
        self.error: Exception | None = None
        self.running: int | None = None
        self._spark: Any = frame.sparkSession
        self._tag = f"sparkdl-{uuid.uuid4().hex}"
        self._ended = threading.Event()
        inherited = {} if is_connect(self._spark) else self._scheduling()
        arguments = (frame, description, inherited)
        self._thread = threading.Thread(target=self._collect, args=arguments, daemon=True)
        self._thread.start()

    def ended(self, within: float = 0) -> bool:
        return self._ended.wait(within)

    def cancel(self) -> None:
        """An action is several jobs in turn, so one cancellation may fall between two of them."""
        for _ in range(int(PATIENCE / 0.1)):
            if self.ended():
                return
            if is_connect(self._spark):
                self._spark.interruptTag(self._tag)
            else:  # where `interruptTag` does nothing for another thread's jobs
                with suppress(Py4JError, OSError):  # a JVM that has died runs no job
                    self._spark.sparkContext.cancelJobsWithTag(self._tag)
            self.ended(within=0.1)

    @contextmanager
    def watch_slots(self) -> Iterator[None]:
        over = threading.Event()
        if not is_connect(self._spark):
            # Not on the caller's thread: PySpark's Ctrl-C handler fails in the midst of a JVM call.
            threading.Thread(target=self._poll, args=(over,), daemon=True).start()
        with ExitStack() as stack:
            stack.callback(over.set)
            if is_connect(self._spark) and hasattr(type(self._spark), "registerProgressHandler"):
                self._spark.registerProgressHandler(self._hear)  # since Spark 4.0
                stack.callback(self._spark.removeProgressHandler, self._hear)
            yield

    def _poll(self, over: threading.Event) -> None:
        with suppress(Py4JError, OSError):  # the action ends too, and reports it
            context = self._spark.sparkContext
            tracker = context.statusTracker()
            while not over.wait(POLL_SECONDS):
                numbers = list(context._jsc.sc().statusTracker().getJobIdsForTag(self._tag))
                jobs = [job for job in map(tracker.getJobInfo, numbers) if job]
                waiting = [each for job in jobs if job.status == "RUNNING" for each in job.stageIds]
                stages = filter(None, map(tracker.getStageInfo, waiting))
                self.running = sum(stage.numActiveTasks for stage in stages) if waiting else None

    def _hear(self, stages: Any, inflight_tasks: int, **rest: object) -> None:
        if threading.current_thread() is self._thread:  # the session's other queries report too
            self.running = inflight_tasks if any(not x.done for x in stages or ()) else None

    def _scheduling(self) -> dict[str, str | None]:
        names = ("spark.scheduler.pool", "spark.jobGroup.id")
        return {name: self._spark.sparkContext.getLocalProperty(name) for name in names}

    def _collect(self, frame: DataFrame, description: str, inherited: dict[str, Any]) -> None:
        try:
            if is_connect(self._spark):
                self._spark.addTag(self._tag)
            else:
                context = self._spark.sparkContext
                context.addJobTag(self._tag)
                context.setJobDescription(description)
                for name, value in inherited.items():
                    context.setLocalProperty(name, value)
            self.rows = frame.collect()
        except Exception as error:
            self.error = error
        finally:
            self._ended.set()
