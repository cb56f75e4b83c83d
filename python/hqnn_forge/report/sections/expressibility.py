"""How widely a circuit's states spread."""

from functools import partial
from typing import Any

from hqnn_forge import diagnostics
from hqnn_forge._histograms import histogram
from hqnn_forge._text import Record, figure
from hqnn_forge.diagnostics.expressibility import haar_fidelity_bin_probabilities
from hqnn_forge.report.parts import Figure, Picture, Section, Table, with_error
from hqnn_forge.report.subjects import CircuitSubject


def _measure(subject: CircuitSubject) -> dict[str, Any]:
    result = subject.of_states(diagnostics.expressibility, "pairs of states", 5000, cost=2)
    subject.plot_data["expressibility"] = {"shares": histogram(result.fidelities, result.n_bins)}
    return subject.fields(result, "standard_error", "haar_score", "saturated")


def _tables(report: Record) -> list[Table]:
    section = report["expressibility"]
    score = with_error(section["expressibility"], section["standard_error"])
    reference = "; saturated" if section["saturated"] else " at this sample size"
    rows = [["divergence from Haar", score, f"Haar {figure(section['haar_score'], 2)}{reference}"]]
    if frame := report.get("frame_potential"):
        ratio = with_error(frame["ratio"], frame["ratio_error"])
        rows.append(["frame potential", ratio, f"Haar 1; from {frame['n_states']:,} states"])
    return [
        Table(
            "Expressibility",
            f"{section['n_pairs']:,} pairs of states; lower is more expressive",
            rows,
        )
    ]


def _picture(report: Record) -> Picture:
    from hqnn_forge.plots.measures import plot_fidelities

    shares = report["plot_data"]["expressibility"]["shares"]
    haar = haar_fidelity_bin_probabilities(report["expressibility"]["n_qubits"], len(shares))
    about = "Fidelities against those of Haar-random states"
    return Picture(partial(plot_fidelities, shares, haar), about)


SECTION = Section(
    "expressibility",
    _measure,
    tables=_tables,
    picture=_picture,
    figures={
        "expressibility": Figure(
            "divergence from Haar", "expressibility", "expressibility", "standard_error", "n_pairs"
        )
    },
)
