"""How entangled a circuit's states are."""

from functools import partial
from typing import Any

from hqnn_forge import diagnostics
from hqnn_forge._histograms import histogram
from hqnn_forge._text import Record, figure
from hqnn_forge.diagnostics.gradients import by_method
from hqnn_forge.report.parts import Figure, Picture, Section, Table, with_error
from hqnn_forge.report.subjects import CircuitSubject


def _measure(subject: CircuitSubject) -> dict[str, Any]:
    def by(method: Any) -> Any:
        return partial(diagnostics.entangling_capability, method=method)

    result = by_method(
        "auto",
        subject.circuit,
        "each wire",
        lambda: subject.of_states(by("simulate"), "entanglement states", 1000, part="each wire"),
        lambda: subject.sample(by("walk"), 2),
    )
    shares = histogram(result.values) if len(result.values) else []
    subject.plot_data["entangling_capability"] = {"shares": shares}
    return subject.fields(result, "method")


def _tables(report: Record) -> list[Table]:
    section = report["entangling_capability"]
    mean, error = (round(section[key], 12) for key in ("entangling_capability", "standard_error"))
    row = [
        "mean Meyer-Wallach Q",
        with_error(mean, error),
        f"Haar {figure(section['haar_reference'])}",
    ]
    unit = "Pauli walks" if section.get("method") == "walk" else "states"
    return [Table("Entangling capability", f"{section['n_samples']:,} {unit}", [row])]


def _picture(report: Record) -> Picture:
    from hqnn_forge.plots.measures import plot_entanglement

    section, shares = report["entangling_capability"], report["plot_data"]["entangling_capability"]
    means = section["entangling_capability"], section["haar_reference"]
    about = "Entanglement of the sampled states"
    return Picture(partial(plot_entanglement, shares["shares"], *means), about)


SECTION = Section(
    "entangling_capability",
    _measure,
    tables=_tables,
    picture=_picture,
    figures={
        "entangling_capability": Figure(
            "entangling capability",
            "entangling_capability",
            "entangling_capability",
            "standard_error",
        )
    },
)
