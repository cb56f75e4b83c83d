"""Counting a circuit's resources and its inert weights."""

from functools import partial

import pennylane as qml
import torch

from bench.harness import SMALL_CALL, Case, Rival
from bench.subjects import subject
from hqnn_forge import diagnostics


def summarised(layer):
    summary = diagnostics.circuit_summary(layer)
    return summary.depth, summary.n_gates, summary.n_inert_params


def with_specs(layer, weights):
    qnode = qml.transforms.decompose(layer.qlayer.qnode, gate_set=diagnostics.LOGICAL_GATE_SET)
    resources = qml.specs(qnode, level="user")(torch.zeros(layer.n_qubits), weights).resources
    return resources.depth, resources.num_gates


def record(layer, weights):
    inputs = torch.linspace(0.5, 1.5, layer.n_qubits, dtype=torch.float64)
    return qml.tape.make_qscript(layer.qlayer.qnode.func)(inputs, weights)


def by_structure(layer, weights):
    return diagnostics.count_inert_weights(record(layer, weights), [weights])


def by_backprop(layer, weights):
    """The zeros of one gradient, which suggest but do not prove that a weight is inert."""
    device = qml.device("default.qubit")
    (outputs,) = qml.execute([record(layer, weights)], device, "backprop", interface="torch")
    (gradient,) = torch.autograd.grad(sum(outputs), weights)
    return int((gradient.abs() < 1e-13).sum())


def with_both(layer, weights):
    return *with_specs(layer, weights), by_backprop(layer, weights)


def circuit_cases(n_qubits, n_layers):
    layer, name = subject("angle", n_qubits, n_layers)
    weights = layer.qlayer.weights.detach().double().requires_grad_()
    specs = Rival({"`qml.specs` and a gradient": partial(with_both, layer, weights)}, 2)
    yield Case(f"`circuit_summary`, {name}", partial(summarised, layer), [specs])
    zeros = Rival({"zeros of a gradient": partial(by_backprop, layer, weights)}, 2)
    for function, ours in {
        "count_inert_weights": partial(by_structure, layer, weights),
        "count_inert_parameters": lambda: diagnostics.count_inert_parameters(
            record(layer, weights)
        ),
    }.items():
        yield Case(f"`{function}`, {name}", ours, [zeros])


def drawing_case():
    layer, name = subject("angle", 4, 2)
    draw = partial(qml.draw(layer.qlayer.qnode), torch.zeros(4), layer.qlayer.weights)
    rival = Rival({"`qml.draw`": lambda: draw().count("Rot")}, None)

    def ours():
        return diagnostics.draw_circuit(layer).count("Rot")

    return Case(f"`draw_circuit`, {name}", ours, [rival], limit=SMALL_CALL)


def cases():
    yield from circuit_cases(4, 2)
    yield from circuit_cases(9, 20)
    yield drawing_case()
