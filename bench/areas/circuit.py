"""Counting a circuit's resources and its inert weights."""

from functools import partial

import pennylane as qml
import torch

from bench.harness import Case, Rival
from hqnn_forge.diagnostics import LOGICAL_GATE_SET, circuit_summary, count_inert_weights
from hqnn_forge.encoding import QuantumEncodingLayer


def summarised(layer):
    summary = circuit_summary(layer)
    return summary.depth, summary.n_gates, summary.n_inert_params


def with_specs(layer, weights):
    qnode = qml.transforms.decompose(layer.qlayer.qnode, gate_set=LOGICAL_GATE_SET)
    resources = qml.specs(qnode, level="user")(torch.zeros(layer.n_qubits), weights).resources
    return resources.depth, resources.num_gates


def record(layer, weights):
    inputs = torch.linspace(0.5, 1.5, layer.n_qubits, dtype=torch.float64)
    return qml.tape.make_qscript(layer.qlayer.qnode.func)(inputs, weights)


def by_structure(layer, weights):
    return count_inert_weights(record(layer, weights), [weights])


def by_backprop(layer, weights):
    """The zeros of one gradient, which suggest but do not prove that a weight is inert."""
    device = qml.device("default.qubit")
    (outputs,) = qml.execute([record(layer, weights)], device, "backprop", interface="torch")
    (gradient,) = torch.autograd.grad(sum(outputs), weights)
    return int((gradient.abs() < 1e-13).sum())


def with_both(layer, weights):
    return *with_specs(layer, weights), by_backprop(layer, weights)


def cases():
    for n_qubits, n_layers in [(4, 2), (8, 6), (14, 20)]:
        torch.manual_seed(0)
        layer = QuantumEncodingLayer(n_qubits, n_layers)
        weights = layer.qlayer.weights.detach().double().requires_grad_()
        size = f"{n_qubits} qubits, {n_layers} layers"
        yield Case(
            f"circuit_summary, {size}",
            partial(summarised, layer),
            [
                Rival({"qml.specs and a backprop gradient": partial(with_both, layer, weights)}, 2),
            ],
        )
        yield Case(
            f"circuit_summary, {size}",
            lambda layer=layer: summarised(layer)[:2],
            [
                Rival(
                    {"qml.specs alone, with no inert count": partial(with_specs, layer, weights)}, 1
                )
            ],
        )
        yield Case(
            f"count_inert_weights, {size}",
            partial(by_structure, layer, weights),
            [Rival({"zeros of a backprop gradient": partial(by_backprop, layer, weights)}, goal=2)],
        )
