"""Where the time goes, in milliseconds."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from sparkdl.job.report.run import Run
from sparkdl.training.state import PHASES


def phases(runs: Sequence[Run]) -> list[dict[str, Any]]:
    """A step's mean: over each run's whole epochs, or else what there is of the first."""
    found = []
    for run in runs:
        so_far = run.findings.get("first_epoch")
        if epochs := run.history.epochs or ([so_far] if so_far else []):
            seconds = {phase: sum(each[f"{phase}_seconds"] for each in epochs) for phase in PHASES}
            means = {phase: 1000 * total / epochs[-1]["step"] for phase, total in seconds.items()}
            ((worker, count),) = Counter(each["slowest_worker"] for each in epochs).most_common(1)
            slowest = f"number {worker}, in {count} of {len(epochs)} epochs"
            found.append(_split(run.name, means) | {"slowest": slowest})
    return found


def layers(profile: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [
        _split(each["layer"], {way: each[f"{way} ms"] for way in ("forward", "backward")})
        for each in profile["layers"][:-1]  # the last is their total
    ]


def _split(name: str, parts: Mapping[str, float]) -> dict[str, Any]:
    rounded = {part: round(time, 3) for part, time in parts.items()}
    return {"name": name, "parts": rounded, "total": sum(rounded.values())}
