"""The Fisher information of the whole model, at its current weights."""

from functools import partial
from typing import Any

from hqnn_forge._records import scalar_fields
from hqnn_forge._text import Record, figure
from hqnn_forge.diagnostics.fisher import fisher_information_matrix, pooled_spectrum
from hqnn_forge.diagnostics.separation.readout import N_FOLDS, error_of_mean
from hqnn_forge.report.parts import Section, Table, spectrum_picture, with_error
from hqnn_forge.report.subjects import ModelSubject


def _measure(subject: ModelSubject) -> dict[str, Any]:
    rows, likelihood = subject.fisher_rows, subject.likelihood()
    n_parts = N_FOLDS if len(rows) < len(subject.data) else 1  # a sample's parts give its error
    parts = []
    for number in range(n_parts):
        with rows.take(slice(number, None, n_parts)).naming_rows() as inputs:
            parts.append(
                fisher_information_matrix(
                    subject.model, inputs, likelihood=likelihood, scope=subject.scope
                )
            )
    spectrum = pooled_spectrum(parts)
    subject.plot_data["fisher_information"] = {"eigenvalues": spectrum.eigenvalues}
    section = scalar_fields(spectrum) | {"trace": spectrum.trace, "rank": spectrum.rank}
    if n_parts > 1:
        section["trace_error"] = error_of_mean([part.trace for part in parts])
    return section


def _tables(report: Record) -> list[Table]:
    section = report["fisher_information"]
    detail = f"current weights, {section['n_data']:,} rows, {section['likelihood'].capitalize()}"
    limit = "; the rows limit it" * (section["n_data"] == section["rank"] < section["n_params"])
    rows = [
        ["rank", figure(section["rank"]), f"of {section['n_params']:,} weights{limit}"],
        ["trace", with_error(section["trace"], section.get("trace_error")), ""],
    ]
    return [Table("Fisher information", detail, rows)]


SECTION = Section(
    "fisher_information",
    _measure,
    is_of_model=True,
    tables=_tables,
    picture=partial(spectrum_picture, "fisher_information", "eigenvalue"),
)
