"""Templates, in which any plain string stays text."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from sparkdl.display.charts import colour
from sparkdl.display.curves import curves
from sparkdl.display.figures import figure_names, spelled

LOADER = PackageLoader("sparkdl.display")
TEMPLATES = Environment(
    loader=LOADER,
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    extensions=["jinja2.ext.do"],
)
TEMPLATES.filters.update(spelled=spelled, formatted=format)
TEMPLATES.globals.update(colour=colour, curves=curves, figure_names=figure_names)


class Html(str):
    """A string that a notebook displays."""

    def _repr_html_(self) -> str:
        return str(self)


def render(template: str, **values: object) -> Html:
    return Html(TEMPLATES.get_template(template).render(values))
