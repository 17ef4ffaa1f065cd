import os

import pytest

from sparkdl.engine import quota
from sparkdl.engine.cpu import usable_cores
from sparkdl.job.submit import local_options


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """64 cores, and control groups as the kernel would show them. `top` is the mounted group."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    monkeypatch.setattr(quota, "PROCESS", tmp_path)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    quota.cpu_quota.cache_clear()

    def machine(version, own, top, quotas):
        kind, lines = {
            1: ("cgroup cgroup rw,cpu,cpuacct", f"4:cpu,cpuacct:{own}\n3:cpuset:/other\n0::/\n"),
            2: ("cgroup2 cgroup2 rw", f"0::{own}\n"),
        }[version]
        (tmp_path / "cgroup").write_text(lines)
        (tmp_path / "mountinfo").write_text(
            "27 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
            f"37 27 0:33 {top} {tmp_path}/all\\040groups rw shared:9 - {kind}\n"
        )
        for name, cores in quotas.items():
            (group := tmp_path / "all groups" / name).mkdir(parents=True, exist_ok=True)
            time = cores and round(cores * 50_000)
            if version == 1:
                (group / "cpu.cfs_quota_us").write_text(f"{time or -1}\n")
                (group / "cpu.cfs_period_us").write_text("50000\n")
            else:
                (group / "cpu.max").write_text(f"{time or 'max'} 50000\n")

    yield machine
    quota.cpu_quota.cache_clear()


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("own", "top", "quotas", "cores"),
    [
        ("/", "/", {".": 2}, 2),
        ("/docker/a:1", "/docker/a:1", {".": 2}, 2),
        ("/yarn/task", "/", {"yarn": 8, "yarn/task": 2.5, "yarn/other": 1}, 3),
        ("/pod/box/job", "/pod", {".": 4, "box": None, "box/job": 16}, 4),
        ("/", "/", {".": 0.1}, 1),
        ("/", "/", {".": 100}, 64),
        ("/job", "/", {"job": None}, 64),
        ("/job", "/other", {".": 2}, 64),
    ],
)
def test_the_least_quota_above_the_process_counts(machine, version, own, top, quotas, cores):
    machine(version, own, top, quotas)
    assert usable_cores() == cores
    assert f"spark.master=local[{cores}]" in local_options()


def test_a_system_without_control_groups_has_all_its_cores(machine):
    assert usable_cores() == 64


@pytest.mark.parametrize(("asked", "threads"), [("2", 2), ("8", 4), ("0", 4), ("many", 4)])
def test_the_environment_lowers_threads_but_not_task_slots(machine, monkeypatch, asked, threads):
    machine(2, "/", "/", {".": 4})
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    assert usable_cores() == threads
    assert "spark.master=local[4]" in local_options()
