"""Whether a circuit will train."""

import math
from functools import partial
from typing import Any

from hqnn_forge import diagnostics
from hqnn_forge._text import Record, figure
from hqnn_forge.diagnostics.live import FIRST_OUTPUT, SMALL_VARIANCE, typical_gradient
from hqnn_forge.report.parts import (
    Figure,
    Finding,
    Picture,
    Section,
    Table,
    finding,
    with_error,
)
from hqnn_forge.report.subjects import CircuitSubject

TINY_VARIANCE = 1e-5


def _measure(subject: CircuitSubject) -> dict[str, Any]:
    subject.require_random_inputs()
    circuit, dead, budget = subject.circuit, subject.dead, subject.budget
    n_draws = budget.count("gradient draws", 100, 16, budget.gradient)
    sample = partial(subject.sample, diagnostics.gradient_variance, n_draws)
    result = sample()
    subject.plot_data["gradient_variance"] = {"variances": result.per_parameter.flatten()}
    return (
        subject.fields(result, "total_variance_error", "mean_variance_error")
        | typical_gradient(circuit, dead, result, sample)
        | {"shots": circuit.qnode.shots.total_shots}
    )


def _vanishing_gradients(report: Record) -> Finding | None:
    section = report["gradient_variance"]
    if not section["n_live_weights"]:
        return None
    variance, error = section["live_variance"], section["live_variance_error"]
    if not (at_most := variance + 3 * error) < SMALL_VARIANCE:
        return None
    shots = section["shots_to_resolve"]
    return finding(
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
    return finding(
        "warning",
        f"The layer takes {shots:,} shots, but resolving a typical gradient takes about "
        f"{figure(needed)}.",
        "more shots, or larger batches, over which the shot noise averages out.",
        shots=shots,
        shots_to_resolve=needed,
    )


def _tables(report: Record) -> list[Table]:
    section = report["gradient_variance"]
    total = with_error(section["total_variance"], section["total_variance_error"])
    rows = [["total", total, ""]]
    if section["n_live_weights"]:
        # In a Haar-random state, a Pauli rotation's derivative of a Pauli word has this variance.
        size = 2 ** section["n_qubits"]
        plateau = figure(size**2 / (2 * (size + 1) * (size**2 - 1)), 2)
        variance, error = section["live_variance"], section["live_variance_error"]
        shots = figure(section["shots_to_resolve"])
        if variance:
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
    return [
        Table("Gradient variance", f"first output, {section['n_samples']:,} random draws", rows)
    ]


def _picture(report: Record) -> Picture:
    from hqnn_forge.plots.measures import plot_variances

    variances = report["plot_data"]["gradient_variance"]["variances"]
    return Picture(partial(plot_variances, variances), "Gradient variance of each weight")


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
