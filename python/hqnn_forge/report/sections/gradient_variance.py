"""Whether a circuit will train."""

import math
from functools import partial
from typing import Any

from hqnn_forge import diagnostics
from hqnn_forge._engine import Circuit
from hqnn_forge._text import Record, figure
from hqnn_forge.diagnostics.gradients import by_method, part_read_by
from hqnn_forge.diagnostics.live import FIRST_OUTPUT, SMALL_VARIANCE, typical_gradient
from hqnn_forge.report.parts import (
    Figure,
    Finding,
    Picture,
    Section,
    Table,
    as_note,
    finding,
    with_error,
)
from hqnn_forge.report.subjects import CircuitSubject

TINY_VARIANCE = 1e-5
MOST_DRAWS = 1600  # where the usual number gives no error


def _measure(subject: CircuitSubject) -> dict[str, Any]:
    subject.require_random_inputs()
    circuit, dead, budget = subject.circuit, subject.dead, subject.budget
    most_draws = min(MOST_DRAWS, int(budget.section_seconds / 10 / budget.gradient))

    def sample(n_draws: int = 0, **options: Any) -> Any:
        """By default, on as many draws as can be afforded."""
        part = part_read_by(options.get("cost_fn"))
        run = partial(subject.sample, partial(diagnostics.gradient_variance, **options))

        def simulate() -> Any:
            own = subject.budget_of(part)
            usual = own.count("gradient draws", 100, 16, own.gradient)
            return run(n_draws or usual, method="simulate")

        return by_method("auto", circuit, part, simulate, lambda: run(2, method="walk"))

    result = sample()
    subject.plot_data["gradient_variance"] = {"variances": result.per_parameter.flatten()}
    more = "total_variance_error", "mean_variance_error", "total_variance_bound", "method"
    return (
        subject.fields(result, *more)
        | typical_gradient(circuit, dead, result, sample, most_draws, subject.can_probe)
        | {
            "shots": circuit.qnode.shots.total_shots,
            "n_read_wires": min(map(partial(_n_read_wires, circuit), circuit.measurements)),
            "is_noisy": circuit.may_be_mixed,
        }
    )


def _n_read_wires(circuit: Circuit, measurement: Any) -> int:
    """On how many wires a measurement's most local part acts."""
    words = None if measurement.obs is None else measurement.obs.pauli_rep
    if words and any(words):
        return min(len(word) for word in words if word)
    return len(measurement.wires) or circuit.n_qubits


def _vanishing_gradients(report: Record) -> Finding | None:
    section = report["gradient_variance"]
    if not (section["n_live_weights"] and section["live_bound"] < SMALL_VARIANCE):
        return None
    variance, error = section["live_variance"], section["live_variance_error"]
    margin = f"more than three standard errors below {SMALL_VARIANCE:g}"
    if math.isnan(error):
        margin = f"and is below {SMALL_VARIANCE:g} in each of {section['n_live_draws']:,} draws"
    problem = (
        f"At random weights, a live weight's gradient has a variance of "
        f"{with_error(variance, error, digits=2)}, {margin}."
    )
    if section.get("is_live_a_bound"):
        problem = (
            f"At random weights, a live weight's gradient has a variance below "
            f"{figure(section['live_bound'], 2)}, as hardly any of {section['n_live_draws']:,} "
            "Pauli walks scored."
        )
    elif variance:
        problem += (
            f" Resolving a typical one takes about {figure(section['shots_to_resolve'])} shots."
        )
    severity = "critical" if section["live_bound"] < TINY_VARIANCE else "warning"
    advice = _cure_for_plateau(section)
    if "own_variance" not in section:
        problem += " The model's own weights could not be tried."
    elif section["own_variance"] >= SMALL_VARIANCE:
        severity = "note"
        where = (
            "weights as small as the model's own"
            if section.get("is_own_walked")
            else "the model's own weights"
        )
        problem += f" At {where} it is {figure(section['own_variance'], 2)}."
        advice = "nothing, as long as you keep these initial weights, which avoid the plateau."
    found = finding(
        severity,
        problem,
        advice,
        variance=variance,
        standard_error=error,
        threshold=SMALL_VARIANCE,
        n_live_weights=section["n_live_weights"],
        shots_to_resolve=section["shots_to_resolve"],
    )
    return _unless_guessed(found, section)


