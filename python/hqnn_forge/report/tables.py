"""A report's figures, each beside the reference to read it against. Text and page share them."""

import math
from collections.abc import Callable
from typing import NamedTuple

from hqnn_forge._text import Record, figure, printable

from .findings import FIRST_OUTPUT
from .separation_tables import separation_table, separation_table_by_class


class Table(NamedTuple):
    """Without a header, a row is a name, its figure, and the figure's reference."""

    section: str
    title: str
    detail: str
    rows: list[list[str]]
    alignments: str = "<><"
    has_header: bool = False


_Layout = tuple[str, str, list[list[str]]]


def tables(report: Record) -> list[Table]:
    found = [Table(name, *layout(report)) for name, layout in _LAYOUTS.items() if name in report]
    return found + (_separation(report["separation"]) if "separation" in report else [])


def with_error(value: float | str, error: float | str | None) -> str:
    return figure(value) + ("" if error is None else f" ± {figure(error, 2)}")


def skipped_lines(reasons: Record) -> list[str]:
    """A line for each reason, with all the sections that it rules out."""
    sections: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        sections.setdefault(reason, []).append(name.replace("_", " ").replace("fisher", "Fisher"))
    return [f"{', '.join(names)}: {reason}" for reason, names in sections.items()]


def versions_line(report: Record) -> str:
    return ", ".join(map(" ".join, report["versions"].items()))


def _circuit(report: Record) -> _Layout:
    section = report["circuit"]
    gates = ", ".join(f"{count:,} {name}" for name, count in section["gate_counts"].items())
    rows = [
        ["qubits", figure(section["n_qubits"]), ""],
        ["depth", figure(section["depth"]), ""],
        ["gates", figure(section["n_gates"]), printable(gates)],
        ["two-qubit gates", figure(section["n_two_qubit_gates"]), ""],
    ]
    if usage := report.get("usage"):
        n_weights, n_dead = usage["n_weights"], usage["n_dead_weights"]
        rows.append(["live weights", figure(n_weights - n_dead), f"of {n_weights:,}"])
        if width := usage["n_inputs"]:
            rows.append(
                ["inputs used", figure(width - len(usage["unused_inputs"])), f"of {width:,}"]
            )
    return "Circuit", section["layer_type"], rows


def _gradients(report: Record) -> _Layout:
    section = report["gradient_variance"]
    total = with_error(section["total_variance"], section["total_variance_error"])
    rows = [["total", total, ""]]
    if section["n_live_weights"]:
        # In a Haar-random state, a Pauli rotation's derivative of a Pauli word has this variance.
        size = 2 ** section["n_qubits"]
        plateau = figure(size**2 / (2 * (size + 1) * (size**2 - 1)), 2)
        variance, error = section["live_variance"], section["live_variance_error"]
        shots = figure(section["shots_to_resolve"])
        if variance:
            shots += f" ± {math.ceil(section['shots_to_resolve'] * error / variance):,}"
        cost = "" if section["live_cost"] == FIRST_OUTPUT else ", outputs mixed"
        rows += [
            [
                "per live weight",
                with_error(variance, error),
                f"Haar {plateau}, for a Pauli readout",
            ],
            ["shots to resolve", shots, f"a typical gradient{cost}"],
        ]
    return "Gradient variance", f"first output, {section['n_samples']:,} random draws", rows


def _fisher(report: Record) -> _Layout:
    section = report["fisher_information"]
    detail = f"current weights, {section['n_data']:,} rows, {section['likelihood'].capitalize()}"
    limit = "; the rows limit it" * (section["n_data"] == section["rank"] < section["n_params"])
    rows = [
        ["rank", figure(section["rank"]), f"of {section['n_params']:,} weights{limit}"],
        ["trace", with_error(section["trace"], section.get("trace_error")), ""],
    ]
    return "Fisher information", detail, rows


def _quantum_fisher(report: Record) -> _Layout:
    section = report["quantum_fisher"]
    row = ["rank", figure(section["rank"]), f"of {section['n_params']:,} live weights"]
    return "Quantum Fisher information", "random weights and inputs", [row]


def _dimension(report: Record) -> _Layout:
    section = report["effective_dimension"]
    row = [
        f"at {section['n_data']:,} rows",
        with_error(section["effective_dimension"], section["standard_error"]),
        f"of {section['n_params']:,} weights "
        f"({float(section['normalized_effective_dimension']):.0%})",
    ]
    return "Effective dimension", f"{section['n_theta_samples']:,} random draws", [row]


def _expressibility(report: Record) -> _Layout:
    section = report["expressibility"]
    score = with_error(section["expressibility"], section["standard_error"])
    reference = "; saturated" if section["saturated"] else " at this sample size"
    rows = [["divergence from Haar", score, f"Haar {figure(section['haar_score'], 2)}{reference}"]]
    if frame := report.get("frame_potential"):
        ratio = with_error(frame["ratio"], frame["ratio_error"])
        rows.append(["frame potential", ratio, f"Haar 1; from {frame['n_states']:,} states"])
    return (
        "Expressibility",
        f"{section['n_pairs']:,} pairs of states; lower is more expressive",
        rows,
    )


def _entanglement(report: Record) -> _Layout:
    section = report["entangling_capability"]
    mean, error = (round(section[key], 12) for key in ("entangling_capability", "standard_error"))
    row = [
        "mean Meyer-Wallach Q",
        with_error(mean, error),
        f"Haar {figure(section['haar_reference'])}",
    ]
    return "Entangling capability", f"{section['n_samples']:,} states", [row]


_LAYOUTS: dict[str, Callable[[Record], _Layout]] = {
    "circuit": _circuit,
    "gradient_variance": _gradients,
    "fisher_information": _fisher,
    "quantum_fisher": _quantum_fisher,
    "effective_dimension": _dimension,
    "expressibility": _expressibility,
    "entangling_capability": _entanglement,
}


def _separation(section: Record) -> list[Table]:
    sizes, readout = list(section["class_sizes"].values()), section.get("linear_readout")
    stages = {"before": section["inputs"], "after": section["features"]}
    accuracy = []
    if readout:
        cells = [
            f"{100 * readout[s]:.1f} ± {readout[f'{s}_error']:.1%}" for s in ("inputs", "features")
        ]
        accuracy = [["readout accuracy", *cells, f"{readout['chance']:.0%} by chance"]]
    title = "Separation before and after the circuit"
    if len(sizes) == 2:
        rows, alignments = separation_table(stages, sizes)
        detail = f"{sizes[0]:,} and {sizes[1]:,} rows"
        return [Table("separation", title, detail, rows + accuracy, alignments, True)]
    overall = [["", *stages, ""], *accuracy]
    found = [Table("separation", title, f"{sum(sizes):,} rows", overall, "<>><", True)]
    return found * bool(readout) + [
        Table(
            "separation",
            f"Separation {stage} the circuit",
            "each class against the rest",
            *separation_table_by_class(records),
            has_header=True,
        )
        for stage, records in stages.items()
    ]
