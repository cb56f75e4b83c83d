"""What is wrong with a model, judged from the figures of its report alone."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from hqnn_forge._text import Record, figure, printable

SEVERITIES = ("critical", "warning", "note")
SMALL_VARIANCE = 1e-3  # a typical gradient then takes 2,000 shots to resolve
TINY_VARIANCE = 1e-5
NO_ENTANGLEMENT = 1e-10
N_REDRAWS = 4
MAX_NAMED = 8
FIRST_OUTPUT = "the first output"

Finding = dict[str, Any]


def findings(report: Record) -> list[Finding]:
    """The findings, gravest first."""
    found = [
        {"code": code, **finding}
        for code, (section, rule) in _RULES.items()
        if section in report and (finding := rule(report))
    ]
    return sorted(found, key=lambda finding: SEVERITIES.index(finding["severity"]))


def unchecked(report: Record) -> str:
    """A sentence on what could not be looked for, so that silence is not taken for health."""
    codes = [code for code, (section, _) in _RULES.items() if section not in report]
    return f"Not checked, as a section was skipped: {', '.join(codes)}." if codes else ""


def _finding(severity: str, problem: str, advice: str, **evidence: Any) -> Finding:
    message = f"{problem}\nTry: {advice}"
    return {"severity": severity, "message": message, "evidence": evidence}


def _named(names: Sequence[str]) -> str:
    more = f" and {len(names) - MAX_NAMED:,} more" * (len(names) > MAX_NAMED)
    return printable(", ".join(names[:MAX_NAMED])) + more


def _dead_weights(report: Record) -> Finding | None:
    usage = report["usage"]
    n_dead, n_weights, indices = usage["n_dead_weights"], usage["n_weights"], usage["dead_weights"]
    if not n_dead:
        return None
    names = [f"{name}{index or ''}" for name, entries in indices.items() for index in entries]
    problem = f"No output depends on {n_dead:,} of the {n_weights:,} weights: {_named(names)}."
    severity = "critical" if n_dead == n_weights else "warning"
    advice = (
        "remove their gates, or let them reach a measurement: read more wires, entangle after "
        "them, or turn about an axis that does not commute with the readout. Check also that "
        "each weight is used, and not only in a QNode called inside the circuit."
    )
    if usage["dead_only_in_final_z"] and 3 * n_dead <= n_weights:
        severity = "note"
        problem += " Each is the last Z rotation on its wire, which the readout cannot see."
        advice = "nothing; they do no harm. Leave them out when you count the model's weights."
    return _finding(severity, problem, advice, count=n_dead, of=n_weights, indices=indices)


def _unused_inputs(report: Record) -> Finding | None:
    usage = report["usage"]
    unused, width = usage["unused_inputs"], usage["n_inputs"]
    if not unused:
        return None
    names = _named([f"inputs[{index}]" for index in unused])
    problem = f"No output depends on {len(unused):,} of the circuit's {width:,} inputs: {names}."
    severity = "critical" if len(unused) == width else "warning"
    advice = (
        "encode each input with a rotation that moves the state (RZ does nothing to |0>), on a "
        "wire that reaches a measurement; or drop it from the data."
    )
    if usage["n_inputs_guessed"] and unused[0] == width - len(unused) > 0:
        severity = "note"
        problem += f" The width of {width:,} is a guess."
        advice = f"pass data, or n_features to as_layer. If the width is right, {advice}"
    return _finding(severity, problem, advice, indices=unused, of=width)


def _unused_wires(report: Record) -> Finding | None:
    idle, unread = report["usage"]["idle_wires"], report["usage"]["unread_wires"]
    if not idle and not unread:
        return None

    def wires(labels: Sequence[Any]) -> str:
        return f"wire{'s' * (len(labels) > 1)} {_named(list(map(str, labels)))}"

    problems = [f"No gate acts on {wires(idle)}."] * bool(idle)
    problems += [f"No chain of gates leads from {wires(unread)} to a measurement."] * bool(unread)
    return _finding(
        "warning",
        " ".join(problems),
        "entangle such a wire with a measured one, or remove it: each doubles a simulation's cost.",
        wires=idle + unread,
        idle=idle,
        unread=unread,
    )


def _no_entanglement(report: Record) -> Finding | None:
    circuit, measured = report["circuit"], report.get("entangling_capability")
    evidence = {"n_two_qubit_gates": circuit["n_two_qubit_gates"]}
    if circuit["n_qubits"] < 2 or (
        measured and measured["entangling_capability"] > NO_ENTANGLEMENT
    ):
        return None
    if not circuit["n_two_qubit_gates"]:
        problem = "No gate acts on two wires, so every state is a product state."
    elif measured:
        problem = (
            f"All {measured['n_samples']:,} sampled states are product states: the two-qubit "
            "gates cancel, or act where they change nothing."
        )
    else:
        return None
    if measured:
        evidence["entangling_capability"] = measured["entangling_capability"]
    return _finding(
        "warning",
        f"{problem} A classical computer runs such a circuit at any width.",
        "put CNOT or CZ gates between the rotations, after the wires are in superposition.",
        **evidence,
    )


def _redundant_weights(report: Record) -> Finding | None:
    section = report["quantum_fisher"]
    n_live, rank = section["n_params"], section["rank"]
    if n_live - rank < 2 and 10 * (n_live - rank) <= n_live:  # one among many is not worth a word
        return None
    return _finding(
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


def _vanishing_gradients(report: Record) -> Finding | None:
    section = report["gradient_variance"]
    if not section["n_live_weights"]:
        return None
    variance, error = section["live_variance"], section["live_variance_error"]
    if not (at_most := variance + 3 * error) < SMALL_VARIANCE:
        return None
    shots = section["shots_to_resolve"]
    return _finding(
        "critical" if at_most < TINY_VARIANCE else "warning",
        f"At random weights, a live weight's gradient has a variance of {figure(variance, 2)} ± "
        f"{figure(error, 2)}, more than three standard errors below {SMALL_VARIANCE:g}."
        + f" Resolving a typical one takes about {figure(shots)} shots."
        * (variance > 0),
        "fewer layers or qubits, observables on one or two wires, less noise, or small initial "
        "weights (hqnn_forge.initializers). gradient_variance_sweep shows the decay with width.",
        variance=variance,
        standard_error=error,
        threshold=SMALL_VARIANCE,
        n_live_weights=section["n_live_weights"],
        shots_to_resolve=shots,
    )


def _too_few_shots(report: Record) -> Finding | None:
    section = report["gradient_variance"]
    if not (section["shots"] and section["n_live_weights"]):
        return None
    shots, needed = section["shots"], section["shots_to_resolve"]
    if not shots * (section["live_variance"] + 3 * section["live_variance_error"]) < 2:
        return None
    return _finding(
        "warning",
        f"The layer takes {shots:,} shots, but resolving a typical gradient takes about "
        f"{figure(needed)}.",
        "more shots, or larger batches, over which the shot noise averages out.",
        shots=shots,
        shots_to_resolve=needed,
    )


def is_lost(readout: Record, stage: str) -> bool:
    """Whether a stage keeps less than half of the inputs' real lead over chance, beyond error."""
    lead, lead_error = readout["inputs"] - readout["chance"], readout["inputs_error"]
    shortfall = lead / 2 - (readout[stage] - readout["chance"])
    error = math.hypot(readout[f"{stage}_error"], lead_error / 2)
    return bool(lead > 3 * lead_error and shortfall > 2 * error)


