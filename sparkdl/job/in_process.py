"""Jobs on a small table, which run in the command's own process and start no JVM."""

import os
import signal
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sparkdl.files import local
from sparkdl.files.spec import SourceSpec
from sparkdl.job import command
from sparkdl.job.config import TABLE, Config, locate
from sparkdl.job.termination import terminate


def suits(name: str, config: Config, options: Mapping[str, Any]) -> bool:
    """Whether the job can do without Spark, and nothing in its configuration asks for it."""
    training, data = config.training, config.data
    if config.model.network != TABLE or name == "doctor" or config.layer:
        return False
    if training.get("workers", 1) != 1 or "cluster" in training:
        return False
    given = {key: locate(x, Path.cwd()) for key in ("data", "output") if (x := options.get(key))}
    read = [given["data"]] if "data" in given else filter(None, [data.train, data.validation])
    written = filter(None, [config.output, training.get("checkpoint_dir"), given.get("output")])
    return all(map(os.path.isabs, written)) and all(
        can_read(SourceSpec(each, format=data.format)) for each in read
    )


def can_read(source: SourceSpec) -> bool:
    """A client of Spark Connect names the server's files."""
    return "SPARK_REMOTE" not in os.environ and local.is_small(source)


def run(arguments: Sequence[str]) -> None:
    """If the job fails, this exits with its code. A hang-up counts as SIGTERM, but under nohup."""
    ours = [x for x in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(x) == signal.SIG_DFL]
    for number in ours:
        signal.signal(number, terminate)
    try:
        code = command.main(arguments, in_process=True)
    finally:
        for number in ours:
            signal.signal(number, signal.SIG_DFL)
    if code:
        raise SystemExit(code)
