"""The charts and the table of a fit's records, for a notebook and for a run's report."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from sparkdl.training.charts import MOST_POINTS, Line, chart, colour
from sparkdl.training.markup import Markup, table

if TYPE_CHECKING:
    from sparkdl.training.history import History

Records = Sequence[Mapping[str, Any]]

MOST_EPOCHS = 30


def curves(histories: Mapping[str, "History"]) -> list[Markup]:
    """Several histories are overlaid, each in the colour of its place."""

    def lines(kind: str, figure: str) -> list[Line]:
        return [
            _line(name, getattr(history, kind), figure, colour(i), marked=kind == "epochs")
            for i, (name, history) in enumerate(histories.items())
        ]

    epochs = [record for history in histories.values() for record in history.epochs]
    validated = [name for name in figure_names(epochs) if name.startswith("val_")]
    if len(histories) == 1:
        (only,) = histories.values()
        both = [
            _line("training", only.steps, "loss", colour(0), marked=False),
            _line("validation", only.epochs, "val_loss", colour(1), marked=True),
        ]
        charts = [chart("Loss", both, key=True)]
        validated = [name for name in validated if name != "val_loss"]
    else:
        charts = [chart("Training loss", lines("steps", "loss"))]
    charts += [chart(f"Validation {name[4:]}", lines("epochs", name)) for name in validated]
    charts.append(chart("Learning rate", lines("steps", "lr"), from_zero=True))
    speeds = [_speeds(name, h.steps, colour(i)) for i, (name, h) in enumerate(histories.items())]
    charts.append(chart("Rows a second", speeds, from_zero=True))
    return [each for each in charts if each]


def epoch_table(epochs: Records) -> Markup:
    """The last `MOST_EPOCHS`."""
    names = ["epoch", "step", *figure_names(epochs), "seconds"]
    return table(names, ([each.get(name) for name in names] for each in epochs[-MOST_EPOCHS:]))


def figure_names(epochs: Iterable[Mapping[str, Any]]) -> list[str]:
    return list(dict.fromkeys(name for record in epochs for name in figures(record)))


def figures(epoch: Mapping[str, Any]) -> dict[str, float]:
    """The losses, and the metrics that are one number."""
    return {
        name: value
        for name, value in epoch.items()
        if name.startswith(("loss", "val_")) and isinstance(value, float)
    }


def speed(*records: Mapping[str, Any]) -> float:
    """Rows a second, over some steps or epochs."""
    rows, seconds = (sum(each[name] for each in records) for name in ("rows", "seconds"))
    return float(rows / max(seconds, 1e-9))


def _speeds(name: str, steps: Records, colour: str) -> Line:
    """By stretches of steps, since a mean of the steps' own speeds would hide the slow ones."""
    length = len(steps) // MOST_POINTS + 1
    stretches = [steps[start : start + length] for start in range(0, len(steps), length)]
    return Line(name, [s[-1]["step"] for s in stretches], [speed(*s) for s in stretches], colour)


def _line(name: str, records: Records, figure: str, colour: str, marked: bool) -> Line:
    steps = [record["step"] for record in records]
    values: list[Any] = [record.get(figure) for record in records]
    return Line(name, steps, values, colour, marked)
