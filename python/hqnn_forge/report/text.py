"""A report as plain text: each figure beside the reference to read it against."""

from collections.abc import Callable
from typing import Any

from hqnn_forge import _text
from hqnn_forge._text import Record, figure, printable, wrapped

Row = tuple[str, str, str]
"""A name, its figure, and the figure's reference."""


def render(report: Record) -> str:
    parts = [layout(report[name]) for name, layout in _LAYOUTS.items() if name in report]
    # All sections share one set of columns, so the eye can run down the figures.
    table = iter(_text.aligned([row for _, rows in parts for row in rows], "<><"))
    paragraphs = [[f"Diagnosis of {printable(report['model'])}"]]
    paragraphs += [[printable(title), *(next(table) for _ in rows)] for title, rows in parts]
    if "separation" in report:
        paragraphs += _separation(report["separation"])
    if report["skipped"]:
        paragraphs.append(["Skipped", *_skipped(report["skipped"])])
    if report["notes"]:
        paragraphs.append(["Notes", *(wrapped(f"  {note}") for note in report["notes"])])
    versions = ", ".join(map(" ".join, report["versions"].items()))
    footer = [f"Engine: {report['engine']}; seed {report['seed']}", versions]
    paragraphs.append([wrapped(line) for line in footer])
    return "\n\n".join("\n".join(lines) for lines in paragraphs)


def _circuit(section: Record) -> tuple[str, list[Row]]:
    gates = ", ".join(f"{count:,} {name}" for name, count in section["gate_counts"].items())
    inert = f"of {section['n_trainable_params']:,} trainable; {section['n_inert_params']:,} inert"
    return f"Circuit ({section['layer_type']})", [
        ("qubits", figure(section["n_qubits"]), ""),
        ("depth", figure(section["depth"]), ""),
        ("gates", figure(section["n_gates"]), printable(gates)),
        ("two-qubit gates", figure(section["n_two_qubit_gates"]), ""),
        ("effective weights", figure(section["n_effective_params"]), inert),
    ]


def _gradients(section: Record) -> tuple[str, list[Row]]:
    # In a Haar-random state, a Pauli rotation's derivative of a Pauli word has this variance.
    size = 2 ** section["n_qubits"]
    plateau = figure(size**2 / (2 * (size + 1) * (size**2 - 1)), 2)
    return f"Gradient variance ({section['n_samples']:,} random draws)", [
        ("total", figure(section["total_variance"]), ""),
        ("per weight", figure(section["mean_variance"]), f"Haar {plateau}, for a Pauli readout"),
    ]


def _fisher(section: Record) -> tuple[str, list[Row]]:
    likelihood = section["likelihood"].capitalize()
    return f"Fisher information (current weights, {section['n_data']:,} rows, {likelihood})", [
        ("rank", figure(section["rank"]), f"of {section['n_params']:,} weights"),
        ("trace", figure(section["trace"]), ""),
    ]


def _dimension(section: Record) -> tuple[str, list[Row]]:
    title = f"Effective dimension ({section['n_theta_samples']:,} random draws)"
    share = f"{float(section['normalized_effective_dimension']):.0%}"
    name, reference = f"at {section['n_data']:,} rows", f"of {section['n_params']:,} weights"
    return title, [(name, figure(section["effective_dimension"]), f"{reference} ({share})")]


def _expressibility(section: Record) -> tuple[str, list[Row]]:
    reference = f"Haar 0, a fixed state {figure(section['maximum'])}"
    return f"Expressibility ({section['n_pairs']:,} pairs of states)", [
        ("divergence from Haar", figure(section["expressibility"]), reference)
    ]


def _entanglement(section: Record) -> tuple[str, list[Row]]:
    error, haar = figure(section["standard_error"], 2), figure(section["haar_reference"])
    return f"Entangling capability ({section['n_samples']:,} states)", [
        (
            "mean Meyer-Wallach Q",
            figure(section["entangling_capability"]),
            f"± {error}; Haar {haar}",
        )
    ]


_LAYOUTS: dict[str, Callable[[Record], tuple[str, list[Row]]]] = {
    "circuit": _circuit,
    "gradient_variance": _gradients,
    "fisher_information": _fisher,
    "effective_dimension": _dimension,
    "expressibility": _expressibility,
    "entangling_capability": _entanglement,
}


def _separation(section: Record) -> list[list[str]]:
    sizes = list(section["class_sizes"].values())
    stages: dict[str, Any] = {"before": section["inputs"], "after": section["features"]}
    if len(sizes) == 2:
        title = f"Separation, before and after the circuit ({sizes[0]:,} and {sizes[1]:,} rows)"
        return [[title, *_text.separation_lines(stages, sizes)]]
    return [
        [
            f"Separation {stage} the circuit, each class against the rest ({sum(sizes):,} rows)",
            *_text.separation_lines_by_class(records),
        ]
        for stage, records in stages.items()
    ]


def _skipped(reasons: Record) -> list[str]:
    """A line for each reason, with all the sections that it rules out."""
    sections: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        sections.setdefault(reason, []).append(name.replace("_", " ").replace("fisher", "Fisher"))
    return [wrapped(f"  {', '.join(names)}: {reason}") for reason, names in sections.items()]
