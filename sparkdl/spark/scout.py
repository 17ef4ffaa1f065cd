"""Watching for task slots that a fit could take up, and for executors that it must let go of."""

import threading
import time
from contextlib import suppress
from typing import Any

from py4j.protocol import Py4JError

from sparkdl.exchange import Invitation
from sparkdl.spark import resources, task
from sparkdl.spark.action import Action
from sparkdl.spark.shipping import shipped
from sparkdl.spark.turns import is_connect

POLL_SECONDS = 0.5
RETRY_SECONDS = 30.0  # after a job of standbys has ended by itself


class Scout:
    """For one launch, which has room for `wanted` more workers.

    It asks for them with a job of tasks that only stand by. While those are pending, dynamic
    allocation asks for executors. One that runs has shown that its slot is free and reaches us.

    `leaving` gets the busy executors that are being decommissioned, apart from those in `left`.
    """

    def __init__(self, spark: Any, invitation: Invitation, wanted: int, left: set[str]) -> None:
        self.leaving: set[str] = set()
        self._spark, self._invitation, self._wanted = spark, invitation, wanted
        self._standbys: Action | None = None
        self._next_try = 0.0
        self._closed = threading.Event()
        if not (is_connect(spark) or resources.is_local(spark)):
            # Not on the caller's thread: PySpark's Ctrl-C handler fails in the midst of a JVM call.
            threading.Thread(target=self._poll, args=(left,), daemon=True).start()

    def ask_for_slots(self) -> None:
        idle = self._standbys is None or self._standbys.ended()
        if self._wanted > 0 and idle and time.monotonic() > self._next_try:
            self._next_try = time.monotonic() + RETRY_SECONDS
            tasks = self._spark.range(0, self._wanted, 1, self._wanted)
            frame = tasks.mapInArrow(shipped(task.wait, self._invitation), task.RESULT)
            self._standbys = Action(frame, f"sparkdl: room for {self._wanted} more workers")

    def close(self) -> None:
        self._closed.set()
        if self._standbys:
            self._standbys.cancel()

    def _poll(self, left: set[str]) -> None:
        while not self._closed.wait(POLL_SECONDS):
            with suppress(Py4JError, OSError):  # the map has changed meanwhile, or the JVM has died
                scheduler = self._spark.sparkContext._jsc.sc().taskScheduler()
                going = scheduler.executorsPendingDecommission().keySet().mkString(",").split(",")
                self.leaving = {x for x in {*going} - left if x and scheduler.isExecutorBusy(x)}
