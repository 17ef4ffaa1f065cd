"""The sections on what the trained model gets wrong."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from sparkdl.job.report.run import Run
from sparkdl.job.report.sections import section
from sparkdl.training.charts import colour
from sparkdl.training.markup import Markup, joined, spelled, table, tag

MOST_CLASSES = 24  # in a matrix
MOST_MISTAKES = 8

Found = Mapping[str, Any]


def confusion(run: Run) -> Markup:
    found = run.findings.get("predictions")
    if not found or not found["confusion"]:
        return Markup()
    counts = Counter({(label, guess): count for label, guess, count in found["confusion"]})
    totals = _totals(found)
    classes = sorted({each for pair in counts for each in pair})
    wrong = [(pair, count) for pair, count in counts.most_common() if pair[0] != pair[1]]
    rows = (
        [_class(found, label), _class(found, guess), count, f"{count / totals[label]:.1%}"]
        for (label, guess), count in wrong[:MOST_MISTAKES]
    )
    listed = table(["label", "taken for", "count", "of the label"], rows) if wrong else ""
    mistakes = section("Commonest mistakes", "" if wrong else "There are none.", listed)
    if len(classes) > MOST_CLASSES:
        return mistakes

    def line(label: int) -> Markup:
        cells = (_cell(counts[label, guess], totals[label], label == guess) for guess in classes)
        return tag("tr", tag("th", _class(found, label), title=_class(found, label)), *cells)

    upright = "upright" * any(len(_class(found, each)) > 3 for each in classes)
    names = (tag("th", tag("span", _class(found, each), class_=upright)) for each in classes)
    matrix = tag("table", tag("tr", tag("th"), *names), *map(line, classes), class_="matrix")
    note = f"{_scope(found)} A row is a label, and a column is a prediction."
    layout = "pair" if len(classes) <= 11 else "stack"
    return tag("div", section("Confusion matrix", note, matrix), mistakes, class_=layout)


def worst(run: Run) -> Markup:
    found = run.findings.get("predictions")
    if not found or not (rows := found["worst"]):
        return Markup()
    measure = "absolute error" if found["task"] == "regression" else "cross-entropy"
    note = f"{_scope(found)} These have the largest {measure}."
    if rows[0]["picture"]:
        cards = tag("div", *(_card(found, row) for row in rows), class_="cards")
        return section("Worst predictions", note, cards)
    names = list(dict.fromkeys(name for row in rows for name in row["columns"]))
    lines = (
        [
            *(_value(found, row["label"]), _value(found, row["prediction"]), row["error"]),
            *(_listed(row["columns"].get(name)) for name in names),
        ]
        for row in rows
    )
    header = ["label", "prediction", measure, *names]
    return section("Worst predictions", note, table(header, lines))


def _totals(found: Found) -> Counter[int]:
    """Each label's count. Findings that do not state them have every pair."""
    totals: Counter[int] = Counter()
    for label, *_, count in found.get("totals") or found["confusion"]:
        totals[label] += count
    return totals


def _scope(found: Found) -> str:
    return f"Of {found['rows']:,} {found['part']} rows."


def _cell(count: int, total: int, right: bool) -> Markup:
    """The square root lets a rare mistake show."""
    strength = (count / total) ** 0.5 if count else 0
    style = f"background:{colour(0 if right else 1)}{round(255 * strength):02x}"
    return tag("td", f"{count:,}" if count else "", style=style + ";color:#fff" * (strength > 0.7))


def _card(found: Found, row: Mapping[str, Any]) -> Markup:
    hint = ", ".join(f"{k}: {v}" for k, v in row["columns"].items() if not isinstance(v, list))
    lines = (
        tag("div", tag("span", name), tag("b", spelled(_value(found, row[key]))))
        for name, key in (("label", "label"), ("predicted", "prediction"))
    )
    caption = tag("figcaption", joined(lines))
    return tag("figure", _image(row["picture"]), caption, title=hint)


def _image(picture: str) -> Markup:
    return tag("img", src=f"data:image/png;base64,{picture}", alt="")


def _value(found: Found, value: Any) -> Any:
    if isinstance(value, dict):
        return _image(value["picture"])
    if found["task"] != "classes":
        return _listed(value)
    return " ".join(_class(found, each) for each in (value if isinstance(value, list) else [value]))


def _listed(value: Any) -> Any:
    return ", ".join(spelled(_listed(v)) for v in value) if isinstance(value, list) else value


def _class(found: Found, index: Any) -> str:
    names = found["class_names"] or ()
    return str(names[index] if isinstance(index, int) and 0 <= index < len(names) else index)
