"""Faults that a driver deals to its own Spark. Only this process's descendants are signalled."""

import os
import signal
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress

import psutil
from py4j.protocol import Py4JJavaError


def _links(process, ports):
    with suppress(psutil.NoSuchProcess):
        if "pyspark.daemon" in process.cmdline():
            return [c for c in process.net_connections() if c.raddr and c.raddr.port in ports]
    return []


def workers():
    """The Python workers that are connected to this process, each with its connections."""
    me = psutil.Process()
    ports = {c.laddr.port for c in me.net_connections() if c.status == psutil.CONN_LISTEN}
    found = {child: _links(child, ports) for child in me.children(recursive=True)}
    return {child: links for child, links in found.items() if links}


def a_worker():
    return max(workers(), key=lambda process: process.pid)


def kill_worker(worker=None):
    (worker or a_worker()).kill()


def executor_of(worker):
    executor = next(each for each in worker.parents() if each.name() == "java")
    assert any("ExecutorBackend" in word for word in executor.cmdline())
    return executor


def kill_executor():
    """Its Python worker outlives it for a moment, in which a short run could end."""
    worker = a_worker()
    executor_of(worker).kill()
    deadline = time.monotonic() + 60
    with suppress(psutil.NoSuchProcess):
        while worker.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline, "the worker outlived its executor"
            time.sleep(0.05)


def decommission_executor():
    """It needs spark.decommission.enabled. The executor leaves once its tasks have ended."""
    executor_of(a_worker()).send_signal(signal.SIGPWR)


def add_executor(host):
    """A twin of one that is running, which tells the driver that it is on `host`."""
    original = executor_of(a_worker())
    words = original.cmdline()
    for option, value in {"--executor-id": "99", "--hostname": host}.items():
        words[words.index(option) + 1] = value
    subprocess.Popen(words, cwd=original.cwd(), env=original.environ())


def freeze_worker():
    a_worker().suspend()


def cut_connection():
    theirs = workers()[a_worker()][-1].laddr
    (mine,) = (c for c in psutil.Process().net_connections() if c.raddr == theirs)
    with socket.socket(fileno=os.dup(mine.fd)) as connection:
        connection.shutdown(socket.SHUT_RDWR)


@contextmanager
def no_free_slots(spark):
    """Takes two. It yields the function that frees them early."""
    context = spark.sparkContext

    def occupy():
        context.addJobTag("occupier")
        with suppress(Py4JJavaError):
            context.parallelize([600, 600], 2).foreach(time.sleep)

    occupier = threading.Thread(target=occupy)
    occupier.start()
    while not context.statusTracker().getActiveStageIds():
        time.sleep(0.1)

    def free():
        context.cancelJobsWithTag("occupier")
        occupier.join()

    try:
        yield free
    finally:
        free()


def kill_driver():
    signal.raise_signal(signal.SIGKILL)
