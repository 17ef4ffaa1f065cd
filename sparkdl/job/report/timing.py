"""The sections on where the time goes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from sparkdl.job.report.run import Run
from sparkdl.job.report.sections import section
from sparkdl.training.charts import colour
from sparkdl.training.markup import Markup, joined, table, tag
from sparkdl.training.state import PHASES

MOST_LAYERS = 15

_SHADES = dict(zip(PHASES, map(colour, (2, 0, 1, 4)), strict=True))
_SHADES |= {"forward": colour(6), "backward": colour(0)}


def phases(runs: Sequence[Run]) -> Markup:
    splits = {run.name: _split(run) for run in runs if _timed(run)}
    if not splits:
        return Markup()
    note = "Milliseconds, as the mean over the steps. Data and compute are the slowest worker's."
    slowest = {run.name: _slowest(run) for run in runs if run.name in splits}
    if len(runs) > 1:
        longest = max(sum(split.values()) for split in splits.values())
        rows = ([n, *s.values(), slowest[n], _bar(s, longest)] for n, s in splits.items())
        listed = table(["run", *map(_keyed, PHASES), "slowest worker", ""], rows)
        return section("Time in a step", note, listed)
    (split,), (worker,) = splits.values(), slowest.values()
    total = sum(split.values()) or 1
    rows = ([p, round(ms, 3), f"{ms / total:.0%}", _bar({p: ms}, total)] for p, ms in split.items())
    remark = tag("p", f"Slowest worker: {worker}.", class_="note")
    return section("Time in a step", note, table(["phase", "ms", "share", ""], rows), remark)


def layers(run: Run) -> Markup:
    if not (profile := run.findings.get("profile")):
        return Markup()
    times = {
        each["layer"]: {way: round(each[f"{way} ms"], 3) for way in ("forward", "backward")}
        for each in profile["layers"][:-1]  # the last is their total
    }
    costs = {name: sum(ways.values()) for name, ways in times.items()}
    shown = sorted(costs, key=costs.__getitem__, reverse=True)[:MOST_LAYERS]
    rows = (
        [name, *ways.values(), _bar(ways, max(costs.values()))]
        for name, ways in times.items()
        if name in shown
    )
    note = f"Milliseconds for {profile['rows']} rows, on the driver. Fused layers count as one."
    if len(times) > MOST_LAYERS:
        note += f" These are the slowest {MOST_LAYERS} of {len(times)}."
    header = ["layer", _keyed("forward"), _keyed("backward"), ""]
    return section("Time per layer", note, table(header, rows))


def _timed(run: Run) -> Sequence[Mapping[str, Any]]:
    """The whole epochs, or else what there is of the first."""
    so_far = run.findings.get("first_epoch")
    return run.history.epochs or ([so_far] if so_far else [])


def _split(run: Run) -> dict[str, float]:
    epochs = _timed(run)
    return {
        phase: round(1000 * sum(e[f"{phase}_seconds"] for e in epochs) / epochs[-1]["step"], 3)
        for phase in PHASES
    }


def _slowest(run: Run) -> str:
    epochs = _timed(run)
    ((worker, count),) = Counter(each["slowest_worker"] for each in epochs).most_common(1)
    return f"number {worker}, in {count} of {len(epochs)} epochs"


def _keyed(name: str) -> Markup:
    return joined([tag("i", class_="dot", style=f"background:{_SHADES[name]}"), name])


def _bar(parts: dict[str, float], whole: float) -> Markup:
    pieces = (
        tag("i", title=name, style=f"width:{size / (whole or 1):.1%};background:{_SHADES[name]}")
        for name, size in parts.items()
    )
    return tag("div", *pieces, class_="bar")
