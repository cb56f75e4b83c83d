"""What is wrong with a model, judged from the figures of its report alone."""

from hqnn_forge._text import Record, printable

from .parts import Finding, circuit_reports
from .sections import SECTIONS, circuits

SEVERITIES = ("critical", "warning", "note")
CODES = (  # within a severity, causes come before what may follow from them
    "untrained-weights",
    "no-gradient",
    "unused-inputs",
    "dead-weights",
    "unused-wires",
    "no-entanglement",
    "redundant-weights",
    "vanishing-gradients",
    "too-few-shots",
    "separation-lost",
)


def findings(report: Record) -> list[Finding]:
    """The findings, gravest first. Of several circuits, each finding names its own."""
    found, several = _of_sections(report), circuit_reports(report)
    for record in report.get("circuits", []):
        own = [{"code": c, **f} for c, rule in circuits.RULES.items() if (f := rule(record))]
        if not several:
            found += own
            continue
        for finding in own + _of_sections(record):
            message = f"In {printable(record['name'])}: {finding['message']}"
            found.append(finding | {"message": message, "circuit": record["name"]})
    return sorted(found, key=lambda f: (SEVERITIES.index(f["severity"]), CODES.index(f["code"])))


def _of_sections(report: Record) -> list[Finding]:
    return [
        {"code": code, **finding}
        for section in SECTIONS
        if section.name in report
        for code, rule in section.rules.items()
        if (finding := rule(report))
    ]


def unchecked(report: Record) -> str:
    """A sentence on what could not be looked for, so that silence is not taken for health."""
    skipped = {name for own in (report, *circuit_reports(report)) for name in own["skipped"]}
    missed = {code for section in SECTIONS if section.name in skipped for code in section.rules}
    if any(record["gets_gradient"] is None for record in report.get("circuits", [])):
        missed.add("no-gradient")
    codes = ", ".join(sorted(missed, key=CODES.index))
    return f"Not checked, as a section was skipped: {codes}." if codes else ""
