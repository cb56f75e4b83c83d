"""The path-kernel method, as a user of JAX and scikit-learn would write them.

``python -m bench.workflows NAME ARGUMENT...`` runs one function and prints its answer as JSON, as
the rival of a command.
"""

import json
import sys
from functools import cache, partial

import numpy as np
import pennylane as qml
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import SVC

from bench.rivals import jax, jnp

LR = 0.1


def jax_qnode(n_qubits):
    device = qml.device("default.qubit", wires=n_qubits)
    return qml.qnode(device, interface="jax", diff_method="backprop")


def ising_layer(angles, n_qubits):
    couplings, fields = (jnp.broadcast_to(part, n_qubits) for part in angles)
    for wire in range(n_qubits):
        qml.IsingZZ(couplings[wire], [wire, (wire + 1) % n_qubits])
    for wire in range(n_qubits):
        qml.RX(fields[wire], wire)


@cache
def whole_circuit(n_qubits):
    """The Ising circuit as one QNode, which runs fastest."""

    @jax.jit
    @jax_qnode(n_qubits)
    def circuit(x, weights):
        qml.AngleEmbedding(x, range(n_qubits), rotation="Y")
        for angles in weights:
            ising_layer(angles, n_qubits)
        return qml.expval(qml.Z(0))

    return circuit


@cache
def scanned_circuit(n_qubits):
    """The same with its layers under `lax.scan`, which compiles fastest."""

    @jax_qnode(n_qubits)
    def encode(x):
        qml.AngleEmbedding(x, range(n_qubits), rotation="Y")
        return qml.state()

    @jax_qnode(n_qubits)
    def layer(state, angles):
        qml.StatePrep(state, range(n_qubits))
        ising_layer(angles, n_qubits)
        return qml.state()

    @jax.jit
    def circuit(x, weights):
        state, _ = jax.lax.scan(lambda state, w: (layer(state, w), None), encode(x), weights)
        upper, lower = (state.real**2 + state.imag**2).reshape(2, -1).sum(axis=1)
        return upper - lower

    return circuit


@partial(jax.jit, static_argnums=(0, 4))
def train(circuit, X, y, start, epochs):
    """The weights before the first epoch of Adam and after each, as one compiled program."""
    outputs = jax.vmap(circuit, (0, None))
    gradient = jax.grad(lambda weights: -jnp.log((1 + y * outputs(X, weights)) / 2).mean())

    def adam(state, count):
        weights, mean, square = state
        slope = gradient(weights)
        mean, square = 0.9 * mean + 0.1 * slope, 0.999 * square + 0.001 * slope**2
        step = mean / (1 - 0.9**count) / (jnp.sqrt(square / (1 - 0.999**count)) + 1e-8)
        return (weights - LR * step, mean, square), weights

    return jax.lax.scan(adam, (start, 0 * start, 0 * start), jnp.arange(1, epochs + 2))[1]


@partial(jax.jit, static_argnums=0)
def step_kernel(circuit, X, weights):
    J = jax.vmap(jax.grad(circuit, argnums=1), (0, None))(X, weights).reshape(len(X), -1)
    return J @ J.T


def mean_kernel(circuit, X, steps):
    """One compiled call for each step, since a thinned path's length changes from run to run."""
    return sum(np.asarray(step_kernel(circuit, X, weights)) for weights in steps) / len(steps)


def thinned(path, min_step=0.1):
    kept = [path[0]]
    for weights in path[1:-1]:
        if np.linalg.norm(weights - kept[-1]) >= min_step:
            kept.append(weights)
    return [*kept, path[-1]]


def svm_accuracies(form, X, y, n_train, start, epochs, stretches):
    """The test accuracy of an SVM on the kernel of each of `stretches(path)`. Labels are ±1."""
    circuit = form(X.shape[1])
    path = np.asarray(train(circuit, X[:n_train], y[:n_train], start, epochs))
    kernels = [mean_kernel(circuit, X, steps)[:, :n_train] for steps in stretches(path)]
    svm = SVC(kernel="precomputed")
    return [svm.fit(K[:n_train], y[:n_train]).score(K[n_train:], y[n_train:]) for K in kernels]


def contest(file, form=scanned_circuit, layers=10, epochs=200):
    """The cross-validated accuracies of the path, final and untrained kernels and of an RBF SVM."""
    table, rng = np.loadtxt(file, delimiter=",", skiprows=1), np.random.default_rng(0)
    table = table[rng.permutation(len(table))]
    accuracies = []
    for seen, unseen in StratifiedKFold(5).split(table, table[:, -1]):
        rows, n = table[np.r_[seen, unseen]], len(seen)
        X, y = rows[:, :-1], rows[:, -1]
        X = 0.6 * (X - X[:n].mean(axis=0)) / X[:n].std(axis=0)
        start = rng.normal(size=(layers, 2, X.shape[1]))
        quantum = svm_accuracies(
            form, X, y, n, start, epochs, lambda p: (thinned(p), p[-1:], p[:1])
        )
        accuracies.append([*quantum, SVC().fit(X[:n], y[:n]).score(X[n:], y[n:])])
    return np.mean(accuracies, axis=0).tolist()


def xor_study(grid, form=scanned_circuit):
    """The mean accuracies of the path, unthinned, final and untrained kernels. It saves nothing."""

    from hqnn_forge.study import XorGrid  # here, so that `contest` loads nothing of ours

    def stretches(path):
        return thinned(path), path, path[-1:], path[:1]

    grid, accuracies = XorGrid(**json.loads(grid)), []
    for cell in grid.cells():
        rng = grid.generator(cell)
        data, start = grid.data(cell, rng), rng.normal(size=(cell.layers, 2))
        accuracies.append(svm_accuracies(form, *data, 16, start, grid.epochs, stretches))
    return np.mean(accuracies, axis=0).tolist()


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
