"""The gradient that training would see now: at the model's own weights, data and loss."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from hqnn_forge._engine import NotApplicableError, recording_gradients, trainable_or_all
from hqnn_forge._text import Record, figure, printable
from hqnn_forge.diagnostics.loss import loss_at_own_weights, slopes_of
from hqnn_forge.report.parts import Figure, Section, Table
from hqnn_forge.report.subjects import ModelSubject


def _measure(subject: ModelSubject) -> dict[str, Any]:
    subject.require_targets()
    model, data = subject.model, subject.gradient_rows
    assert data.targets is not None
    tensors = dict(model.module.named_parameters()) | model.quantum_parameters()
    parameters = list(dict.fromkeys(trainable_or_all(tensors).values()))
    with recording_gradients():
        value, leaves = loss_at_own_weights(
            model, data.inputs, data.targets, subject.loss, parameters
        )
        slopes = dict(zip(parameters, slopes_of(value, leaves), strict=True))
    if not math.isfinite(value.item()):
        raise NotApplicableError(f"the loss is {value.item()} on the data")
    of_circuits = {
        circuit.name: {leaf for own in circuit.leaves.values() for leaf in own}
        for circuit in model.circuits
    }
    quantum = set[Tensor]().union(*of_circuits.values())
    usual = "squared error" if data.labels is None else "cross-entropy"
    return {
        "loss_name": "your loss" if subject.loss else usual,
        "loss": value.item(),
        "n_data": len(data),
        "circuits": {
            name: _sizes(slope for p, slope in slopes.items() if p in own)
            for name, own in of_circuits.items()
        },
        "classical": _sizes(slope for p, slope in slopes.items() if p not in quantum),
    }


def _sizes(slopes: Iterable[Tensor]) -> dict[str, Any]:
    flat = torch.cat([torch.zeros(0), *(slope.flatten().cpu() for slope in slopes)])
    if not len(flat):
        return {"n_weights": 0}
    return {
        "n_weights": len(flat),
        "norm": float(flat.norm()),
        "root_mean_square": float(flat.square().mean().sqrt()),
        "largest": float(flat.abs().max()),
    }


def _tables(report: Record) -> list[Table]:
    section = report["loss_gradient"]
    rows = [["", "weights", "typical", "largest"]]
    for name, sizes in [*section["circuits"].items(), ("classical", section["classical"])]:
        if sizes["n_weights"]:
            figures = (
                figure(sizes[key], 2) for key in ("n_weights", "root_mean_square", "largest")
            )
            rows.append([printable(name), *figures])
    detail = (
        f"current weights, {section['n_data']:,} rows, "
        f"{section['loss_name']} {figure(section['loss'])}"
    )
    return [Table("Gradient of the loss", detail, rows, "<>>>", has_header=True)]


SECTION = Section(
    "loss_gradient",
    _measure,
    is_of_model=True,
    tables=_tables,
    figures={
        "n_parameters": Figure("all parameters", "", "n_parameters"),
        "loss": Figure("loss", "loss_gradient", "loss"),
    },
    is_required=False,
)
