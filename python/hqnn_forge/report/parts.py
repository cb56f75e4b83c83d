"""What a section of a report is made of."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from hqnn_forge._text import Record, figure, printable

MAX_NAMED = 8

Finding = dict[str, Any]


class Picture(NamedTuple):
    draw: Callable[[Any], object]
    about: str
    size: tuple[float, float] = (4.6, 2.3)


class Table(NamedTuple):
    """Without a header, a row is a name, its figure, and the figure's reference.

    Its `picture` takes the place of its section's.
    """

    title: str
    detail: str
    rows: list[list[str]]
    alignments: str = "<><"
    has_header: bool = False
    picture: Callable[[Record], Picture | None] | None = None


class Figure(NamedTuple):
    """What a comparison shows, by the keys that lead to it. Only those with an error are ranked."""

    label: str
    section: str
    key: str
    error_key: str | None = None
    sample_key: str | None = None  # a sample size that biases the figure
    combine: Callable[[list[Any]], Any] | None = None  # the figures of several circuits into one

    def record(self, report: Record) -> Record:
        for key in filter(None, self.section.split(".")):
            report = report.get(key, {})
        return report

    def value(self, report: Record) -> Any:
        values = [self.record(own).get(self.key) for own in circuit_reports(report)]
        if values and self.combine and None not in values:
            return self.combine(values)
        return self.record(report).get(self.key)

    def error(self, report: Record) -> Any:
        return self.record(report).get(self.error_key or "")


@dataclass(frozen=True)
class Section:
    """`measure` and `is_wanted` take a subject. All else reads a report, perhaps from a file.

    Attributes
    ----------
    unchecked
        The codes that a section which did run could still not look for.
    is_required
        Whether every stored report has the section, or a reason for skipping it.
    """

    name: str
    measure: Callable[[Any], dict[str, Any]]
    is_of_model: bool = False
    rules: Mapping[str, Callable[[Record], Finding | None]] = field(default_factory=dict)
    unchecked: Callable[[Record], list[str]] = lambda report: []
    is_wanted: Callable[[Any], bool] = lambda subject: True
    is_required: bool = True
    tables: Callable[[Record], list[Table]] = lambda report: []
    picture: Callable[[Record], Picture | None] = lambda report: None
    is_wide: bool = False
    figures: Mapping[str, Figure] = field(default_factory=dict)


def circuit_reports(report: Record) -> list[Record]:
    """The records that hold their own sections, as they do if there are several."""
    records = list(report.get("circuits", []))
    return records if len(records) > 1 else []


def finding(severity: str, problem: str, advice: str, **evidence: Any) -> Finding:
    message = f"{problem}\nTry: {advice}"
    return {"severity": severity, "message": message, "evidence": evidence}


def parts_of(finding: Finding) -> tuple[str, str]:
    """The line that states the problem, and the line of advice."""
    problem, _, advice = finding["message"].rpartition("\n")
    return problem, advice


def as_note(finding: Finding, guess: str, remedy: str) -> Finding:
    """For a finding that rests on a guess, and so may be false."""
    if finding["evidence"].get("rests_on_a_guess"):
        return finding
    problem, advice = parts_of(finding)
    message = (
        f"{problem} This rests on {guess}.\n"
        f"Try: {remedy}. If it stays, {advice.removeprefix('Try: ')}"
    )
    evidence = finding["evidence"] | {"rests_on_a_guess": True}
    return finding | {"severity": "note", "message": message, "evidence": evidence}


def named(names: Sequence[str]) -> str:
    more = f" and {len(names) - MAX_NAMED:,} more" if len(names) > MAX_NAMED else ""
    return printable(", ".join(names[:MAX_NAMED])) + more


def with_error(value: float | str, error: float | str | None, digits: int = 4) -> str:
    if error is None or math.isnan(float(error)):
        return figure(value, digits)
    return f"{figure(value, digits)} ± {figure(error, 2)}"


def spectrum_picture(name: str, label: str, report: Record) -> Picture:
    from hqnn_forge.plots.measures import plot_spectrum

    eigenvalues = report["plot_data"][name]["eigenvalues"]
    return Picture(partial(plot_spectrum, eigenvalues, label), "The spectrum")
