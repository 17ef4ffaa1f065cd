"""Runs a job through spark-submit, with this interpreter on the driver and the executors."""

import importlib.util
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import closing, suppress
from itertools import pairwise
from pathlib import Path

from sparkdl.engine.cpu import allowed_cores
from sparkdl.job import command
from sparkdl.job.cli import link
from sparkdl.job.failures import FAILURE, MISTAKE
from sparkdl.job.run_directory import RunDirectory
from sparkdl.job.termination import TERMINATED, terminate

# Written to a folder of its own: a script's neighbours would hide the user's modules.
_SCRIPT = "from sparkdl.job.submit import drive\n\ndrive()\n"
# Any of these in the environment may name a cluster.
_CONFIGURING = ("SPARK_HOME", "SPARK_CONF_DIR", "SPARK_REMOTE", "MASTER")
_COMPLAINT = re.compile(r"^(?!\s).*(?:Error|Exception|ERROR)\b.*", re.MULTILINE)
_LOGGED_ERROR = re.compile(r"^\S+ \S+ ERROR (.+)", re.MULTILINE)
_LONGEST_SOCKET_FOLDER = 70  # bytes, of the hundred or so that a Unix socket's path may have


def submit(
    arguments: Sequence[str], spark_options: Sequence[str], run: RunDirectory | None = None
) -> None:
    """`arguments` are the job's, from its name on. If it fails, this exits with its code.

    Spark's own output goes to a temporary file, which is added to the log of `run`, and is kept
    only if it may explain a failure.
    """
    java_version()
    program = spark_submit()
    with tempfile.NamedTemporaryFile(prefix="sparkdl-", suffix=".log", delete=False) as file:
        log = Path(file.name)
    code, reached = _supervise(program, spark_options, arguments, log)
    if run is not None:
        with suppress(ValueError, OSError):  # The job was refused before it began a run.
            run.status()
            run.keep_log(log)
    if code in (command.INTERRUPTED, TERMINATED) or (reached and code in (0, MISTAKE)):
        log.unlink()
    else:
        _point_to(log, code, reached)
    if code:
        raise SystemExit(code)


def _point_to(log: Path, code: int, reached: bool) -> None:
    """Why a cluster was lost is often in Spark's log alone: the driver hears only that it was."""
    text = log.read_text("utf-8", "replace").strip()
    if not reached:
        cause = (_COMPLAINT.findall(text) or [text.rpartition("\n")[2]])[-1]
        raise ValueError(f"spark-submit started no driver: {cause[:400]}\nSpark's log is {log}")
    if code != FAILURE:
        print(f"error: the driver was ended (exit code {code})", file=sys.stderr)
    first = [f", whose first error is: {line[:400]}" for line in _LOGGED_ERROR.findall(text)[:1]]
    print(f"Spark's log is {log}", *first, sep="", file=sys.stderr)


def _supervise(
    program: Path, options: Sequence[str], arguments: Sequence[str], log: Path
) -> tuple[int, bool]:
    """The exit code, as a shell gives it, and whether the driver started."""
    short = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_SOCKET_FOLDER
    with tempfile.TemporaryDirectory(prefix="sparkdl-", dir=None if short else "/tmp") as folder:
        script, address = Path(folder, "sparkdl_driver.py"), Path(folder, "link")
        script.write_text(_SCRIPT)
        # Or spark.pyspark.python, which is meant for the executors, would choose the driver's too.
        interpreter = ["--conf", f"spark.pyspark.driver.python={sys.executable}"]
        ours = {"SPARK_HOME": str(program.parents[1]), link.VARIABLE: str(address)}
        with closing(link.Link(address)) as driver, log.open("wb") as file:
            spark = subprocess.Popen(
                [program, *interpreter, *options, script, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                env={"PYSPARK_PYTHON": sys.executable, **os.environ, **ours},
                start_new_session=True,  # so that Ctrl-C does not end Spark under the driver
            )
            code = driver.serve(spark)
        with suppress(OSError):  # A JVM that was killed leaves the driver behind.
            os.killpg(spark.pid, signal.SIGTERM)
    if driver.signal and not driver.reached:
        code = -driver.signal
    return (128 - code if code < 0 else code), driver.reached


def drive() -> None:
    """The driver's program. SIGTERM unwinds it, so that the run records its end."""
    signal.signal(signal.SIGTERM, terminate)
    link.attach()
    sys.exit(command.main(sys.argv[1:]))


def with_defaults(options: Sequence[str]) -> list[str]:
    """A user's options for spark-submit, after `local_options` if nothing names a cluster."""
    given = {}
    for name, value in pairwise(options):
        key, _, value = value.partition("=") if name in ("--conf", "-c") else (name, "", value)
        given[key] = value
    if "cluster" in (given.get("--deploy-mode"), given.get("spark.submit.deployMode")):
        raise ValueError(
            "--deploy-mode: expected client, since the driver reads your files on this machine; "
            "for cluster mode, give jobs/train.py and those files to spark-submit yourself"
        )
    master = given.get("--master") or given.get("spark.master") or f"local[{allowed_cores()}]"
    elsewhere = given.keys() & {"--remote", "spark.remote", "--properties-file"}
    if elsewhere or any(map(os.environ.get, _CONFIGURING)):
        return list(options)
    if not re.fullmatch(r"local(\[.*\])?", master):
        return list(options)
    return [*_on_this_machine(master), *options]


def local_options(cores: int | None = None) -> list[str]:
    """Spark on this machine alone, listening on loopback. None: all the cores allowed.

    With `local[*]`, Java 17 would count them, and miss the quota of a group above its own.
    """
    return _on_this_machine(f"local[{cores or allowed_cores()}]")


def _on_this_machine(master: str) -> list[str]:
    """As properties, which any later option overrides."""
    properties = f"master={master}", "driver.memory=2g", "driver.host=127.0.0.1", "ui.enabled=false"
    return [word for each in properties for word in ("--conf", f"spark.{each}")]


def java_version() -> str:
    """Of the Java that spark-submit will choose. Whether it is new enough is for Spark to say."""
    home = os.environ.get("JAVA_HOME")
    java = os.path.join(home, "bin", "java") if home else "java"
    with suppress(OSError):
        printed = subprocess.run([java, "-version"], capture_output=True, text=True).stderr
        if version := re.search(r'version "(.+?)"', printed):
            return version[1]
    where = f"in JAVA_HOME ({home})" if home else "on the PATH"
    raise ValueError(
        f"Spark needs Java 17 or later, and there is none {where}; "
        "on Debian or Ubuntu: apt install openjdk-17-jre-headless"
    )


def spark_submit() -> Path:
    """The script of the Spark that `SPARK_HOME` names, or else of the installed PySpark."""
    spec = importlib.util.find_spec("pyspark")
    if spec is None or spec.origin is None:
        raise ValueError("PySpark is not installed; install it with pip")
    script = Path(os.environ.get("SPARK_HOME") or Path(spec.origin).parent, "bin", "spark-submit")
    if not script.is_file():
        raise ValueError(f"there is no {script}; correct SPARK_HOME, or unset it to use PySpark's")
    return script
