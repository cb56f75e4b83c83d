"""Which circuits a model has, how often it calls each, and whether training reaches them."""

from typing import Any

from hqnn_forge._engine import Circuit, is_remote
from hqnn_forge._text import Record, figure, printable
from hqnn_forge.diagnostics.flow import unreached_circuits, untrained_weights
from hqnn_forge.report.parts import Finding, Table, finding, named
from hqnn_forge.report.subjects import ModelSubject, reason_for


def records(subject: ModelSubject) -> list[dict[str, Any]]:
    model, unreached = subject.model, _unreached(subject)
    if model.data is None and not model.layer_circuit and not model.survey.guess_calls():
        subject.notes.append(
            "Without data only the registered quantum layers are seen; X shows any other circuit."
        )
    called = {circuit.layer for circuit in model.circuits}
    for name, layer in model.survey.layers.items():
        if not any(layer in set(own.modules()) for own in called if own is not None):
            subject.notes.append(f"The quantum layer {name!r} is not called, and was not measured.")
    for circuit in model.circuits:
        if is_remote(device := circuit.qnode.device):
            subject.notes.append(
                f"Nothing was sent to the device {device.name!r}. Its circuit was analysed "
                "locally, without that device's noise."
            )
        if len(circuit.variants) > 1:
            subject.notes.append(
                f"The circuit {circuit.name!r} is called in {len(circuit.variants):,} forms. What "
                "is called unused is so in all of them; its other figures are those of the first."
            )
    return [
        {
            "name": circuit.name,
            "n_qubits": circuit.n_qubits,
            "n_weights": sum(circuit.weights[name].numel() for name in circuit.trainable),
            "calls_per_row": circuit.calls_per_row,
            "untrained_weights": untrained_weights(circuit),
            "gets_gradient": None if unreached is None else circuit not in unreached,
            "mixes_rows": _mixes_rows(subject, circuit),
        }
        for circuit in model.circuits
    ]


def _unreached(subject: ModelSubject) -> list[Circuit] | None:
    """None where it cannot be checked."""
    model = subject.model
    if model.is_circuit_alone or (model.data is None and model.layer_circuit) or not model.circuits:
        return []
    if model.survey.sample is None:
        return None
    try:
        budget = subject.budget
        budget.require(len(model.survey.sample) * budget.gradient, budget.gradient_bytes)
        return unreached_circuits(model, subject.draws())
    except Exception as error:  # as for a section
        subject.notes.append(f"The way of the gradient was not checked: {reason_for(error)}.")
        return None


def _mixes_rows(subject: ModelSubject, circuit: Circuit) -> bool | None:
    """None where it cannot be checked."""
    try:
        return circuit.mixes_rows() and subject.model.gives_batches_to(circuit)
    except Exception as error:  # as for a section
        subject.notes.append(f"The circuit was not tried on a batch: {reason_for(error)}.")
        return None


def _untrained_weights(record: Record) -> Finding | None:
    if not (names := record["untrained_weights"]):
        return None
    return finding(
        "critical",
        f"model.parameters() lacks the circuit's {named(names)}, so an optimiser of those "
        "parameters never trains them, and state_dict does not save them.",
        "hold layers in nn.ModuleList or nn.ModuleDict, not in a list or a dict, and make each "
        "tensor an nn.Parameter that is an attribute of a module.",
        tensors=names,
    )


def _no_gradient(record: Record) -> Finding | None:
    if record["gets_gradient"] is not False:
        return None
    return finding(
        "critical",
        "No gradient of the model's output reaches the circuit, at the current parameters or at "
        "random ones, so it never trains.",
        "keep its weights and outputs in autograd: torch.stack in place of torch.tensor, and no "
        ".detach(), .item(), .numpy(), no_grad, rounding or argmax on the way.",
    )


def _rows_mixed(record: Record) -> Finding | None:
    if not record["mixes_rows"]:
        return None
    return finding(
        "critical",
        "In plain PennyLane, a batch gives this circuit other angles than its rows alone. The "
        "layer passes the whole batch as inputs, so inputs[i] is row i, and a sum or a norm runs "
        "over all rows. The other figures here are those of one row at a time.",
        "index and reduce the last axis, as in inputs[..., i] and inputs.sum(-1), or wrap the "
        "layer with hqnn_forge.as_layer, which keeps the meaning for one row.",
    )


RULES = {
    "untrained-weights": _untrained_weights,
    "no-gradient": _no_gradient,
    "rows-mixed": _rows_mixed,
}


def unchecked(record: Record) -> list[str]:
    keys = {"no-gradient": "gets_gradient", "rows-mixed": "mixes_rows"}
    return [code for code, key in keys.items() if record.get(key) is None]


def tables(report: Record) -> list[Table]:
    """Left out for the usual single call of a single circuit."""
    found = report.get("circuits", [])
    if len(found) < 2 and all(record["calls_per_row"] in (1, None) for record in found):
        return []
    rows = [["", "qubits", "weights", "calls for a row"]]
    for record in found:
        counts = (record[key] for key in ("n_qubits", "n_weights", "calls_per_row"))
        rows.append([printable(record["name"]), *("-" if n is None else figure(n) for n in counts)])
    return [Table("Circuits", "found in the model", rows, "<>>>", has_header=True)]
