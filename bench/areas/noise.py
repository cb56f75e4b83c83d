"""Depolarizing noise after every gate: exact on density matrices, and by trajectories."""

import math
from functools import partial

import numpy as np
import pennylane as qml
import torch

from bench.areas.layers import step, training_case
from bench.harness import Case, Rival
from bench.rivals import first_z, in_chunks, jax, on_jax, qnode
from bench.subjects import N_CIRCUITS, angle_draws, rows_for, subject, weights_of
from hqnn_forge import diagnostics, kernels
from hqnn_forge.encoding import QuantumEncodingLayer
from hqnn_forge.noise import apply_depolarizing_noise

LEVEL = 0.05
TOLERANCE = {"rtol": 1e-5, "atol": 1e-7}


def diagnostic_cases(n_qubits):
    layer, name = subject("angle", n_qubits, 2)
    weights, X = weights_of(layer), rows_for(layer, N_CIRCUITS)
    jacobians = in_chunks(jax.jacrev(on_jax(layer, noise=LEVEL), argnums=1), 2 * n_qubits + 2)
    slopes = in_chunks(jax.grad(on_jax(layer, first_z, LEVEL), argnums=1), 2 * n_qubits)
    mixed = qnode(layer, "default.mixed", first_z, LEVEL, interface="torch")

    def case(work, run, rivals):
        def ours():
            with apply_depolarizing_noise(layer, LEVEL):
                return run()

        return Case(f"{work} in `apply_depolarizing_noise`, {name}", ours, rivals, TOLERANCE)

    def broadcast_variance():
        X, W = map(torch.tensor, angle_draws(layer, N_CIRCUITS))
        total = mixed(X, W.requires_grad_().movedim(0, -1)).sum()
        return torch.autograd.grad(total, W)[0].var(dim=0)

    def at_rows(count):
        return np.asarray(jacobians(X[:count], np.stack(count * [weights]))).reshape(count, -1)

    def fisher():
        J = at_rows(N_CIRCUITS).reshape(-1, weights.size)
        return J.T @ J / N_CIRCUITS

    variances = {
        "JAX": lambda: np.asarray(slopes(*angle_draws(layer, N_CIRCUITS))).var(axis=0, ddof=1),
        "default.mixed": broadcast_variance,
    }
    yield case(
        f"`gradient_variance`, {N_CIRCUITS:,} draws",
        lambda: diagnostics.gradient_variance(layer, N_CIRCUITS, method="simulate").per_parameter,
        [Rival({name: way}, 2) for name, way in variances.items()],
    )
    yield case(
        f"`fisher_information_matrix`, {N_CIRCUITS:,} rows",
        lambda: diagnostics.fisher_information_matrix(layer, X).matrix,
        [Rival({"JAX": fisher}, 2)],
    )
    yield case(
        f"`tangent_kernel`, {N_CIRCUITS:,} rows",
        lambda: kernels.tangent_kernel(layer, X),
        [Rival({"JAX": lambda: (J := at_rows(N_CIRCUITS)) @ J.T}, 2)],
    )


def kernel_cases(n_qubits, n_rows):
    layer, name = subject("angle", n_qubits, 2)
    weights, X = weights_of(layer), rows_for(layer, n_rows)
    mixed = partial(qnode(layer, "default.mixed", qml.state, LEVEL), X, weights)
    state = on_jax(layer, qml.state, LEVEL)
    jitted = in_chunks(lambda x: state(x, weights), 2 * n_qubits)
    ways = {"JAX": lambda: np.asarray(jitted(X)), "default.mixed": mixed}

    def kernel(states):
        flat = states().reshape(n_rows, -1).view(np.float64)
        return flat @ flat.T

    yield Case(
        f"`encoded_density_matrices`, {name}, {n_rows:,} rows",
        partial(kernels.encoded_density_matrices, X, layer, noise_level=LEVEL),
        [Rival({name: way}, 2) for name, way in ways.items()],
    )
    yield Case(
        f"`quantum_kernel_matrix(noise_level=)`, {name}, {n_rows:,} rows",
        partial(kernels.quantum_kernel_matrix, X, layer, noise_level=LEVEL),
        [Rival({name: partial(kernel, way)}, 2) for name, way in ways.items()],
    )


def noisy_layer(n_qubits, n_rows, method):
    torch.manual_seed(0)
    layer = QuantumEncodingLayer(n_qubits, 2, noise_level=LEVEL, noise_method=method).double()
    return layer, torch.from_numpy(rows_for(layer, n_rows))


def exact_training_case(n_qubits, n_rows):
    layer, x = noisy_layer(n_qubits, n_rows, "density")
    mixed = qnode(layer, "default.mixed", noise=LEVEL, interface="torch")
    weights = layer.qlayer.weights

    def plain():
        outputs = torch.stack(mixed(x, weights), dim=1)
        (slope,) = torch.autograd.grad(outputs.square().sum(), weights)
        return torch.cat([outputs.detach().flatten(), slope.flatten()])

    work = f"Training step with exact noise, angle {n_qubits}×2, {n_rows} rows"
    return Case(work, partial(step, layer, x), [Rival({"default.mixed": plain}, 2)], TOLERANCE)


def trajectory_case(n_qubits, n_rows):
    """The rival also takes its Paulis as input columns, which lets it broadcast the batch."""
    layer, x = noisy_layer(n_qubits, n_rows, "trajectories")
    n_sites = 7 * n_qubits  # the embedding, and in each of two blocks a CNOT ring and rotations

    def with_paulis(x):
        draws = torch.rand(n_rows, n_sites, dtype=torch.float64) / LEVEL * 3
        flips = torch.stack([draws < 2, (draws >= 1) & (draws < 3)], dim=-1)
        return torch.cat([x, math.pi * flips.flatten(1).double()], dim=1)

    def circuit(inputs, weights):
        angles = iter(inputs[..., n_qubits:].unbind(-1))
        for op in qml.tape.make_qscript(layer.qlayer.qnode.func)(inputs, weights).operations:
            qml.apply(op)
            for wire in op.wires:
                qml.RX(next(angles), wire)
                qml.RZ(next(angles), wire)
        return [qml.expval(qml.Z(wire)) for wire in range(n_qubits)]

    work = f"Training step with trajectories, angle {n_qubits}×2, {n_rows} rows"
    return training_case(work, layer, x, circuit, with_paulis, goal=2)


def cases():
    yield from diagnostic_cases(3)
    yield from kernel_cases(4, N_CIRCUITS)
    yield exact_training_case(4, 32)
    yield exact_training_case(5, 32)
    yield trajectory_case(4, 32)
    yield trajectory_case(8, 64)
