"""A user's own circuit beside the same built-in layer, and two diagnostics beside PennyLane."""

import math
from functools import partial

import pennylane as qml
import torch

from bench.harness import Case, Rival
from hqnn_forge import as_layer
from hqnn_forge.diagnostics import dead_weights, frame_potential
from hqnn_forge.encoding import QuantumEncodingLayer

N_LAYERS, N_STATES, N_PROBES = 3, 1000, 6


def own_qnode(n_qubits, measure=None, device="default.qubit", method="backprop"):
    """The circuit of `QuantumEncodingLayer`, as a user would write it."""

    @qml.qnode(qml.device(device, wires=n_qubits), diff_method=method)
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, wires=range(n_qubits))
        for layer in range(N_LAYERS):
            for wire in range(n_qubits):
                qml.CNOT([wire, (wire + 1) % n_qubits])
            for wire in range(n_qubits):
                qml.Rot(*weights[layer, wire], wires=wire)
        return measure() if measure else [qml.expval(qml.Z(wire)) for wire in range(n_qubits)]

    return circuit


def step(layer, X):
    return torch.autograd.grad(layer(X).square().sum(), list(layer.parameters()))[0]


def draw(n_rows, n_qubits):
    """Inputs, and weights with the rows last, which is how PennyLane broadcasts them."""
    rand = partial(torch.rand, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    X = (2 * rand(n_rows, n_qubits) - 1) * math.pi
    return X, 2 * math.pi * rand(n_rows, N_LAYERS, n_qubits, 3).movedim(0, -1)


def dead_by_backprop(qnode, n_qubits):
    X, weights = draw(N_PROBES, n_qubits)
    (slopes,) = torch.autograd.grad(sum(qnode(X, weights.requires_grad_())).sum(), weights)
    return slopes.abs().amax(dim=-1) < 1e-13


def dead_by_adjoint(qnode, n_qubits):
    X, weights = draw(N_PROBES, n_qubits)
    weights.requires_grad_()
    total = sum(qnode(x, w) for x, w in zip(X, weights.unbind(-1), strict=True))
    return torch.autograd.grad(total, weights)[0].abs().amax(dim=-1) < 1e-13


def potential_by_broadcasting(qnode, n_qubits):
    states = qnode(*draw(N_STATES, n_qubits))
    overlaps = states @ states.mH
    powers = (overlaps.real.square() + overlaps.imag.square()).square()
    return (powers.sum() - powers.trace()) / math.perm(N_STATES, 2)


def cases():
    for n in (4, 8, 12):
        torch.manual_seed(0)
        built_in, X = QuantumEncodingLayer(n, N_LAYERS).double(), torch.rand(32, n).double()
        own = as_layer(own_qnode(n), {"weights": (N_LAYERS, n, 3)}, static=True).double()
        own.load_state_dict(built_in.qlayer.state_dict())
        yield Case(
            f"Training step of an own static circuit, {n} qubits, 32 rows",
            partial(step, own, X),
            [
                Rival(
                    {"the same built-in layer": partial(step, built_in, X)}, goal=round(1 / 1.2, 2)
                )
            ],
        )

        def total(n=n):
            return qml.expval(qml.sum(*map(qml.Z, range(n))))

        adjoint = own_qnode(n, total, "lightning.qubit", "adjoint")
        ways = {
            "backprop, broadcast": partial(dead_by_backprop, own_qnode(n), n),
            "Lightning's adjoint": partial(dead_by_adjoint, adjoint, n),
        }
        yield Case(
            f"`dead_weights`, {n} qubits",
            lambda own=own: dead_weights(own)["weights"],
            [Rival(ways, goal=2)],
        )
        broadcast = partial(potential_by_broadcasting, own_qnode(n, qml.state), n)
        yield Case(
            f"`frame_potential`, {n} qubits, {N_STATES:,} states",
            lambda own=own: frame_potential(own, N_STATES).value,
            [Rival({"default.qubit, broadcast": broadcast}, goal=2)],
        )
