"""Reports and comparisons as HTML that needs no other file, no script and no network."""

import base64
import json
from collections.abc import Callable
from functools import partial
from typing import Any

import jinja2
from matplotlib.axes import Axes

from hqnn_forge._text import Record, counted, printable
from hqnn_forge.diagnostics.expressibility import haar_fidelity_bin_probabilities
from hqnn_forge.plots import canvas, circuit, measures

from . import ranking
from .findings import unchecked
from .tables import skipped_lines, tables, versions_line

_PLOT_SIZE = (4.6, 2.3)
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
        "tables": tables,
        "plot": _plot,
        "unchecked": unchecked,
        "skipped_lines": skipped_lines,
        "versions_line": versions_line,
        "as_json": partial(json.dumps, ensure_ascii=False),
    }
    return environment.get_template(template).render(whole_page=whole_page, title=title, **values)


def _image(draw: Callable[[Axes], object], size: tuple[float, float], about: str) -> dict[str, Any]:
    """As an image, an SVG keeps its styles and ids to itself."""
    data = base64.b64encode(canvas.svg(draw, size)).decode()
    width = round(size[0] * _PIXELS_PER_INCH)
    return {"source": f"data:image/svg+xml;base64,{data}", "width": width, "about": about}


def _plot(report: Record, name: str) -> dict[str, Any] | None:
    """The image that goes with a section, if it has one."""
    data = report["plot_data"].get("usage" if name == "circuit" else name)
    if data is None:
        return None
    section = report[name]
    if name == "circuit":
        return _image(partial(circuit.plot_circuit, data), circuit.size(data), "The circuit")
    draw: Callable[[Axes], object]
    match name:
        case "gradient_variance":
            draw = partial(measures.plot_variances, data["variances"])
            about = "Gradient variance of each weight"
        case "expressibility":
            haar = haar_fidelity_bin_probabilities(section["n_qubits"], len(data["shares"]))
            draw = partial(measures.plot_fidelities, data["shares"], haar)
            about = "Fidelities against those of Haar-random states"
        case "entangling_capability":
            means = section["entangling_capability"], section["haar_reference"]
            draw = partial(measures.plot_entanglement, data["shares"], *means)
            about = "Entanglement of the sampled states"
        case "separation":
            draw = partial(measures.plot_distances, data)
            about = "Distances between the circuit's outputs"
        case _:
            label = "mean normalised eigenvalue" if name == "effective_dimension" else "eigenvalue"
            draw = partial(measures.plot_spectrum, data["eigenvalues"], label)
            about = "The spectrum"
    return _image(draw, _PLOT_SIZE, about)


def _estimates(models: Record, key: str, order: Record) -> dict[str, Any]:
    measure, letters = ranking.MEASURES[key], ranking.letters(models)
    names = [name for name in models if name in order["descending"]]
    values = [round(float(measure.value(models[name])), 14) for name in names]
    errors = [round(float(measure.error(models[name])), 14) for name in names]
    labels = [letters[name] for name in names]
    draw = partial(measures.plot_estimates, labels, values, errors, measure.label)
    return _image(draw, (3.1, 0.65 + 0.25 * len(names)), measure.label)
