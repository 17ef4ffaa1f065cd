"""Line charts as inline SVG, which takes the colour of the text around it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sparkdl.training.markup import Markup, spelled, tag

COLOURS = ("#3b6fe0", "#e8702a", "#189a74", "#c2479b", "#8a63d2", "#b8920f", "#2ba3c4", "#d6453d")
MOST_POINTS = 160

_WIDTH, _HEIGHT = 480, 260
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 464, 40, 226


@dataclass(frozen=True)
class Line:
    """A missing or infinite value is left out. `marked` lines have a dot for each point."""

    name: str
    steps: ArrayLike
    values: ArrayLike
    colour: str
    marked: bool = False

    def points(self) -> list[tuple[float, float]]:
        """At most `MOST_POINTS`, each the mean of a run of neighbours."""
        pairs = np.array([self.steps, self.values], float).T
        pairs = pairs[np.isfinite(pairs).all(axis=1)]
        if len(pairs) > MOST_POINTS:
            starts = np.linspace(0, len(pairs), MOST_POINTS + 1).astype(int)
            pairs = np.add.reduceat(pairs, starts[:-1]) / np.diff(starts)[:, None]
        return [(x, y) for x, y in pairs.tolist()]


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def chart(title: str, lines: Sequence[Line], from_zero: bool = False, key: bool = False) -> Markup:
    """The lines against the step. With `key`, their names stand beside the title."""
    drawn = [(line, points) for line in lines if (points := line.points())]
    if not drawn:
        return Markup()
    xs, ys = zip(*(point for _, points in drawn for point in points), strict=True)
    last = max(*xs, 1)
    levels = ticks(min(*ys, 0) if from_zero else min(ys), max(ys))

    def across(x: float) -> float:
        return _LEFT + (_RIGHT - _LEFT) * x / last

    def up(y: float) -> float:
        return _BOTTOM - (_BOTTOM - _TOP) * (y - levels[0]) / (levels[-1] - levels[0])

    parts = [tag("text", title, x=4, y=18, font_size=14, font_weight=600)]
    for level in levels:
        rule = f"M{_LEFT} {up(level):.1f}H{_RIGHT}"
        parts.append(tag("path", d=rule, stroke="currentColor", opacity="0.12"))
        parts.append(_label(spelled(level), _LEFT - 8, up(level) + 4, "end"))
    steps = [step for step in ticks(0, last) if step <= last and step.is_integer()]
    parts += [_label(spelled(s) if s else "step 0", across(s), _BOTTOM + 20) for s in steps]
    for line, points in drawn:
        parts += _curve(line, points, [(across(x), up(y)) for x, y in points])
    if key:
        names = (tag("tspan", f"● {line.name}", fill=line.colour, dx=12) for line, _ in drawn)
        parts.append(tag("text", *names, x=_RIGHT, y=18, text_anchor="end", font_size=12))
    return tag(
        "svg",
        *parts,
        xmlns="http://www.w3.org/2000/svg",
        viewBox=f"0 0 {_WIDTH} {_HEIGHT}",
        width=_WIDTH,
        role="img",
        aria_label=title,
        fill="currentColor",
        font_size=11,
        style="max-width:100%",
    )


def ticks(low: float, high: float) -> list[float]:
    """A few round values, from at most `low` to at least `high`."""
    if high - low <= 1e-3 * max(abs(low), abs(high), 1e-30):  # or labels would all read the same
        margin = abs(high) / 10 or 1
        low, high = low - margin * (low != 0), high + margin
    rough = high / 5 - low / 5
    power = 10.0 ** math.floor(math.log10(rough))
    gap = next(power * factor for factor in (1, 2, 2.5, 5, 10) if power * factor >= rough * 0.999)
    return [i * gap for i in range(math.floor(low / gap + 1e-9), math.ceil(high / gap - 1e-9) + 1)]


def _label(text: str, x: float, y: float, anchor: str = "middle") -> Markup:
    return tag("text", text, x=x, y=y, text_anchor=anchor, opacity="0.65")


def _curve(
    line: Line, points: list[tuple[float, float]], places: list[tuple[float, float]]
) -> Iterator[Markup]:
    yield tag(
        "polyline",
        tag("title", line.name),
        points=" ".join(f"{x:.1f},{y:.1f}" for x, y in places),
        fill="none",
        stroke=line.colour,
        stroke_width=1.8,
        stroke_linejoin="round",
    )
    if len(points) == 1 or (line.marked and len(points) <= 40):
        for (step, value), (x, y) in zip(points, places, strict=True):
            hint = tag("title", f"{line.name}: {spelled(value)} at step {spelled(step)}")
            yield tag("circle", hint, cx=x, cy=y, r=3.5, fill=line.colour)