def _cure_for_plateau(section: Record) -> str:
    if section["n_read_wires"] > 3:
        return (
            f"observables on one or two wires. Each of these reads {section['n_read_wires']} or "
            "more, which flattens even a shallow circuit."
        )
    if section["is_noisy"]:
        return "fewer layers, or less noise: each noisy gate damps every gradient."
    return (
        "if you train with shots, fewer layers or fewer qubits; gradient_variance_sweep shows the "
        "decay with both. With exact gradients, Adam may train it all the same, and fewer layers "
        "can cost accuracy: compare the depths with study.ablate."
    )


def _unless_guessed(found: Finding, section: Record) -> Finding:
    if section.get("variance_at_other_ranges", 0) < SMALL_VARIANCE:
        return found
    return as_note(found, "inputs within ±π, and does not hold at other ranges", "pass data")


def _too_few_shots(report: Record) -> Finding | None:
    section = report["gradient_variance"]
    if not (section["shots"] and section["n_live_weights"]):
        return None
    shots, needed = section["shots"], section["shots_to_resolve"]
    steepest = max(section["live_bound"], section.get("own_variance", 0))
    if not shots * steepest < 2 * section.get("shot_variance", 1):
        return None
    found = finding(
        "warning",
        f"The layer takes {shots:,} shots, but resolving a typical gradient takes about "
        f"{figure(needed)}{' or more' if section.get('is_live_a_bound') else ''}.",
        "more shots, or larger batches, over which the shot noise averages out.",
        shots=shots,
        shots_to_resolve=needed,
    )
    return _unless_guessed(found, section)


def _tables(report: Record) -> list[Table]:
    section = report["gradient_variance"]
    total = with_error(section["total_variance"], section["total_variance_error"])
    is_walked = section.get("method") == "walk"
    if is_walked and math.isnan(float(section["total_variance_error"])):
        total = f"below {figure(section['total_variance_bound'], 2)}"
    rows = [["total", total, ""]]
    if section.get("is_live_a_bound"):
        rows.append(["per live weight", f"below {figure(section['live_bound'], 2)}", "a 95% bound"])
    elif section["n_live_weights"]:
        # In a Haar-random state, a Pauli rotation's derivative of a Pauli word has this variance.
        size = 2 ** section["n_qubits"]
        plateau = figure(size**2 / (2 * (size + 1) * (size**2 - 1)), 2)
        variance, error = section["live_variance"], section["live_variance_error"]
        shots = figure(section["shots_to_resolve"])
        if variance and not math.isnan(float(error)):
            shots += f" ± {math.ceil(section['shots_to_resolve'] * error / variance):,}"
        cost = "" if section["live_cost"] == FIRST_OUTPUT else ", outputs mixed"
        rows += [
            [
                "per live weight",
                with_error(variance, error),
                f"Haar {plateau}, for a Pauli readout",
            ],
            ["shots to resolve", shots, f"a typical gradient{cost}"],
        ]
    unit = "Pauli walks" if is_walked else "random draws"
    return [Table("Gradient variance", f"first output, {section['n_samples']:,} {unit}", rows)]


def _picture(report: Record) -> Picture:
    from hqnn_forge.plots.measures import plot_variances

    variances = report["plot_data"]["gradient_variance"]["variances"]
    are_walked = report["gradient_variance"].get("method") == "walk"
    return Picture(
        partial(plot_variances, variances, are_walked=are_walked),
        "Gradient variance of each weight",
    )


SECTION = Section(
    "gradient_variance",
    _measure,
    rules={"vanishing-gradients": _vanishing_gradients, "too-few-shots": _too_few_shots},
    tables=_tables,
    picture=_picture,
    figures={
        "gradient_variance": Figure(
            "variance per live weight", "gradient_variance", "live_variance", "live_variance_error"
        )
    },
)
