"""What a recorded training did: to the loss, to each tensor, and to the tangent kernel."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hqnn_forge._engine import FlatParameters, NotApplicableError, recording_gradients
from hqnn_forge._text import Record, figure, printable
from hqnn_forge.diagnostics.loss import copies_of, slopes_of
from hqnn_forge.kernels import WeightPath, path_kernel
from hqnn_forge.report.parts import Finding, Picture, Section, Table, finding, named
from hqnn_forge.report.subjects import ModelSubject, reason_for

PLOTTED_STEPS = 400
MAX_LISTED = 12
ROUNDING = 1e-6  # of the largest gradient, in single precision


def _measure(subject: ModelSubject) -> dict[str, Any]:
    path, module = subject.path, subject.model.module
    assert path is not None
    if len(path) < 2:
        raise NotApplicableError("the path has one row; call PathRecorder.record after each step")
    flat, names = FlatParameters(module), {p: name for name, p in module.named_parameters()}
    moves = (path.weights - path.weights[0]).split(flat.sizes, dim=1)
    distances = {names[p]: move.norm(dim=1) for p, move in zip(flat.tensors, moves, strict=True)}
    still = [p for p in flat.tensors if p.numel() and not distances[names[p]].any()]
    has_gradient = _has_gradient(subject, flat, path) if still else {}
    section = {
        "n_steps": int(path.steps[-1] - path.steps[0]),
        "tensors": {
            names[p]: {
                "n_weights": p.numel(),
                "moved": float(distances[names[p]][-1]),
                "has_changed": bool(distances[names[p]].any()),
                "has_gradient": has_gradient.get(p),
            }
            for p in flat.tensors
            if p.numel()
        },
        "kernel_drift": _kernel_drift(subject, path),
    }
    shown = np.unique(np.linspace(0, len(path) - 1, PLOTTED_STEPS).round().astype(int))
    curves = {name: values[shown] for name, values in list(distances.items())[:MAX_LISTED]}
    subject.plot_data["training"] = {"steps": path.steps[shown], "distances": curves}
    if path.losses is not None and len(known := path.losses[~path.losses.isnan()]):
        section |= {"first_loss": float(known[0]), "last_loss": float(known[-1])}
        subject.plot_data["training"]["losses"] = path.losses[shown]
    return section


def _has_gradient(
    subject: ModelSubject, flat: FlatParameters, path: WeightPath
) -> dict[Tensor, bool]:
    """At either end of the path. Without data, it is known only of a model that is one layer."""
    model = subject.model
    if model.data is None:
        if model.layer_circuit is None:
            return {}
        dead, leaves = subject.circuits[0].dead, model.layer_circuit.leaves
        return {leaf: not mask.all() for name, mask in dead.items() for leaf in leaves[name]}
    data = subject.gradient_rows
    found: dict[Tensor, bool] = dict.fromkeys(flat.tensors, False)
    for weights in path.weights[[0, -1]]:
        with recording_gradients():
            copies = copies_of(flat.split(weights))
            result = model.result(data.inputs, dict(zip(flat.tensors, copies, strict=True)))
            if data.targets is not None and subject.loss is not None:
                value = data.targets.loss(result, subject.loss)
            else:  # any loss is a mixture of the outputs, to first order
                value = (
                    result * torch.randn(result.shape, generator=subject.draws()).to(result)
                ).sum()
            sizes = [float(slope.norm()) for slope in slopes_of(value, copies)]
        for tensor, size in zip(flat.tensors, sizes, strict=True):
            found[tensor] |= size > max(ROUNDING * max(sizes), 1e-12)
    return found


def _kernel_drift(subject: ModelSubject, path: WeightPath) -> float | None:
    try:
        with subject.fisher_rows.naming_rows() as rows:
            first, last = (
                path_kernel(subject.model, WeightPath(path.weights[[end]]), rows).flatten()
                for end in (0, -1)
            )
    except Exception as error:  # as for a section
        subject.notes.append(f"The tangent kernel's drift was not measured: {reason_for(error)}.")
        return None
    return max(1 - float(first @ last / first.norm() / last.norm()), 0)


def _weights_not_moving(report: Record) -> Finding | None:
    section = report["training"]
    tensors = section["tensors"]
    stuck = [
        name for name, own in tensors.items() if own["has_gradient"] and not own["has_changed"]
    ]
    if not stuck:
        return None
    advice = (
        "give these tensors to the optimiser, and make it after the model's last change: it does "
        "not know a parameter that was added or replaced later. Freeze any that should stay."
    )
    if not any(own["has_changed"] for own in tensors.values()):
        advice = (
            "check that the loop calls loss.backward() and optimizer.step(), with a learning rate "
            "above 0, and that the optimiser was given this model's parameters."
        )
    return finding(
        "warning",
        f"In {section['n_steps']:,} steps, {named(stuck)} never changed, despite a gradient.",
        advice,
        tensors=stuck,
    )


def _unchecked(report: Record) -> list[str]:
    tensors = report["training"]["tensors"].values()
    is_unknown = any(own["has_gradient"] is None and not own["has_changed"] for own in tensors)
    return ["weights-not-moving"] if is_unknown else []


def _tables(report: Record) -> list[Table]:
    section = report["training"]
    rows = []
    if "last_loss" in section:
        rows.append(["loss", figure(section["last_loss"]), f"from {figure(section['first_loss'])}"])
    if section["kernel_drift"] is not None:
        reference = "near 0, the model stayed linear in its weights"
        rows.append(["tangent kernel drift", figure(section["kernel_drift"], 2), reference])
    least_moved = sorted(section["tensors"].items(), key=lambda item: item[1]["moved"])
    moves = [["", "weights", "distance"]] + [
        [printable(name), figure(own["n_weights"]), figure(own["moved"], 2)]
        for name, own in least_moved[:MAX_LISTED]
    ]
    steps = f"{section['n_steps']:,} steps"
    tables = [Table("Training", steps, rows, picture=_loss_picture)] if rows else []
    return [
        *tables,
        Table("Moved in training", "the least first", moves, "<>>", True, _move_picture),
    ]


def _loss_picture(report: Record) -> Picture | None:
    from hqnn_forge.plots.paths import plot_curves

    curves = report["plot_data"]["training"]
    if "losses" not in curves:
        return None
    draw = partial(plot_curves, curves["steps"], {"": curves["losses"]}, "training loss")
    return Picture(draw, "The loss at each step")


def _move_picture(report: Record) -> Picture:
    from hqnn_forge.plots.paths import plot_curves

    curves = report["plot_data"]["training"]
    draw = partial(plot_curves, curves["steps"], curves["distances"], "distance from the start")
    return Picture(draw, "How far each tensor has moved")


SECTION = Section(
    "training",
    _measure,
    is_of_model=True,
    is_wanted=lambda subject: subject.path is not None,
    rules={"weights-not-moving": _weights_not_moving},
    unchecked=_unchecked,
    tables=_tables,
    is_required=False,
)
