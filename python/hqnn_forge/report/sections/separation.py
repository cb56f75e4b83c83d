"""How well the classes lie apart before a model's circuits, and in their outputs."""

import math
from functools import partial
from typing import Any

import numpy as np
import torch

from hqnn_forge import diagnostics
from hqnn_forge._engine import NotApplicableError, check_finite_rows
from hqnn_forge._histograms import distance_histograms
from hqnn_forge._separation_tables import separation_table, separation_table_by_class
from hqnn_forge._text import Record
from hqnn_forge.diagnostics.fisher import draw_quantum_parameters
from hqnn_forge.diagnostics.separation.readout import (
    MAX_READOUT_ROWS,
    N_FOLDS,
    linear_readout,
    separation_records,
)
from hqnn_forge.report.data import Data
from hqnn_forge.report.parts import (
    Figure,
    Finding,
    Picture,
    Section,
    Table,
    finding,
)
from hqnn_forge.report.subjects import ModelSubject

MAX_ROWS = 5000
PLOTTED_ROWS = 300
N_REDRAWS = 4


def _measure(subject: ModelSubject) -> dict[str, Any]:
    every, model, budget = subject.data, subject.model, subject.budget
    subject.require_targets()
    if every.labels is None:
        raise NotApplicableError("y holds real targets, not classes")
    if len(every) < 3:
        raise NotApplicableError(f"it needs at least 3 rows, got {len(every)}")
    usual, least = min(len(every), MAX_ROWS), max(40, 2 * len(every.classes))
    width = sum(circuit.n_outputs * (circuit.calls_per_row or 1) for circuit in model.circuits)
    n_rows = budget.count("separation rows", usual, least, budget.run, 2**26 // max(width, 1))
    data = subject.rows(n_rows, "Separation is")
    assert data.labels is not None
    stages = _stages(subject, data)
    section: dict[str, Any] = {
        stage: separation_records(values, data.labels, data.classes, sampled=n_rows < len(every))
        for stage, values in stages.items()
    }
    if len(data.classes) == 2:
        rows = diagnostics.stratified_subsample_indices(data.labels, PLOTTED_ROWS)
        distances = diagnostics.pairwise_distances(stages["features"][rows], data.labels[rows])
        subject.plot_data["separation"] = distance_histograms(distances.within, distances.between)
    section["class_sizes"] = data.class_sizes()
    if n_rows < len(every):  # in proportion, a rare class may have too few rows for the readout
        data = every.balanced_sample(min(n_rows, MAX_READOUT_ROWS), subject.seed, N_FOLDS)
        stages = _stages(subject, data)
    assert data.labels is not None
    if readout := linear_readout(stages, data.labels):
        is_lost = bool(model.circuits) and _is_lost(readout, "features")
        is_fed = model.circuits and not model.is_circuit_alone
        if is_fed and (is_lost or model.survey.n_calls == 1):
            readout |= _encoded_readout(subject, data, stages["inputs"])
        if is_lost and N_REDRAWS * len(data) * budget.run < budget.section_seconds:
            readout |= _best_redrawn(subject, data)
        section["linear_readout"] = readout
        subject.notes.append(
            "Only the readout is cross-validated. If the model was trained on these rows, the "
            "readout accuracy after it is too high; pass held-out rows."
        )
    return section


def _stages(subject: ModelSubject, data: Data) -> dict[str, Any]:
    with data.naming_rows() as inputs:
        features = subject.model.features(inputs)
        check_finite_rows(features)
    return {"inputs": inputs.reshape(len(data), -1).astype(float), "features": features.numpy()}


def _encoded_readout(subject: ModelSubject, data: Data, given: Any) -> dict[str, Any]:
    """The readout just before the circuits, unless they get the data as it is."""
    assert data.labels is not None
    calls = subject.model.inputs_reaching(data.inputs)
    encoded = torch.cat([inputs.flatten(1) for _, inputs in calls], dim=1).numpy()
    if not encoded.size or (encoded.shape == given.shape and np.allclose(encoded, given)):
        return {}
    return linear_readout({"encoded": encoded}, data.labels) or {}


def _best_redrawn(subject: ModelSubject, data: Data) -> dict[str, Any]:
    """The best readout at other weights, which tells unlucky weights from a faulty circuit."""
    assert data.labels is not None
    model, readouts = subject.model, []
    among = set(model.quantum_parameters().values())
    draws = draw_quantum_parameters(model, "uniform", N_REDRAWS, subject.draws(), among)
    for number in range(N_REDRAWS if draws else 0):
        features = model.features(data.inputs, {p: values[number] for p, values in draws.items()})
        readouts.append(linear_readout({"redrawn": features.numpy()}, data.labels) or {})
    return max(readouts, key=lambda readout: readout["redrawn"], default={})


def _is_lost(readout: Record, stage: str) -> bool:
    """Whether a stage keeps less than half of the inputs' real lead over chance, beyond error."""
    lead, lead_error = readout["inputs"] - readout["chance"], readout["inputs_error"]
    shortfall = lead / 2 - (readout[stage] - readout["chance"])
    error = math.hypot(readout[f"{stage}_error"], lead_error / 2)
    return bool(lead > 3 * lead_error and shortfall > 2 * error)


def _separation_lost(report: Record) -> Finding | None:
    readout = report["separation"].get("linear_readout")
    if (
        not readout
        or report.get("circuits") == []
        or not all(_is_lost(readout, s) for s in ("features", "redrawn") if s in readout)
    ):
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
    advice = "measure more wires, or encode the inputs again between the layers."
    # Most untrained encoders lose separation, and training wins it back.
    severity = "note" if "encoded" in readout else "warning"
    if "encoded" in readout:
        problem += f" Just before the circuit it is {score('encoded')}."
        remedy = "widen the layers before the circuit." if _is_lost(readout, "encoded") else advice
        advice = f"train the model, if you have not. If the loss stays, {remedy}"
    return finding(severity, problem, advice, **readout)


def _unchecked(report: Record) -> list[str]:
    """The readout needs two classes with a row for each fold."""
    return [] if "linear_readout" in report["separation"] else ["separation-lost"]


def _tables(report: Record) -> list[Table]:
    section = report["separation"]
    sizes, readout = list(section["class_sizes"].values()), section.get("linear_readout")
    stages = {"before": section["inputs"], "after": section["features"]}
    accuracy = []
    if readout:
        cells = [
            f"{100 * readout[s]:.1f} ± {readout[f'{s}_error']:.1%}" for s in ("inputs", "features")
        ]
        accuracy = [["readout accuracy", *cells, f"{readout['chance']:.0%} by chance"]]
    part = "model" if report.get("circuits") == [] else "circuit"
    title = f"Separation before and after the {part}"
    if len(sizes) == 2:
        rows, alignments = separation_table(stages, sizes)
        detail = f"{sizes[0]:,} and {sizes[1]:,} rows"
        return [Table(title, detail, rows + accuracy, alignments, True)]
    overall = [["", *stages, ""], *accuracy]
    found = [Table(title, f"{sum(sizes):,} rows", overall, "<>><", True)]
    return (found if readout else []) + [
        Table(
            f"Separation {stage} the {part}",
            "each class against the rest",
            *separation_table_by_class(records),
            has_header=True,
        )
        for stage, records in stages.items()
    ]


def _picture(report: Record) -> Picture | None:
    from hqnn_forge.plots.measures import plot_distances

    if (histograms := report["plot_data"].get("separation")) is None:
        return None
    return Picture(partial(plot_distances, histograms), "Distances between the circuit's outputs")


SECTION = Section(
    "separation",
    _measure,
    is_of_model=True,
    rules={"separation-lost": _separation_lost},
    unchecked=_unchecked,
    tables=_tables,
    picture=_picture,
    is_wide=True,
    figures={
        "readout_accuracy": Figure(
            "readout accuracy", "separation.linear_readout", "features", "features_error"
        )
    },
)
