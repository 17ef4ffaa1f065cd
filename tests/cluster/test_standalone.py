"""The job, through spark-submit and from a packed environment, on a master and two workers that
each have a network of their own. Neither worker shares the folder `own` with the driver, and only
the first shares `partly`. It needs root and iproute2."""

import json
import sys
import time
from contextlib import contextmanager, suppress

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sparkdl
from sparkdl.job.pack import pack
from tests.checkpoints import run
from tests.cluster.hosts import PATIENCE, Hosts, wait_until
from tests.conftest import ROOT
from tests.job.runs import train
from tests.recovery.application import QUICK_JVM, spark_home

pytestmark = pytest.mark.full

TIMEOUT = 30
JOB = f"""
data = {{train = "rows.parquet"}}
model = {{network = "initial"}}
optimizer = {{name = "adam", lr = {{name = "cosine", lr = 0.01}}}}
output = {{dir = "run"}}

[training]
batch_size = 20
epochs = 10
workers = 2
cluster = {{timeout = {TIMEOUT}, port = [7400, 7401, 7402], max_relaunches = 5}}
"""


def _kernels_below(pid):
    for process in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):  # Those that have ended may still be listed.
            yield from (m.path for m in process.memory_maps() if "sparkdl/_kernels" in m.path)


class Standalone:
    def __init__(self, hosts, folder):
        self.hosts, self.folder = hosts, folder
        self._bin = spark_home(folder) / "bin"
        self._master = f"spark://{hosts.address(0)}:7077"
        self._variables = {
            "SPARK_HOME": self._bin.parent,
            "SPARK_LOCAL_DIRS": folder,
            "SPARK_DAEMON_JAVA_OPTS": f"{QUICK_JVM} -Dspark.master.rest.enabled=false",
        }
        own_disks = {1: [folder / "own"], 2: [folder / "own", folder / "partly"]}
        self._daemon(0, "master.Master", "--host", hosts.address(0))
        self._workers = [
            self._daemon(
                host,
                "worker.Worker",
                "-c",
                1,
                "-m",
                "2g",
                "-d",
                folder / f"work{host}",
                self._master,
                own_disks=own_disks[host],
            )
            for host in (1, 2)
        ]
        log = folder / "host0.log"
        wait_until(lambda: log.read_text().count("Registering worker") >= 2, "the workers")

    def submit(self, script, name, aggregation):
        settings = {
            "spark.executor.cores": 1,
            "spark.task.cpus": 1,
            "spark.cores.max": 2,
            "spark.pyspark.driver.python": sys.executable,
            "spark.executor.extraJavaOptions": QUICK_JVM,
            "spark.ui.enabled": "false",
        }
        command = [
            *(self._bin / "spark-submit", "--master", self._master),
            *("--properties-file", ROOT / "conf/standalone.properties"),
            *("--driver-java-options", QUICK_JVM),
            *(word for pair in settings.items() for word in ("--conf", "{}={}".format(*pair))),
            *(ROOT / script, "job.toml", "--set", f"output.dir={name}"),
            *("--set", f"training.aggregation={aggregation}"),
        ]
        log = self.folder / f"{name}.log"
        return self.hosts.start(0, command, log, self._variables | {"PYTHONPATH": ROOT})

    @contextmanager
    def held(self, name, aggregation):
        """Submits a job, which stands still after its first epoch until the block is left."""
        job, mark = (
            self.submit("tests/cluster/held_job.py", name, aggregation),
            self.folder / "held",
        )

        def standing():
            assert job.poll() is None, (self.folder / f"{name}.log").read_text()
            return mark.exists()

        wait_until(standing, "the first epoch")
        try:
            yield job
        finally:
            mark.unlink()

    def result(self, name, job):
        code, log = job.wait(PATIENCE), (self.folder / f"{name}.log").read_text()
        assert code == 0, log
        return sparkdl.load(self.folder / name / "model").state_dict(), log

    def kernels_in_use(self):
        """On each worker, the files from which its Python processes have loaded them."""
        return [set(_kernels_below(worker.pid)) for worker in self._workers]

    def _daemon(self, host, role, *arguments, own_disks=()):
        command = [self._bin / "spark-class", f"org.apache.spark.deploy.{role}", *arguments]
        log = self.folder / f"host{host}.log"
        return self.hosts.start(host, command, log, self._variables, own_disks)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("standalone")
    features, labels = run.arrays(rows=4000)
    pq.write_table(pa.table({"features": list(features), "label": labels}), folder / "rows.parquet")
    run.model().save(folder / "initial")
    (folder / "job.toml").write_text(JOB)
    for name in "own", "partly":
        (folder / name).mkdir()
    pack(folder / "environment.tar.gz")
    with Hosts() as hosts:
        hosts.add_all(3)
        yield Standalone(hosts, folder)