def _separation_lost(report: Record) -> Finding | None:
    readout = report["separation"].get("linear_readout")
    if not readout or not all(is_lost(readout, s) for s in ("features", "redrawn") if s in readout):
        return None

    def score(stage: str) -> str:
        return f"{readout[stage]:.0%} ± {readout[f'{stage}_error']:.0%}"

    problem = (
        f"At the current weights, a linear readout is right on {score('inputs')} of held-out "
        f"inputs, but on {score('features')} of the circuit's outputs; chance is "
        f"{readout['chance']:.0%}."
    )
    if "redrawn" in readout:
        problem += f" The best of {N_REDRAWS} random draws of the weights gets {score('redrawn')}."
    advice = (
        "scale the inputs to within about ±π/2 so that angles do not wrap, measure more wires, "
        "and check that the telling inputs are used."
    )
    # Most untrained encoders lose separation, and training wins it back.
    severity = "note" if "encoded" in readout else "warning"
    if "encoded" in readout:
        problem += f" Just before the circuit it is {score('encoded')}."
        remedy = "widen the layers before the circuit." if is_lost(readout, "encoded") else advice
        advice = f"train the model, if you have not. If the loss stays, {remedy}"
    return _finding(severity, problem, advice, **readout)


_RULES: dict[str, tuple[str, Callable[[Record], Finding | None]]] = {  # with the section it needs
    "unused-inputs": ("usage", _unused_inputs),
    "dead-weights": ("usage", _dead_weights),
    "unused-wires": ("usage", _unused_wires),
    "no-entanglement": ("circuit", _no_entanglement),
    "redundant-weights": ("quantum_fisher", _redundant_weights),
    "vanishing-gradients": ("gradient_variance", _vanishing_gradients),
    "too-few-shots": ("gradient_variance", _too_few_shots),
    "separation-lost": ("separation", _separation_lost),
}
