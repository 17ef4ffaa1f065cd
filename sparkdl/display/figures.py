"""The figures in a fit's records, and how people read them."""

from collections.abc import Iterable, Mapping
from typing import Any


def figures(epoch: Mapping[str, Any]) -> dict[str, float]:
    """The losses, and the metrics that are one number."""
    return {
        name: value
        for name, value in epoch.items()
        if name.startswith(("loss", "val_")) and isinstance(value, float)
    }


def figure_names(epochs: Iterable[Mapping[str, Any]]) -> list[str]:
    return list(dict.fromkeys(name for record in epochs for name in figures(record)))


def speed(*records: Mapping[str, Any]) -> float:
    """Rows a second, over some steps or epochs."""
    rows, seconds = (sum(each[name] for each in records) for name in ("rows", "seconds"))
    return float(rows / max(seconds, 1e-9))


def spelled(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{value:,.0f}" if abs(value) >= 1000 and abs(value) < 1e12 else f"{value:.4g}"
    return "\N{EN DASH}" if value is None else str(value)
