"""Workers that come, go and dawdle. None of it changes a bit."""

import itertools
import re
import time
from contextlib import contextmanager
from unittest import mock

import pytest
from pyspark.sql import functions as F

import sparkdl
from sparkdl.exchange import Hub, Message
from sparkdl.spark import sizing, stage
from sparkdl.training.workers.balance import REVIEWS, Balancer
from sparkdl.training.workers.channel import Placement, Resized
from tests.recovery import faults
from tests.recovery.application import Application
from tests.recovery.run import rows, train
from tests.recovery.test_relaunch import Changing, SlowLoss, assert_all_slots_are_free
from tests.training import test_shards
from tests.training.rows import frame

LONG = {"shards": 6, "epochs": 40}


def nothing():
    pass


@contextmanager
def in_phases(*phases):
    """Yields an `on_step`. Each phase is a number of workers, and what to do once there are that
    many. Until the last has come, steps are slow."""
    left = list(phases)

    def on_step(record):
        if left and launch.call_args.args[1] == left[0][0]:
            left.pop(0)[1]()
        elif left:
            time.sleep(0.5)

    with mock.patch.object(Hub, "launch", autospec=True, side_effect=Hub.launch) as launch:
        yield on_step
    assert not left


def test_a_fit_begins_with_the_slots_that_are_free_and_takes_up_more(spark, monkeypatch):
    monkeypatch.setattr(stage, "GRACE_SECONDS", 1)
    expected, source = train(spark, **LONG)[0], Changing(spark)
    with (
        faults.no_free_slots(spark) as free,
        in_phases((1, lambda: (source.change(), free())), (2, nothing)) as on_step,
    ):
        elastic = {"workers": None, "cluster": {"max_workers": 2}, "on_step": on_step}
        result, (growth,) = train(spark, data=source.frame, **elastic, **LONG)
    assert result == expected
    assert (growth["cause"], growth["tasks"], growth["exact"]) == (
        "1 more task slot came free",
        2,
        True,
    )
    assert_all_slots_are_free(spark)


def test_too_few_slots_for_min_workers_are_an_error(spark):
    with pytest.raises(ValueError, match="min_workers: expected at most the application's 3"):
        train(spark, workers=None, cluster={"min_workers": 4})


def test_a_worker_that_stays_slow_gives_up_shards(spark, monkeypatch):
    monkeypatch.setattr(sizing, "PACE_SECONDS", 0.1)
    data = rows(spark).withColumn("label", F.slice("features", 1, 3))
    settings = {"data": data, "validation": None, "shards": 8, "batch_size": 48, "epochs": 8}
    expected, _ = train(spark, loss=SlowLoss(0), workers=1, **settings)
    with mock.patch.object(Hub, "deal", autospec=True, side_effect=Hub.deal) as deal:
        result, (recovery,) = train(spark, loss=SlowLoss(0.05), **settings)
    assert result == expected
    assert recovery["cause"].startswith("worker 0 stays slow")
    assert deal.call_args.args[1] == [range(2), range(2, 8)]


def test_shards_stay_put_among_unlike_processors():
    def pace(seconds, arithmetic):
        return [Message({"seconds": seconds, "arithmetic": arithmetic})] * 4

    fit = sizing.Sizing(None, Placement(2, 48, "direct", sparkdl.Cluster(), 8), 8, 2)
    hub, balancer = mock.Mock(runs=[range(4), range(4, 8)]), Balancer(8, 2)
    hub.gather.return_value = pace(9, "avx2") + pace(1, "avx512")
    for _ in range(REVIEWS):
        fit._balance(hub, balancer, 36)
    hub.gather.return_value = pace(9, "avx2") + pace(1, "avx2")
    with pytest.raises(Resized, match="worker 0 stays slow"):
        [fit._balance(hub, balancer, 36) for _ in range(REVIEWS)]


def twelve_shards(spark, phases=(), **changes):
    data = frame(spark, features=test_shards.IDS, label=test_shards.LABELS)
    with in_phases(*phases) as on_step:
        result, recoveries = test_shards.train(data, on_step=on_step, epochs=100, **changes)
    return result, [dict(each) for each in recoveries]


@pytest.mark.full
def test_under_dynamic_allocation_a_fit_grows_from_one_executor_and_outlives_losses(
    spark, tmp_path
):
    settings = {
        "spark.dynamicAllocation.enabled": "true",
        "spark.dynamicAllocation.shuffleTracking.enabled": "true",
        "spark.dynamicAllocation.minExecutors": "1",
        "spark.decommission.enabled": "true",
        "spark.executor.cores": "1",
    }
    phases = [(1, nothing), (3, faults.kill_executor), (2, nothing)]
    phases += [(3, faults.decommission_executor), (2, nothing)]
    cluster = sparkdl.Cluster(max_workers=3, shared_memory=False)
    with Application(tmp_path, "local-cluster[3,1,1024]", settings) as application:
        result, recoveries = application.call(
            twelve_shards, phases, cluster=cluster, aggregation="sharded"
        )
    assert result == twelve_shards(spark, workers=1)[0]
    changes = "\n".join(f"{each['tasks']}: {each['cause']}" for each in recoveries)
    wanted = r"3: .*came free\n2: .*(was lost|ended the stage).*\n3: .*free\n2: .*decommissioned"
    assert re.search(wanted, changes), changes


def on_each_placement(spark):
    data = frame(spark, features=test_shards.IDS, label=test_shards.LABELS)
    placements = itertools.product((1, 2, 3, 5), ("direct", "sharded"), (False, True))
    return [
        test_shards.train(data, workers=n, aggregation=x, cluster=sparkdl.Cluster(shared_memory=y))
        for n, x, y in placements
    ]


@pytest.mark.full
@pytest.mark.parametrize("threads", [1, 2])
def test_twelve_shards_end_at_the_same_bits_on_every_placement(spark, tmp_path, threads):
    data = frame(spark, features=test_shards.IDS, label=test_shards.LABELS)
    with Application(
        tmp_path, f"local[{5 * threads}]", {"spark.task.cpus": threads}
    ) as application:
        assert application.call(on_each_placement) == [test_shards.train(data, workers=1)] * 16
