"""What a fit makes of Spark's settings, and of executors that appear by a made-up clock."""

from types import SimpleNamespace

import pytest

from sparkdl import Cluster
from sparkdl.spark import resources
from sparkdl.training.workers.channel import Placement

FOUR_EXECUTORS = {"spark.master": "yarn", "spark.executor.instances": "4"}


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)
    monkeypatch.setattr(resources, "time", clock)
    return clock


@pytest.fixture
def choose(monkeypatch, clock):
    def choose(workers, arrivals):
        monkeypatch.setattr(resources, "_slots", lambda _: sum(at <= clock.now for at in arrivals))
        placement = Placement(workers, 128, "auto", Cluster(timeout=300))
        return resources.choose_workers(SimpleNamespace(conf=FOUR_EXECUTORS), placement)

    return choose


@pytest.mark.parametrize(
    ("workers", "arrivals", "chosen", "waited"),
    [
        (4, [50, 60, 70, 200], 4, 200),
        (None, [50, 60, 70, 75], 4, 75),
        (None, [50, 60, 70, 200], 3, 80),
    ],
)
def test_executors_that_start_slowly_are_awaited(choose, clock, workers, arrivals, chosen, waited):
    assert choose(workers, arrivals) == (chosen, chosen)
    assert round(clock.now) == waited


@pytest.mark.parametrize(
    ("workers", "arrivals", "waited"), [(5, [0] * 4, 30), (4, [0] * 3, 300), (None, [], 300)]
)
def test_slots_that_never_come_are_an_error(choose, clock, workers, arrivals, waited):
    with pytest.raises(ValueError, match=f"{len(arrivals)} task slots"):
        choose(workers, arrivals)
    assert round(clock.now) == waited


def test_an_ipv6_address_loses_sparks_brackets():
    settings = {"spark.driver.host": "[::1]", "spark.driver.bindAddress": "[::1]"}
    address = resources.driver_address(SimpleNamespace(conf=FOUR_EXECUTORS | settings), Cluster())
    assert (address.host, address.bind) == ("::1", "::1")
