"""In how many directions a circuit's live weights move its state."""

from contextlib import suppress
from functools import partial
from typing import Any

from hqnn_forge._engine import NotApplicableError
from hqnn_forge._text import Record, figure
from hqnn_forge.diagnostics.lie import lie_algebra
from hqnn_forge.diagnostics.live import independent_directions
from hqnn_forge.report.parts import Figure, Finding, Section, Table, finding, spectrum_picture
from hqnn_forge.report.subjects import CircuitSubject

FEW_ROWS = 16
MAX_LIE_WORDS = 4096


def _measure(subject: CircuitSubject) -> dict[str, Any]:
    subject.require_random_inputs()
    dead, budget = subject.dead, subject.budget_of(None)
    n_weights = sum(mask.numel() for mask in dead.values())
    seconds, n_bytes = n_weights * budget.run, 4 * n_weights * budget.state_bytes
    section, eigenvalues = independent_directions(
        subject.circuit,
        dead,
        subject.draws(),
        lambda n_rows: budget.require(n_rows * seconds, n_bytes + budget.gradient_bytes),
        FEW_ROWS if FEW_ROWS * seconds <= 1 else 0,
    )
    subject.plot_data["quantum_fisher"] = {"eigenvalues": eigenvalues}
    with suppress(NotApplicableError):  # where it is not cheap
        section["lie_algebra"] = lie_algebra(subject.circuit, MAX_LIE_WORDS, False).to_dict()
    return section


def _redundant_weights(report: Record) -> Finding | None:
    section = report["quantum_fisher"]
    n_live, rank = section["n_params"], section["rank"]
    if n_live - rank < 2 and 10 * (n_live - rank) <= n_live:  # one among many is not worth a word
        return None
    if not section["is_settled"]:
        return None
    return finding(
        "warning" if 3 * (n_live - rank) >= n_live else "note",
        f"The {n_live:,} live weights move the state in only {rank:,} independent "
        f"direction{'s' * (rank > 1)} (the quantum Fisher matrix's rank at random weights), so "
        f"{n_live - rank:,} of them could go.",
        "merge rotations about one axis that follow each other or commute with the gates between "
        "them, or use fewer layers. Spare weights cost gradients, but can also ease training.",
        count=n_live - rank,
        n_live_weights=n_live,
        rank=rank,
        n_rows=section["n_data"],
    )


def _unchecked(report: Record) -> list[str]:
    return [] if report["quantum_fisher"].get("is_settled", True) else ["redundant-weights"]


def _tables(report: Record) -> list[Table]:
    section = report["quantum_fisher"]
    rank = figure(section["rank"])
    shown = f"at least {rank}" if _unchecked(report) else rank
    rows = [["rank", shown, f"of {section['n_params']:,} live weights"]]
    if algebra := section.get("lie_algebra"):
        size = figure(algebra["dimension"])
        limit = "a bound on the rank" if algebra["bounds_rank"] and algebra["is_complete"] else ""
        rows.append(["Lie algebra", size if algebra["is_complete"] else f"over {size}", limit])
    return [Table("Quantum Fisher information", "random weights and inputs", rows)]


SECTION = Section(
    "quantum_fisher",
    _measure,
    rules={"redundant-weights": _redundant_weights},
    unchecked=_unchecked,
    tables=_tables,
    picture=partial(spectrum_picture, "quantum_fisher", "eigenvalue"),
    figures={"quantum_fisher_rank": Figure("quantum Fisher rank", "quantum_fisher", "rank")},
)
