"""What a Spark application offers a fit: task slots, and an address for the driver."""

import re
import socket
import time
from dataclasses import dataclass
from typing import Any

from pyspark.sql import functions as F

from sparkdl.spark.action import Action
from sparkdl.spark.turns import is_connect
from sparkdl.training.cluster import Cluster
from sparkdl.training.workers.channel import Placement

REGISTRATION_SECONDS = 30.0  # that the other fixed executors get to appear, once one has

_ENCRYPTION = (
    "spark.network.crypto.enabled",
    "spark.authenticate.enableSaslEncryption",
    "spark.ssl.rpc.enabled",
)


def setting(spark: Any, name: str) -> str:
    return str(spark.conf.get(name, None) or "")


def _enabled(spark: Any, name: str) -> bool:
    return setting(spark, name).lower() == "true"


def is_local(spark: Any) -> bool:
    return bool(re.fullmatch(r"local(\[.*\])?", setting(spark, "spark.master")))


@dataclass(frozen=True)
class Address:
    host: str
    bind: str
    tls: bool


def driver_address(spark: Any, cluster: Cluster) -> Address:
    tls = any(_enabled(spark, name) for name in _ENCRYPTION) if cluster.tls is None else cluster.tls
    bind = "" if is_connect(spark) else setting(spark, "spark.driver.bindAddress")
    if cluster.host:
        host = cluster.host
    elif is_connect(spark):  # where our driver is the client, not Spark's own
        host = _address_facing(spark.client.host)
    elif is_local(spark):
        host = bind = "127.0.0.1"
    else:
        host = setting(spark, "spark.driver.host")
    # Spark writes an IPv6 address in brackets, which sockets do not take.
    return Address(host.strip("[]"), (bind or host).strip("[]"), tls)


def _address_facing(server: str) -> str:
    try:
        family, kind, _, _, address = min(socket.getaddrinfo(server, 1, type=socket.SOCK_DGRAM))
    except socket.gaierror:  # a Unix socket's path
        return "127.0.0.1"
    with socket.socket(family, kind) as probe:
        probe.connect(address)  # chooses a route, and sends nothing
        return str(probe.getsockname()[0])


def choose_workers(spark: Any, placement: Placement) -> tuple[int, int]:
    """The shards, and the workers that serve them at first.

    Fixed executors are counted. Elsewhere, a lack of slots shows when the stage is launched.
    """
    if is_connect(spark) or (
        _enabled(spark, "spark.dynamicAllocation.enabled") and not is_local(spark)
    ):
        free = slots_now(spark) if placement.shards else None  # the others can come later
        if free is None and not placement.workers:
            free = _probed_slots(spark, placement.cluster)
        workers = placement.workers_on(free or 1)
        return placement.shards or workers, workers
    promised = _promised_slots(spark)
    wanted = placement.workers or placement.workers_on(promised)
    fewest = placement.workers or placement.cluster.min_workers or 1
    deadline = time.monotonic() + (0 if is_local(spark) else placement.cluster.timeout)
    while (found := _slots(spark)) < wanted and time.monotonic() < deadline:
        if found and not found < fewest <= promised:  # which would be worth the whole timeout
            deadline = min(deadline, time.monotonic() + REGISTRATION_SECONDS)
        time.sleep(0.1)
    if found < fewest:
        name = "min_workers" if fewest > 1 and not placement.workers else "workers"
        raise ValueError(
            f"{name}: expected at most the application's {found} task slots, got {fewest}. "
            "Each worker holds a slot for the whole fit"
        )
    workers = placement.workers_on(found)
    return placement.shards or workers, workers


def slots_now(spark: Any) -> int | None:
    """Without those of executors that are being decommissioned. Spark Connect does not say."""
    return None if is_connect(spark) else _slots(spark)


def _slots(spark: Any) -> int:
    context = spark.sparkContext._jsc.sc()
    profile = context.resourceProfileManager().defaultResourceProfile()
    return int(context.maxNumConcurrentTasks(profile))


def _cpus_per_task(spark: Any) -> float:
    return float(setting(spark, "spark.task.cpus") or 1)


def _promised_slots(spark: Any) -> int:
    """What the configuration asks for, as far as it says."""
    executors = int(setting(spark, "spark.executor.instances") or 0)
    cores = int(setting(spark, "spark.executor.cores") or 1)
    if cluster := re.match(r"local-cluster\[\s*(\d+)\s*,\s*(\d+)", setting(spark, "spark.master")):
        executors, cores = map(int, cluster.groups())
    cpus = _cpus_per_task(spark)
    return int(executors * (cores // cpus) or int(setting(spark, "spark.cores.max") or 0) // cpus)


def _probed_slots(spark: Any, cluster: Cluster) -> int:
    """A range is cut into as many partitions as there are cores."""
    numbers = spark.range(2**16).select(F.spark_partition_id().alias("number"))
    partitions = numbers.select(F.max("number") + 1)
    action = Action(partitions, "sparkdl: counting slots")
    try:
        if not action.ended(within=cluster.timeout):
            raise RuntimeError(f"no task slot came free in {cluster.timeout:g} s (Cluster.timeout)")
    finally:
        action.cancel()
    if action.error:
        raise action.error
    return int(action.rows[0][0] // _cpus_per_task(spark))
