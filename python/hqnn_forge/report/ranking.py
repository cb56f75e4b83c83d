"""The figures that a comparison sets side by side, and which of their differences are real."""

import math
from collections.abc import Iterable
from itertools import combinations
from string import ascii_uppercase
from typing import Any

from hqnn_forge._text import Record

from .parts import Figure, with_error
from .sections import SECTIONS
from .tables import skipped_lines

STANDARD_ERRORS = 2
ROUNDING = 1e-14
LEGEND = (
    "≈ marks a difference within two standard errors. Lower divergence and frame potential mean "
    "more expressive."
)


# Counts come first, and then the sampled figures.
FIGURES = dict(
    sorted(
        (item for section in SECTIONS for item in section.figures.items()),
        key=lambda item: item[1].error_key is not None,
    )
)


def rankings(models: Record) -> dict[str, Any]:
    """For each sampled figure that two models have, their order or the reason why there is none."""
    found = {}
    for key, measure in FIGURES.items():
        having = {name: model for name, model in models.items() if measure.value(model) is not None}
        if measure.error_key and len(having) > 1:
            found[key] = _ranking(measure, having)
    return found


def _ranking(measure: Figure, models: Record) -> dict[str, Any]:
    records = [measure.record(model) for model in models.values()]
    if any(record.get("saturated") for record in records):
        return {"not_ranked": "saturated"}
    if len({record.get(measure.sample_key or "") for record in records}) > 1:
        return {"not_ranked": "sample sizes differ"}
    values = {name: float(measure.value(model)) for name, model in models.items()}
    errors = {name: float(measure.error(model)) for name, model in models.items()}
    if any(map(math.isnan, errors.values())):
        return {"not_ranked": "an error is not known"}
    order = sorted(values, key=values.__getitem__, reverse=True)
    close = [
        [a, b]
        for a, b in combinations(order, 2)
        if not values[a] - values[b] > STANDARD_ERRORS * math.hypot(errors[a], errors[b]) + ROUNDING
    ]
    return {"descending": order, "within_error": close}


def letters(names: Iterable[str]) -> dict[str, str]:
    """A short heading for each model: A to Z, then A1 and so on."""
    return {name: f"{ascii_uppercase[i % 26]}{i // 26 or ''}" for i, name in enumerate(names)}


def table(comparison: Record) -> list[list[str]]:
    """A row for each figure: its label, a cell for each model, and their order."""
    models, rows = comparison["models"], []
    for key, measure in FIGURES.items():
        cells = [_cell(measure, model) for model in models.values()]
        if any(cell != "-" for cell in cells):
            ranking = comparison["rankings"].get(key)
            rows.append(
                [measure.label, *cells, _order(ranking, letters(models)) if ranking else ""]
            )
    return rows


def _cell(measure: Figure, report: Record) -> str:
    value, error = measure.value(report), measure.error(report)
    if value is None:
        return "-"
    if measure.section == "entangling_capability":  # a product state's is rounding error
        value, error = round(value, 12), round(error, 12)
    return with_error(value, error)


def _order(ranking: Record, letter: Record) -> str:
    """Such as "B > A ≈ C". A ">" holds between every model before it and every one after."""
    if "not_ranked" in ranking:
        return f"not ranked: {ranking['not_ranked']}"
    order = ranking["descending"]
    spans = [(order.index(a), order.index(b)) for a, b in ranking["within_error"]]
    words = [letter[order[0]]]
    for place, name in enumerate(order[1:], start=1):
        words += ["≈" if any(a < place <= b for a, b in spans) else ">", letter[name]]
    return " ".join(words)


def remarks(models: Record) -> list[str]:
    """What was skipped or noted, and the engine's path, each once with the models it holds for."""
    holders: dict[str, list[str]] = {}
    for name, letter in letters(models).items():
        model = models[name]
        skipped = [f"Skipped {line}" for line in skipped_lines(model)]
        for line in (*skipped, *model["notes"], f"Engine: {model['engine']}"):
            holders.setdefault(line, []).append(letter)
    return [f"{line} ({', '.join(held)})" for line, held in holders.items()]
