"""Hosts that are network namespaces, joined by a bridge in the first and to nothing else."""

import os
import subprocess
import time
from contextlib import ExitStack, suppress

import psutil

PATIENCE = 900  # seconds


def ip(*words):
    subprocess.run(["ip", *words], check=True)


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.1)


class Hosts(ExitStack):
    """Leaving the block ends every process that it started, and removes the namespaces."""

    def add_all(self, count):
        self._names = [f"sparkdl-{os.getpid()}-{host}" for host in range(count)]
        for name in self._names:
            ip("netns", "add", name)
            self.callback(ip, "netns", "delete", name)
            ip("-n", name, "link", "set", "lo", "up")
        first = self._names[0]
        ip("-n", first, "link", "add", "net", "type", "bridge")
        for host, name in enumerate(self._names):
            if host:
                ip(
                    "-n",
                    first,
                    "link",
                    "add",
                    f"to{host}",
                    "type",
                    "veth",
                    "peer",
                    "net",
                    "netns",
                    name,
                )
                ip("-n", first, "link", "set", f"to{host}", "master", "net", "up")
            ip("-n", name, "address", "add", f"{self.address(host)}/24", "dev", "net")
            ip("-n", name, "link", "set", "net", "up")

    def address(self, host):
        return f"192.0.2.{host + 1}"  # a block that is reserved for examples

    def set_link(self, host, state):
        ip("-n", self._names[0], "link", "set", f"to{host}", state)

    def start(self, host, command, log, variables, own_disks=()):
        """Only `variables` and the way to Java are inherited, so the checkout is on no path.
        At each folder of `own_disks`, the process and its children alone see an empty disk."""
        for folder in own_disks:
            mounting = 'mount -t tmpfs disk "$0" && exec "$@"'
            command = ["unshare", "--mount", "sh", "-c", mounting, folder, *command]
        inherited = {name: os.environ[name] for name in ("PATH", "JAVA_HOME") if name in os.environ}
        local = dict.fromkeys(("SPARK_LOCAL_IP", "SPARK_LOCAL_HOSTNAME"), self.address(host))
        with log.open("wb") as file:
            process = subprocess.Popen(
                ["ip", "netns", "exec", self._names[host], *map(str, command)],
                cwd=log.parent,
                env=inherited | local | {name: str(value) for name, value in variables.items()},
                stdout=file,
                stderr=subprocess.STDOUT,
            )
        self.callback(_end, process)
        return process


def _end(process):
    if process.poll() is None:
        for each in [*psutil.Process(process.pid).children(recursive=True), process]:
            with suppress(psutil.NoSuchProcess):
                each.kill()
    process.wait()
