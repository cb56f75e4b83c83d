"""The figures that a comparison sets side by side, and which of their differences are real."""

import math
from collections.abc import Iterable
from itertools import combinations
from string import ascii_uppercase
from typing import Any, NamedTuple

from hqnn_forge._text import Record

from .tables import skipped_lines, with_error

STANDARD_ERRORS = 2
ROUNDING = 1e-14
LEGEND = (
    "≈ marks a difference within two standard errors. Lower divergence and frame potential mean "
    "more expressive."
)


class Measure(NamedTuple):
    """A figure of a report, by the keys that lead to it. Only those with an error are ranked."""

    label: str
    section: str
    key: str
    error_key: str | None = None
    sample_key: str | None = None  # a sample size that biases the figure

    def record(self, report: Record) -> Record:
        for key in self.section.split("."):
            report = report.get(key, {})
        return report

    def value(self, report: Record) -> Any:
        return self.record(report).get(self.key)

    def error(self, report: Record) -> Any:
        return self.record(report).get(self.error_key or "")


MEASURES = {
    "n_qubits": Measure("qubits", "circuit", "n_qubits"),
    "depth": Measure("depth", "circuit", "depth"),
    "n_two_qubit_gates": Measure("two-qubit gates", "circuit", "n_two_qubit_gates"),
    "n_weights": Measure("weights", "usage", "n_weights"),
    "n_dead_weights": Measure("dead weights", "usage", "n_dead_weights"),
    "quantum_fisher_rank": Measure("quantum Fisher rank", "quantum_fisher", "rank"),
    "gradient_variance": Measure(
        "variance per live weight", "gradient_variance", "live_variance", "live_variance_error"
    ),
    "effective_dimension": Measure(
        "effective dimension",
        "effective_dimension",
        "effective_dimension",
        "standard_error",
        "n_rows",
    ),
    "expressibility": Measure(
        "divergence from Haar", "expressibility", "expressibility", "standard_error", "n_pairs"
    ),
    "frame_potential": Measure("frame potential / Haar", "frame_potential", "ratio", "ratio_error"),
    "entangling_capability": Measure(
        "entangling capability", "entangling_capability", "entangling_capability", "standard_error"
    ),
    "readout_accuracy": Measure(
        "readout accuracy", "separation.linear_readout", "features", "features_error"
    ),
}


def rankings(models: Record) -> dict[str, Any]:
    """For each sampled figure that two models have, their order or the reason why there is none."""
    found = {}
    for key, measure in MEASURES.items():
        having = {name: model for name, model in models.items() if measure.value(model) is not None}
        if measure.error_key and len(having) > 1:
            found[key] = _ranking(measure, having)
    return found


def _ranking(measure: Measure, models: Record) -> dict[str, Any]:
    records = [measure.record(model) for model in models.values()]
    if any(record.get("saturated") for record in records):
        return {"not_ranked": "saturated"}
    if len({record.get(measure.sample_key or "") for record in records}) > 1:
        return {"not_ranked": "sample sizes differ"}
    values = {name: float(measure.value(model)) for name, model in models.items()}
    errors = {name: float(measure.error(model)) for name, model in models.items()}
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
    for key, measure in MEASURES.items():
        cells = [_cell(measure, model) for model in models.values()]
        if any(cell != "-" for cell in cells):
            ranking = comparison["rankings"].get(key)
            rows.append(
                [measure.label, *cells, _order(ranking, letters(models)) if ranking else ""]
            )
    return rows


def _cell(measure: Measure, report: Record) -> str:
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
        skipped = [f"Skipped {line}" for line in skipped_lines(model["skipped"])]
        for line in (*skipped, *model["notes"], f"Engine: {model['engine']}"):
            holders.setdefault(line, []).append(letter)
    return [f"{line} ({', '.join(held)})" for line, held in holders.items()]