@pytest.fixture(scope="module")
def unbroken(cluster):
    job = cluster.submit("jobs/train.py", "unbroken", "direct")
    weights, log = cluster.result("unbroken", job)
    assert "recovered in" not in log
    return weights


@pytest.mark.parametrize("aggregation", ["sharded", "direct"])
def test_a_link_that_is_cut_and_restored_changes_no_bit(cluster, unbroken, aggregation):
    with cluster.held(aggregation, aggregation) as job:
        for (path,) in cluster.kernels_in_use():
            assert "environment" in path
            assert not path.startswith(str(ROOT / "sparkdl"))
        cluster.hosts.set_link(2, "down")
    time.sleep(TIMEOUT + 5)
    cluster.hosts.set_link(2, "up")
    weights, log = cluster.result(aggregation, job)
    assert "recovered in" in log
    np.testing.assert_equal(weights, unbroken)


@pytest.fixture(scope="module")
def outcomes(cluster):
    """The exit code and the errors of each job of `predicting_job.py`."""
    folder = cluster.folder
    rows = pq.read_table(folder / "rows.parquet")
    train(folder / "scoring", rows[:20], model=run.model())
    for place in "halves", "own/halves", "own/earlier":
        (folder / place).mkdir()
        for half in range(2):
            pq.write_table(rows[half * 2000 :][:2000], folder / place / f"part-{half}.parquet")
    job = cluster.submit("tests/cluster/predicting_job.py", "scoring", "direct")
    assert job.wait(PATIENCE) == 0, (folder / "scoring.log").read_text()
    return json.loads((folder / "outcomes.json").read_text())


def test_predictions_arrive_on_a_shared_disk(cluster, outcomes):
    for case in "shared", "shared csv", "shared table":
        assert outcomes[case] == [0, ""]
    for place in "scored", "warehouse/scored":
        assert len(pq.read_table(cluster.folder / place)["prediction"]) == 4000
    assert not list(cluster.folder.rglob(".sparkdl-trial-*"))


@pytest.mark.parametrize("case", ["path", "uri", "one executor", "overwrite", "table"])
def test_predictions_are_refused_a_disk_that_is_not_shared(cluster, outcomes, case):
    code, said = outcomes[case]
    assert code == 2
    assert "not every executor shares" in said
    assert "Give a URI" in said
    assert not list(cluster.folder.glob("*/refused*"))
    assert len(pq.read_table(cluster.folder / "own/earlier")) == 4000


def test_rows_that_are_lost_after_the_trial_fail_the_job(cluster, outcomes):
    code, said = outcomes["after the trial"]
    assert code == 2
    assert "0 of 4,000 rows arrived" in said
    assert not (cluster.folder / "own/late/_SUCCESS").exists()


def test_rows_that_executors_lack_are_refused(outcomes):
    code, said = outcomes["source"]
    assert code == 2
    assert "own/halves is on this machine's disk, but an executor" in said


def test_a_spark_ml_stage_is_refused_a_disk_that_is_not_shared(outcomes):
    assert outcomes["shared stage"] == ""
    assert "not every executor shares" in outcomes["stage"]
