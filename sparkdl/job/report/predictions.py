"""What the trained model gets wrong, in the classes' own names."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from sparkdl.display.charts import Chart, Line, chart, colour
from sparkdl.display.figures import spelled

Found = Mapping[str, Any]


def counts(found: Found) -> Counter[tuple[int, int]]:
    """By label and prediction."""
    return Counter({(label, guess): count for label, guess, count in found["confusion"]})


def classes(found: Found) -> dict[int, str]:
    met = sorted({each for pair in counts(found) for each in pair})
    return {each: _class(found, each) for each in met}


def totals(found: Found) -> Counter[int]:
    """Each label's count. Findings that do not state them have every pair."""
    totals: Counter[int] = Counter()
    for label, *_, count in found.get("totals") or found["confusion"]:
        totals[label] += count
    return totals


def charts(found: Found) -> list[Chart | None]:
    """ROC, precision-recall and calibration, with a line for each class."""

    def lines(curve: str, figure: str = "") -> list[Line]:
        drawn = []
        for i, each in enumerate(found["curves"]):
            name = "the predicted class" if each["class"] is None else _class(found, each["class"])
            name += f" {each[figure]:.3f}" if figure else ""
            across, up = each[curve]
            drawn.append(Line(name, across, up, colour(i), marked=not figure))
        return drawn

    ends, recall = [0, 1], lines("precision_recall", "average_precision")
    roc = [*lines("roc", "area"), Line("chance", ends, ends, "gray")]
    calibration = [*lines("calibration"), Line("ideal", ends, ends, "gray")]
    return [
        chart("ROC", roc, key=True, shares=("false positive rate", "recall")),
        chart("Precision and recall", recall, key=True, shares=("recall", "precision")),
        chart("Calibration", calibration, key=True, shares=("probability", "observed share")),
    ]


def named(found: Found, value: Any) -> Any:
    """A label or a prediction."""
    if found["task"] != "classes":
        return listed(value)
    return " ".join(_class(found, each) for each in (value if isinstance(value, list) else [value]))


def listed(value: Any) -> Any:
    return ", ".join(spelled(listed(v)) for v in value) if isinstance(value, list) else value


def hint(row: Mapping[str, Any]) -> str:
    return ", ".join(f"{k}: {v}" for k, v in row["columns"].items() if not isinstance(v, list))


def _class(found: Found, index: Any) -> str:
    names = found["class_names"] or ()
    return str(names[index] if isinstance(index, int) and 0 <= index < len(names) else index)
