"""Dead weights, unused inputs and unused wires. The circuit's table and picture show them."""

from collections.abc import Sequence
from typing import Any

from hqnn_forge._text import Record
from hqnn_forge.diagnostics.usage import usage_of
from hqnn_forge.report.parts import Figure, Finding, Section, as_note, finding, named
from hqnn_forge.report.subjects import CircuitSubject


def _measure(subject: CircuitSubject) -> dict[str, Any]:
    subject.plot_data["usage"] = subject.wiring.diagram(subject.dead)
    return usage_of(subject.wiring, subject.dead, subject.can_probe)


def _dead_weights(report: Record) -> Finding | None:
    usage = report["usage"]
    n_dead, n_weights, indices = usage["n_dead_weights"], usage["n_weights"], usage["dead_weights"]
    if not n_dead:
        return None
    names = [f"{name}{index or ''}" for name, entries in indices.items() for index in entries]
    problem = f"No output depends on {n_dead:,} of the {n_weights:,} weights: {named(names)}."
    if not usage.get("is_simulated", True):
        problem += " There may be more, which only a simulation would show."
    severity = "critical" if n_dead == n_weights else "warning"
    advice = (
        "remove their gates, or let them reach a measurement: read more wires, entangle after "
        "them, or turn about an axis that does not commute with the readout. Check also that "
        "each weight is used, and not only in a QNode called inside the circuit."
    )
    if usage["unread_wires"]:
        advice = (
            f"measure {_wires(usage['unread_wires'])} too, or add gates that lead from there to a "
            "measured wire: the weights there reach no output."
        )
    if usage["dead_only_in_outer_z"] and 3 * n_dead <= n_weights:
        severity = "note"
        problem += " Each is the last Z rotation on its wire, which the readout cannot see"
        problem += "." if usage["dead_only_in_final_z"] else ", or the first, which turns |0>."
        advice = "nothing; they do no harm. Leave them out when you count the model's weights."
    found = finding(severity, problem, advice, count=n_dead, of=n_weights, indices=indices)
    return _unless_guessed(found, usage)


def _unless_guessed(found: Finding, usage: Record) -> Finding:
    """A branch or an index may come to life at values that were not tried."""
    if usage["may_need_other_values"] and found["severity"] != "note":
        return as_note(found, "made-up inputs", "pass data")
    return found


def _wires(labels: Sequence[Any]) -> str:
    return f"{'wires' if len(labels) > 1 else 'wire'} {named(list(map(str, labels)))}"


def _unused_inputs(report: Record) -> Finding | None:
    usage = report["usage"]
    unused, width = usage["unused_inputs"], usage["n_inputs"]
    if not unused:
        return None
    names = named([f"inputs[{index}]" for index in unused])
    problem = f"No output depends on {len(unused):,} of the circuit's {width:,} inputs: {names}."
    severity = "critical" if len(unused) == width else "warning"
    advice = (
        "encode each input with a rotation that moves the state (RZ does nothing to |0>), on a "
        "wire that reaches a measurement; or drop it from the data."
    )
    found = finding(severity, problem, advice, indices=unused, of=width)
    if usage["n_inputs_guessed"] and unused[0] == width - len(unused) > 0:
        return as_note(
            found, f"a guessed width of {width:,}", "pass data, or n_features to as_layer"
        )
    return _unless_guessed(found, usage)


def _unused_wires(report: Record) -> Finding | None:
    idle, unread = report["usage"]["idle_wires"], report["usage"]["unread_wires"]
    if not idle and not unread:
        return None

    problems = [f"No gate acts on {_wires(idle)}."] if idle else []
    if unread:
        problems.append(f"No chain of gates leads from {_wires(unread)} to a measurement.")
    found = finding(
        "warning",
        " ".join(problems),
        "entangle such a wire with a measured one, or remove it: each doubles a simulation's cost.",
        wires=idle + unread,
        idle=idle,
        unread=unread,
    )
    return _unless_guessed(found, report["usage"])


def _unchecked(report: Record) -> list[str]:
    usage = report["usage"]
    if usage.get("is_simulated", True):
        return []
    return ["dead-weights", "unused-inputs"] if usage["n_inputs"] else ["dead-weights"]


SECTION = Section(
    "usage",
    _measure,
    rules={
        "unused-inputs": _unused_inputs,
        "dead-weights": _dead_weights,
        "unused-wires": _unused_wires,
    },
    unchecked=_unchecked,
    figures={
        "n_weights": Figure("weights", "usage", "n_weights", combine=sum),
        "n_dead_weights": Figure("dead weights", "usage", "n_dead_weights", combine=sum),
    },
)
