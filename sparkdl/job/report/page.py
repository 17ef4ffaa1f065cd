"""The page, from its templates, with its policy."""

import base64
import hashlib
import time
from collections.abc import Sequence

from jinja2 import ChoiceLoader, PackageLoader
from tqdm import tqdm

from sparkdl.display.figures import speed
from sparkdl.display.html import LOADER, TEMPLATES
from sparkdl.job.report import predictions, timing
from sparkdl.job.report.run import Run, differences

SIGNATURE = " · sparkdl"  # ends each title, and tells our pages from others

_TEMPLATES = TEMPLATES.overlay(loader=ChoiceLoader([PackageLoader("sparkdl.job.report"), LOADER]))

# Nobody rewrites the page of a driver that has vanished, so the page tells by its own age.
_SCRIPT = """
const badges = document.querySelectorAll(".running");
const stale = Date.now() / 1000 > Number(document.body.dataset.freshUntil);
if (stale) for (const badge of badges) [badge.className, badge.textContent] = ["badge", "no news"];
if (badges.length) setTimeout(() => location.reload(), 15000);
"""


def page(runs: Sequence[Run], pause: float = 60) -> str:
    """`pause` is the time until the page is due to be written again, if a run is running."""
    return _TEMPLATES.get_template("run.html" if len(runs) == 1 else "comparison.html").render(
        runs=runs,
        histories={run.name: run.history for run in runs},
        signature=SIGNATURE,
        script=_SCRIPT,
        digest=base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode(),
        fresh_until=round(time.time() + 2 * pause + 60),
        differences=differences,
        interval=tqdm.format_interval,
        predictions=predictions,
        speed=speed,
        timing=timing,
    )
