"""What is wrong with a model, judged from the figures of its report alone."""

from typing import NamedTuple

from hqnn_forge._text import Record, printable

from .parts import Finding, as_note, circuit_reports, parts_of
from .sections import SECTIONS, circuits

SEVERITIES = ("critical", "warning", "note")
CODES = (  # within a severity, causes come before what may follow from them
    "untrained-weights",
    "no-gradient",
    "rows-mixed",
    "weights-not-moving",
    "input-range",
    "blind-symmetry",
    "unused-inputs",
    "dead-weights",
    "unused-wires",
    "no-entanglement",
    "redundant-weights",
    "vanishing-gradients",
    "too-few-shots",
    "separation-lost",
)
_LOSE_SEPARATION = ("input-range", "blind-symmetry", "unused-inputs")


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
    found = [_with_cause(finding, found) for finding in found]
    return sorted(found, key=lambda f: (SEVERITIES.index(f["severity"]), CODES.index(f["code"])))


def _of_sections(report: Record) -> list[Finding]:
    found = [
        {"code": code, **finding}
        for section in SECTIONS
        if section.name in report
        for code, rule in section.rules.items()
        if (finding := rule(report))
    ]
    usage = report.get("usage", {})
    if not usage.get("may_be_wider"):
        return found
    guess = f"a guessed width of {usage['n_inputs']:,}"
    return [as_note(finding, guess, "pass data, or n_features to as_layer") for finding in found]


def _with_cause(finding: Finding, every: list[Finding]) -> Finding:
    """Lost separation is a symptom. Where its cause was found too, that has the cure."""
    causes = [code for code in _LOSE_SEPARATION if any(f["code"] == code for f in every)]
    if finding["code"] != "separation-lost" or not causes:
        return finding
    advice = f"Try: the cure for {' and '.join(causes)}, which may be the cause."
    return finding | {"message": f"{parts_of(finding)[0]}\n{advice}"}


def unchecked(report: Record) -> str:
    """A sentence on what could not be looked for, so that silence is not taken for health."""
    missed = {code for record in report.get("circuits", []) for code in circuits.unchecked(record)}
    has_circuits = report.get("circuits") != []
    for own in (report, *circuit_reports(report)):
        for section in SECTIONS:
            if section.name in own:
                missed.update(section.unchecked(own))
            elif section.name in own["skipped"] and (section.is_of_model or has_circuits):
                missed.update(section.rules)
    missed -= {finding["code"] for finding in report["findings"] if "circuit" not in finding}
    return f"Not checked: {', '.join(sorted(missed, key=CODES.index))}." if missed else ""


class Group(NamedTuple):
    """Findings to show under the names of some models."""

    names: list[str]
    findings: list[Finding]
    unchecked: str


def groups(models: Record, letters: Record) -> list[Group]:
    """What all models with circuits share, once, and then whatever else each model has."""
    peers = [name for name, report in models.items() if report.get("circuits") != []]

    def kind(finding: Finding) -> tuple[str, str]:
        return finding["code"], finding["severity"]

    def of_kind(name: str, wanted: tuple[str, str]) -> list[Finding]:
        return [finding for finding in models[name]["findings"] if kind(finding) == wanted]

    kinds = dict.fromkeys(map(kind, models[peers[0]]["findings"])) if len(peers) > 1 else {}
    shared = [own for own in kinds if all(of_kind(name, own) for name in peers)]
    gaps = {name: unchecked(report) for name, report in models.items()}
    shared_gaps = gaps[peers[0]] if len(peers) > 1 and len({gaps[n] for n in peers}) == 1 else ""
    merged = [_merged({letters[name]: of_kind(name, own) for name in peers}) for own in shared]
    found = [Group(peers, merged, shared_gaps)] if shared or shared_gaps else []
    for name, report in models.items():
        is_peer = name in peers and bool(shared or shared_gaps)
        own = [f for f in report["findings"] if not (is_peer and kind(f) in shared)]
        gap = "" if is_peer and shared_gaps else gaps[name]
        if own or gap or not is_peer:
            found.append(Group([name], own, gap))
    return found


def _merged(by_model: dict[str, list[Finding]]) -> Finding:
    """One finding with each different line once, under the letters of the models that have it."""
    lines = []
    for part in (0, 1):
        holders: dict[str, dict[str, None]] = {}
        for letter, own in by_model.items():
            for finding in own:
                holders.setdefault(parts_of(finding)[part], {})[letter] = None
        for line, held in holders.items():
            lines.append(line if len(held) == len(by_model) else f"{', '.join(held)}: {line}")
    evidence = {letter: [f["evidence"] for f in own] for letter, own in by_model.items()}
    return next(iter(by_model.values()))[0] | {"message": "\n".join(lines), "evidence": evidence}
