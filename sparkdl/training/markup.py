"""HTML and SVG in which any plain string stays text."""

import html
from collections.abc import Iterable, Sequence


class Markup(str):
    """A string that is not escaped again, and that a notebook displays."""

    def _repr_html_(self) -> str:
        return str(self)


def joined(parts: Iterable[object]) -> Markup:
    return Markup("".join(p if isinstance(p, Markup) else html.escape(str(p)) for p in parts))


def tag(name: str, /, *children: object, **attributes: object) -> Markup:
    """`class_` becomes `class`, and `text_anchor` becomes `text-anchor`."""
    listed = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{html.escape(_attribute(value))}"'
        for key, value in attributes.items()
    )
    closing = "" if name in ("img", "link", "meta") else f"</{name}>"
    return Markup(f"<{name}{listed}>{joined(children)}{closing}")


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> Markup:
    """Columns of numbers get the class `number`."""
    rows = list(rows)
    numeric = [any(type(row[i]) in (int, float) for row in rows) for i in range(len(header))]

    def line(kind: str, cells: Sequence[object]) -> Markup:
        pairs = zip(cells, numeric, strict=True)
        return tag("tr", *(tag(kind, spelled(c), class_="number" * right) for c, right in pairs))

    body = (line("td", row) for row in rows)
    return tag("table", tag("thead", line("th", header)), tag("tbody", *body))


def spelled(value: object) -> str:
    """A figure as people read it."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{value:,.0f}" if abs(value) >= 1000 and abs(value) < 1e12 else f"{value:.4g}"
    return "\N{EN DASH}" if value is None else str(value)


def _attribute(value: object) -> str:
    return f"{value:.1f}" if isinstance(value, float) else str(value)
