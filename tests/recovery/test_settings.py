"""Ways to set up Spark, each in an application of its own, on whose driver `spark` is."""

import gc
import os
import socket
import threading
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import sparkdl
from sparkdl import nn
from sparkdl.engine.binding import Workspace
from sparkdl.exchange import Hub
from sparkdl.exchange.rendezvous import Rendezvous
from tests.recovery import faults
from tests.recovery.application import TWO_EXECUTORS, Application
from tests.recovery.run import AGGREGATIONS, train

pytestmark = pytest.mark.full

BIND = {"spark.driver.bindAddress": "127.0.0.1"}


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    with Application(tmp_path_factory.mktemp("unbroken"), "local[2]") as application:
        return application.call(train)[0]


def train_until_a_copy_is_refused(spark, aggregation):
    claim, refused = Rendezvous._claim, threading.Event()

    def watched(*arguments):
        if (rank := claim(*arguments)) is None:
            refused.set()
        return rank

    def wait_for_a_copy():
        if aggregation == AGGREGATIONS[0]:
            faults.add_executor("127.0.0.2")  # Spark never puts a copy on the original's host
        assert refused.wait(180), "no speculative copy called"

    with mock.patch.object(Rendezvous, "_claim", watched):
        return train(spark, wait_for_a_copy, aggregation=aggregation)


def test_a_speculative_copy_neither_counts_nor_disturbs(unbroken, tmp_path):
    settings = {
        "spark.speculation": "true",
        "spark.speculation.task.duration.threshold": "5s",
        "spark.executor.cores": "2",
    }
    with Application(tmp_path, "local-cluster[1,2,1024]", settings) as application:
        for aggregation in AGGREGATIONS:
            assert application.call(train_until_a_copy_is_refused, aggregation) == (unbroken, [])


def test_dynamic_allocation_from_no_executors(unbroken, tmp_path):
    settings = {
        "spark.dynamicAllocation.enabled": "true",
        "spark.dynamicAllocation.shuffleTracking.enabled": "true",
        "spark.executor.cores": "1",
    }
    with Application(tmp_path, TWO_EXECUTORS, settings) as application:
        for each in AGGREGATIONS:
            result, recoveries = application.call(train, faults.kill_executor, aggregation=each)
            assert result == unbroken
            assert recoveries


@nn.register("recovery tests: threads")
class Threads(nn.Function):
    """The threads of the plans in the process that runs it."""

    def compute(self, x):
        (count,) = {each.threads for each in gc.get_objects() if type(each) is Workspace}
        return np.full(x.shape, count)


def threads_of_a_task(spark):
    frame = spark.range(2).selectExpr("array(id) features", "0.0D label")
    return sparkdl.evaluate(sparkdl.Model(Threads(), (1,)), frame, "l1")["loss"]


@pytest.mark.parametrize("cpus", [1, 2])
def test_a_task_computes_on_as_many_threads_as_it_has_cpus(cpus, tmp_path):
    with Application(tmp_path, "local[4]", {"spark.task.cpus": str(cpus)}) as application:
        assert application.call(threads_of_a_task) == cpus


def train_and_tell_the_secret(spark):
    launch, seen = Hub.launch, []
    Hub.launch = lambda hub, workers: seen.append(launch(hub, workers)) or seen[-1]
    spark.sparkContext.setLogLevel("DEBUG")
    result = train(spark, faults.kill_worker, aggregation="sharded")
    spark.stop()
    return *result, seen[0].credentials


def test_sparks_encryption_turns_on_tls_and_the_secret_is_in_no_log(unbroken, tmp_path):
    (tmp_path / "events").mkdir()
    settings = {
        "spark.authenticate": "true",
        "spark.network.crypto.enabled": "true",
        "spark.eventLog.enabled": "true",  # which holds the plans, and all that the UI shows
        "spark.eventLog.compress": "false",
        "spark.eventLog.dir": str(tmp_path / "events"),
    }
    with Application(tmp_path, "local[2]", settings) as application:
        result, recoveries, credentials = application.call(train_and_tell_the_secret)
    assert (result, len(recoveries)) == (unbroken, 1)
    assert credentials.certificate
    files = [tmp_path / "driver.log", *filter(Path.is_file, (tmp_path / "events").rglob("*"))]
    text = b"".join(path.read_bytes() for path in files)
    assert b"MapInArrow" in text
    assert b"launch 2" in text
    for spelling in (credentials.secret, credentials.secret.hex().encode()):
        assert spelling[:16] not in text


def test_an_unreachable_driver_is_named_with_the_setting(tmp_path):
    with socket.socket() as deaf, Application(tmp_path, "local[2]", BIND) as application:
        deaf.bind(("127.0.0.2", 0))
        host, port = deaf.getsockname()
        with pytest.raises(RuntimeError, match=f"{host}:{port}.*spark.driver.host or Cluster"):
            application.call(train, cluster={"host": host, "port": port})


def test_connect_recovers_and_ends_its_wait_for_slots(unbroken, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = {
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": str(port),
    }
    with Application(tmp_path, "local[2]", settings) as application:
        result, recoveries = application.call(through_connect, port, faults.kill_worker)
        assert (result, len(recoveries)) == (unbroken, 1)
        with pytest.raises(RuntimeError, match="no task slot came free in 5 s"):
            application.call(through_connect_with_no_free_slots, port)


def through_connect(spark, port, *arguments, **changes):
    from pyspark.sql.connect.session import SparkSession

    os.environ["SPARK_CONNECT_MODE_ENABLED"] = "1"
    try:
        return train(SparkSession(f"sc://127.0.0.1:{port}"), *arguments, **changes)
    finally:
        del os.environ["SPARK_CONNECT_MODE_ENABLED"]


def through_connect_with_no_free_slots(spark, port):
    with faults.no_free_slots(spark):
        through_connect(spark, port, cluster={"timeout": 5})
