"""A Spark action that runs beside the driver's loop, and can be cancelled."""

import threading
import uuid
from typing import Any

from pyspark.sql import DataFrame

from sparkdl.spark.turns import is_connect

PATIENCE = 30.0  # seconds for Spark to end a cancelled job


class Action:
    """Collects `frame` in a thread. Once that has `ended`, it has `rows` or an `error`."""

    def __init__(self, frame: DataFrame, description: str) -> None:
        self.rows: list[Any] = []
        self.error: Exception | None = None
        self._spark: Any = frame.sparkSession
        self._tag = f"sparkdl-{uuid.uuid4().hex}"
        self._ended = threading.Event()
        inherited = {} if is_connect(self._spark) else self._scheduling()
        arguments = (frame, description, inherited)
        threading.Thread(target=self._collect, args=arguments, daemon=True).start()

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
                self._spark.sparkContext.cancelJobsWithTag(self._tag)
            self.ended(within=0.1)

    def starved(self) -> bool:
        """Whether none of its tasks is running. Connect cannot tell, and says no."""
        if is_connect(self._spark):
            return False
        context = self._spark.sparkContext
        tracker = context.statusTracker()
        numbers = context._jsc.sc().statusTracker().getJobIdsForTag(self._tag)
        jobs = filter(None, map(tracker.getJobInfo, numbers))
        stages = filter(None, (tracker.getStageInfo(each) for job in jobs for each in job.stageIds))
        running = any(stage.numActiveTasks for stage in stages)
        return not running and len(numbers) > 0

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
