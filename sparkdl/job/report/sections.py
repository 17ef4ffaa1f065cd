"""The sections on a run's curves, its incidents and its configuration."""

from collections.abc import Sequence

from sparkdl.job.report.run import Run
from sparkdl.training.charts import colour
from sparkdl.training.curves import MOST_EPOCHS, curves, epoch_table
from sparkdl.training.markup import Markup, joined, table, tag


def section(title: str, note: str, *content: object) -> Markup:
    remark = tag("p", note, class_="note") if note else ""
    return tag("section", tag("h2", title), remark, *content)


def dotted(index: int, name: str) -> Markup:
    return joined([tag("i", class_="dot", style=f"background:{colour(index)}"), name])


def badge(run: Run) -> Markup:
    return tag("span", run.status["state"], class_=f"badge {run.status['state']}")


def charts(runs: Sequence[Run]) -> Markup:
    drawn = curves({run.name: run.history for run in runs})
    return tag("div", *(tag("figure", each) for each in drawn), class_="pair charts")


def epochs(run: Run) -> Markup:
    records = run.history.epochs
    note = f"The last {MOST_EPOCHS} of {len(records):,}." if len(records) > MOST_EPOCHS else ""
    return section("Epochs", note, epoch_table(records)) if records else Markup()


def incidents(run: Run) -> Markup:
    recoveries, skipped = run.status["recoveries"], run.status["skipped"]
    names = ("step", "seconds", "tasks", "exact", "cause")
    note = f"Recoveries from a lost worker: {len(recoveries):,}. Invalid rows skipped: {skipped:,}."
    listed = table(names, ([each[name] for name in names] for each in recoveries))
    return section("Recoveries and skipped rows", note, listed if recoveries else "")


def configuration(run: Run) -> Markup:
    entries = (
        tag("div", tag("dt", key), tag("dd", value)) for key, value in run.configuration.items()
    )
    versions = " · ".join(f"{name} {version}" for name, version in run.versions.items())
    return section("Configuration", versions, tag("dl", *entries))


def standings(runs: Sequence[Run]) -> Markup:
    figures = list(dict.fromkeys(name for run in runs for name in run.status["metrics"]))
    rows = (
        [
            *(dotted(i, run.name), badge(run), run.status["step"]),
            *map(run.status["metrics"].get, figures),
            *(len(run.status["recoveries"]), run.status["skipped"]),
        ]
        for i, run in enumerate(runs)
    )
    header = ["run", "state", "step", *figures, "recoveries", "skipped rows"]
    return section("Runs", "The figures are those of each run's last epoch.", table(header, rows))


def differences(runs: Sequence[Run]) -> Markup:
    settings = [{**run.configuration, **run.versions} for run in runs]
    keys = dict.fromkeys(key for each in settings for key in each if key != "output.dir")
    rows = [[key, *(each.get(key) for each in settings)] for key in keys]
    rows = [row for row in rows if len(set(row[1:])) > 1]
    header = ["key", *(dotted(i, run.name) for i, run in enumerate(runs))]
    note = "" if rows else "Nothing: their configurations and versions are the same."
    return section("What differs", note, table(header, rows) if rows else "")
