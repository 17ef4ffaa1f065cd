"""Which charts show a fit's records."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from sparkdl.display.charts import MOST_POINTS, Chart, Line, chart, colour
from sparkdl.display.figures import figure_names, speed

Records = Sequence[Mapping[str, Any]]


class Recorded(Protocol):
    @property
    def steps(self) -> Records: ...
    @property
    def epochs(self) -> Records: ...


def curves(histories: Mapping[str, Recorded]) -> list[Chart]:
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


def _speeds(name: str, steps: Records, colour: str) -> Line:
    """By stretches of steps, since a mean of the steps' own speeds would hide the slow ones."""
    length = len(steps) // MOST_POINTS + 1
    stretches = [steps[start : start + length] for start in range(0, len(steps), length)]
    return Line(name, [s[-1]["step"] for s in stretches], [speed(*s) for s in stretches], colour)


def _line(name: str, records: Records, figure: str, colour: str, marked: bool) -> Line:
    steps = [record["step"] for record in records]
    values: list[Any] = [record.get(figure) for record in records]
    return Line(name, steps, values, colour, marked)
