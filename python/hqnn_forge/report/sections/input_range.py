"""Whether the data turns a circuit's encoding angles by a useful amount."""

import math
from typing import Any

from hqnn_forge._engine import NotApplicableError
from hqnn_forge._text import Record, figure
from hqnn_forge.diagnostics.encoding_range import angle_sweeps
from hqnn_forge.report.parts import Finding, Section, Table, finding, named
from hqnn_forge.report.subjects import CircuitSubject

WRAPPING = 4 * math.pi
BARELY = 0.15
BARELY_IF_TRAINED = 0.01  # training soon widens a small range, but not one this small


def _measure(subject: CircuitSubject) -> dict[str, Any]:
    circuit = subject.circuit
    if not circuit.n_features:
        return {"inputs": []}
    if not circuit.has_data:
        raise NotApplicableError("no data was given")
    sweeps = angle_sweeps(circuit)
    if not circuit.example.loads_state:
        for index in subject.stuck_inputs():
            sweeps["inputs"].append(index)
            sweeps["widest"].append(0.0)
            sweeps["narrowest"].append(0.0)
    return sweeps | {"is_trained": sweeps["is_trained"] or subject.has_trained_inputs()}


def _input_range(report: Record) -> Finding | None:
    section = report["input_range"]
    if not (inputs := section["inputs"]):
        return None
    least = BARELY_IF_TRAINED if section["is_trained"] else BARELY
    wrapped = {i: s for i, s in zip(inputs, section["narrowest"], strict=True) if s > WRAPPING}
    still = {i: s for i, s in zip(inputs, section["widest"], strict=True) if s < least}
    tiny = {i: s for i, s in still.items() if s < BARELY_IF_TRAINED and not section["is_trained"]}
    if wrapped:
        found, turns = wrapped, figure(round(max(wrapped.values()) / (2 * math.pi)))
        problem = f"wrap around, by up to {turns} turns, so rows that are far apart look alike"
    elif 2 * len(still) > len(inputs):
        found, radians = still, figure(max(still.values()), 2)
        problem = f"move by at most {radians} radians, so all rows give nearly the same state"
    elif tiny:
        found, radians = tiny, figure(max(tiny.values()), 2)
        problem = f"move by at most {radians} radians, so the circuit hardly sees them"
    else:
        return None
    return finding(
        "warning",
        f"On the data, the angles of {named([f'inputs[{index}]' for index in found])} {problem}.",
        "scale each feature so that its angle has a standard deviation of about 0.5 to 1, for "
        "example with scikit-learn's StandardScaler, fitted on the training rows."
        + (" Keep the angles only if the target repeats with every turn." if wrapped else ""),
        indices=list(found),
        radians=list(found.values()),
        wraps=bool(wrapped),
    )


def _tables(report: Record) -> list[Table]:
    section = report["input_range"]
    if not section["inputs"]:
        return []
    span = f"{figure(min(section['widest']), 2)} to {figure(max(section['widest']), 2)}"
    row = ["radians for an input", span, "a full turn is 6.3"]
    return [Table("Encoding angles", "the middle 90% of the data", [row])]


SECTION = Section(
    "input_range", _measure, rules={"input-range": _input_range}, tables=_tables, is_required=False
)
