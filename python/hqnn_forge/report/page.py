"""Reports and comparisons as HTML that needs no other file, no script and no network."""

import base64
import json
from functools import partial
from typing import Any

import jinja2

from hqnn_forge._text import Record, counted, printable
from hqnn_forge.plots import canvas, measures

from . import ranking
from .findings import groups, unchecked
from .parts import Picture
from .tables import cards, skipped_lines, versions_line

_PIXELS_PER_INCH = 96


def report(content: Record, whole_page: bool) -> str:
    return _render("report.html", whole_page, f"Diagnosis of {content['model']}", report=content)


def comparison(content: Record, whole_page: bool) -> str:
    models = content["models"]
    return _render(
        "comparison.html",
        whole_page,
        f"Comparison of {counted(len(models), 'model')}",
        models=models,
        letters=ranking.letters(models),
        groups=groups(models, ranking.letters(models)),
        rows=ranking.table(content),
        legend=ranking.LEGEND,
        remarks=ranking.remarks(models),
        plots=[
            _estimates(models, key, order)
            for key, order in content["rankings"].items()
            if "descending" in order
        ],
    )


def _render(template: str, whole_page: bool, title: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "cards": cards,
        "embedded": _image,
        "unchecked": unchecked,
        "skipped_lines": skipped_lines,
        "versions_line": versions_line,
        "as_json": partial(json.dumps, ensure_ascii=False),
    }
    return environment.get_template(template).render(whole_page=whole_page, title=title, **values)


def _image(picture: Picture) -> dict[str, Any]:
    """As an image, an SVG keeps its styles and ids to itself."""
    draw, about, size = picture
    data = base64.b64encode(canvas.svg(draw, size)).decode()
    width = round(size[0] * _PIXELS_PER_INCH)
    return {"source": f"data:image/svg+xml;base64,{data}", "width": width, "about": about}


def _estimates(models: Record, key: str, order: Record) -> dict[str, Any]:
    measure, letters = ranking.FIGURES[key], ranking.letters(models)
    names = [name for name in models if name in order["descending"]]
    values = [round(float(measure.value(models[name])), 14) for name in names]
    errors = [round(float(measure.error(models[name])), 14) for name in names]
    labels = [letters[name] for name in names]
    draw = partial(measures.plot_estimates, labels, values, errors, measure.label)
    return _image(Picture(draw, measure.label, (3.1, 0.65 + 0.25 * len(names))))
