"""The effective dimension of the whole model."""

from functools import partial
from typing import Any

from hqnn_forge import diagnostics
from hqnn_forge._engine import NotApplicableError
from hqnn_forge._text import Record
from hqnn_forge.report.parts import Figure, Section, Table, spectrum_picture, with_error
from hqnn_forge.report.subjects import ModelSubject

MIN_ROWS = 74  # the least n with n / (2π ln n) ≥ e


def _measure(subject: ModelSubject) -> dict[str, Any]:
    n_data = len(subject.data)
    if n_data < MIN_ROWS:
        raise NotApplicableError(f"it needs at least {MIN_ROWS} rows, got {n_data}")
    rows, seconds, budget = subject.fisher_rows, subject.fisher_seconds, subject.budget
    # Draws go first: fewer only widen the error, while fewer rows lower the figure.
    n_rows = budget.count("effective-dimension rows", len(rows), 16, 4 * seconds)
    n_draws = budget.count("effective-dimension draws", 20, 4, n_rows * seconds)
    if n_rows < len(rows):
        subject.notes.append("Fewer rows lower the effective dimension: read it as a lower bound.")
    with rows.without_labels().sample(n_rows, subject.seed).naming_rows() as inputs:
        result = diagnostics.effective_dimension(
            subject.model,
            inputs,
            n_data=n_data,
            n_theta_samples=n_draws,
            generator=subject.draws(),
            likelihood=subject.likelihood(),
            scope=subject.scope,
        )
    subject.plot_data["effective_dimension"] = {"eigenvalues": result.mean_normalized_spectrum}
    return subject.fields(result, "standard_error", "normalized_standard_error") | {
        "n_rows": n_rows
    }


def _tables(report: Record) -> list[Table]:
    section = report["effective_dimension"]
    row = [
        f"at {section['n_data']:,} rows",
        with_error(section["effective_dimension"], section["standard_error"]),
        f"of {section['n_params']:,} weights "
        f"({float(section['normalized_effective_dimension']):.0%})",
    ]
    return [Table("Effective dimension", f"{section['n_theta_samples']:,} random draws", [row])]


SECTION = Section(
    "effective_dimension",
    _measure,
    is_of_model=True,
    tables=_tables,
    picture=partial(spectrum_picture, "effective_dimension", "mean normalised eigenvalue"),
    figures={
        "effective_dimension": Figure(
            "effective dimension",
            "effective_dimension",
            "effective_dimension",
            "standard_error",
            "n_rows",
        )
    },
)
