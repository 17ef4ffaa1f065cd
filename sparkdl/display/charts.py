"""Line charts as inline SVG, which takes the colour of the text around it.

Matplotlib is given numbers alone. Names stand in the HTML around a chart and in its tooltips, so
they are never read as mathematics, and need no font of Matplotlib's.
"""

import io
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from xml.dom import minidom

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike, NDArray

from sparkdl.display.figures import spelled

COLOURS = ("#3b6fe0", "#e8702a", "#189a74", "#c2479b", "#8a63d2", "#b8920f", "#2ba3c4", "#d6453d")
MOST_POINTS = 160
MOST_DOTS = 40

_STYLE = {
    "svg.fonttype": "none",  # text, not outlines
    "svg.hashsalt": "sparkdl",  # the same chart has the same bytes
    "font.size": 11,
    "lines.linewidth": 1.8,
    "lines.markersize": 6,
}
_STYLING = threading.Lock()  # a style holds for the whole process, until its block ends
_ROUND = [1, 2, 2.5, 5, 10]


@dataclass(frozen=True)
class Line:
    """A missing or infinite value is left out. `marked` lines have a dot for each point."""

    name: str
    steps: ArrayLike
    values: ArrayLike
    colour: str
    marked: bool = False

    def points(self) -> NDArray[np.float64]:
        """At most `MOST_POINTS` rows of step and value, each the mean of a run of neighbours."""
        pairs = np.array([self.steps, self.values], float).T
        pairs = pairs[np.isfinite(pairs).all(axis=1)]
        if len(pairs) > MOST_POINTS:
            starts = np.linspace(0, len(pairs), MOST_POINTS + 1).astype(int)
            pairs = np.add.reduceat(pairs, starts[:-1]) / np.diff(starts)[:, None]
        return pairs


@dataclass(frozen=True)
class Chart:
    title: str
    svg: str
    key: Sequence[Line]  # those that are named beside the title


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def chart(
    title: str,
    lines: Sequence[Line],
    from_zero: bool = False,
    key: bool = False,
    shares: tuple[str, str] | None = None,
) -> Chart | None:
    """The lines against the step, unless none has a point.

    With `shares`, which are our own names for them, both axes go from 0 to 1.
    """
    drawn = [(line, points) for line in lines if len(points := line.points())]
    if not drawn:
        return None
    with _STYLING, matplotlib.style.context(["default", _STYLE]):
        document = minidom.parseString(_drawing(drawn, from_zero, shares))
    groups = {group.getAttribute("id"): group for group in document.getElementsByTagName("g")}
    for i, (line, points) in enumerate(drawn):
        group = groups[f"curve-{i}"]
        dots = zip(group.getElementsByTagName("use"), points.tolist(), strict=False)
        at = f"at {shares[0] if shares else 'step'}"
        hints = {dot: f"{line.name}: {spelled(y)} {at} {spelled(x)}" for dot, (x, y) in dots}
        for element, hint in {group: line.name, **hints}.items():
            tooltip = element.appendChild(document.createElement("title"))
            tooltip.appendChild(document.createTextNode(hint))
    # The page supplies the outer element. Matplotlib's style sheet would apply to all of the page.
    return Chart(title, groups["figure"].toxml(), [line for line, _ in drawn if key])


def _drawing(
    drawn: Sequence[tuple[Line, NDArray[np.float64]]],
    from_zero: bool,
    shares: tuple[str, str] | None,
) -> str:
    figure = Figure((480 / 72, 230 / 72), frameon=False, gid="figure")
    axes = figure.add_axes((0.13, 0.12, 0.83, 0.84), frameon=False)
    for i, (line, points) in enumerate(drawn):
        marker = "o" if len(points) <= (MOST_DOTS if line.marked else 1) else ""
        axes.plot(*points.T, color=line.colour, marker=marker, clip_on=False, gid=f"curve-{i}")
    low, high = axes.dataLim.intervaly
    low = min(low, 0) if from_zero else low
    if high - low <= 1e-3 * abs(high):  # or the labels would all read the same
        low, high = low - abs(low) / 10, high + (abs(high) / 10 or 1)
    levels = MaxNLocator(5, steps=_ROUND).tick_values(low, high)
    axes.set(xlim=(0, max(axes.dataLim.x1, 1)), ylim=(levels[0], levels[-1]), yticks=levels)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=_ROUND, integer=True))
    axes.xaxis.set_major_formatter(lambda step, _: spelled(step) if step else "step 0")
    axes.yaxis.set_major_formatter(lambda value, _: spelled(value))
    if shares:
        axes.set_position((0.13, 0.2, 0.83, 0.76))
        axes.set(xlim=(0, 1), ylim=(0, 1), xlabel=shares[0], ylabel=shares[1])
        for axis in axes.xaxis, axes.yaxis:
            axis.set_ticks([0, 0.25, 0.5, 0.75, 1], ["0", "0.25", "0.5", "0.75", "1"])
    axes.tick_params(bottom=False, left=False, pad=5)
    axes.grid(axis="y", color="gray", alpha=0.22, clip_on=False)
    text = io.StringIO()
    figure.savefig(text, format="svg")
    return text.getvalue()
