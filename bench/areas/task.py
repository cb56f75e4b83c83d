"""The Hessian of a hybrid model's loss beside JAX, and an ablation beside a plain training loop."""

from functools import partial

import numpy as np
import pennylane as qml
import torch
from jax.flatten_util import ravel_pytree
from torch import nn

from bench.harness import Case, Rival, best_time, duration
from bench.rivals import jax, on_jax
from bench.subjects import rows_for, subject
from hqnn_forge import diagnostics, study

N_EIGENVALUES, N_FOLDS, EPOCHS, BATCH = 10, 5, 30, 32


def hessian_case(n_qubits, n_layers, n_rows):
    layer, name = subject("angle", n_qubits, n_layers)
    model = nn.Sequential(layer, nn.Linear(n_qubits, 1)).double()
    X = rows_for(layer, n_rows)
    y, circuit = np.sin(X[:, 0]), jax.vmap(on_jax(layer), (0, None))
    start, unravel = ravel_pytree([p.numpy(force=True) for p in model.parameters()])

    def loss(flat):
        weights, head, bias = unravel(flat)
        return jax.numpy.square(circuit(X, weights) @ head[0] + bias - y).mean()

    product = jax.jit(lambda vector: jax.jvp(jax.grad(loss), (start,), (vector,))[1])

    def in_jax():
        """The whole matrix: the trace takes a product for each parameter in any case."""
        matrix = np.array([product(row) for row in np.eye(len(start))])
        return np.append(np.linalg.eigvalsh(matrix)[::-1][:N_EIGENVALUES], matrix.trace())

    def ours():
        found = diagnostics.hessian_spectrum(model, X, y, k=N_EIGENVALUES)
        return np.append(found.eigenvalues, found.trace)

    work = f"`hessian_spectrum`, hybrid {name}, {n_rows} rows"
    return Case(work, ours, [Rival({"JAX": in_jax}, 2)], {"rtol": 1e-6, "atol": 1e-8})


def hybrid():
    @qml.qnode(qml.device("default.qubit", wires=6))
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, range(6), rotation="Y")
        qml.StronglyEntanglingLayers(weights, range(6))
        return [qml.expval(qml.Z(wire)) for wire in range(6)]

    layer = qml.qnn.TorchLayer(circuit, {"weights": (2, 6, 3)})
    return nn.Sequential(nn.Linear(10, 6), nn.Tanh(), layer, nn.Linear(6, 1))


def ablation_data():
    X = np.random.default_rng(0).normal(size=(1000, 10))
    return X, X[:, 0] * X[:, 1] > 0


def cases():
    yield hessian_case(4, 2, 128)
    yield hessian_case(8, 3, 128)
    ours = partial(study.ablate, hybrid, *ablation_data())
    yield Case("`ablate`, hybrid 6×2, 1,000 rows", ours, [], limit=60, processes=True)


def notes():
    (X, y), model = map(torch.tensor, ablation_data()), hybrid()

    def step():
        logits = model(X[:BATCH].float())[:, 0]
        nn.functional.binary_cross_entropy_with_logits(logits, y[:BATCH].float()).backward()

    n_steps = N_FOLDS * EPOCHS * (len(X) * (N_FOLDS - 1) // N_FOLDS // BATCH)
    yield (
        "- In plain PennyLane, the first of that ablation's four variants alone takes "
        f"{duration(n_steps * best_time(step)[1])}, from the time of one step."
    )
