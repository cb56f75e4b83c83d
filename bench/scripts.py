"""``python -m bench.scripts NAME``: a JAX user's script for a layer of 4 qubits. It prints JSON."""

import json
import sys

import numpy as np
import pennylane as qml

from bench.rivals import entanglement, first_z, haar_divergence, jax

N_QUBITS, N_LAYERS, N_DRAWS = 4, 2, 2048


def jax_job(measure, function, count):
    """`function(circuit)` of one row, on `count` random inputs and weights."""

    @qml.qnode(qml.device("default.qubit", N_QUBITS), interface="jax", diff_method="backprop")
    def circuit(x, weights):
        qml.AngleEmbedding(x, range(N_QUBITS))
        for block in weights:
            for wire in range(N_QUBITS):
                qml.CNOT([wire, (wire + 1) % N_QUBITS])
            for wire in range(N_QUBITS):
                qml.Rot(*block[wire], wire)
        return measure()

    draw = np.random.default_rng(0).uniform
    X, W = (
        draw(-np.pi, np.pi, (count, N_QUBITS)),
        draw(0, 2 * np.pi, (count, N_LAYERS, N_QUBITS, 3)),
    )
    return np.asarray(jax.jit(jax.vmap(function(circuit)))(X, W))


def variance(count=N_DRAWS):
    slopes = jax_job(first_z, lambda circuit: jax.grad(circuit, argnums=1), count)
    return [slopes.var(axis=0, ddof=1).sum()]


def report():
    """The sampled measures of `diagnose`, at its default sizes."""
    states = jax_job(qml.state, lambda circuit: circuit, 11_000)
    fidelities = abs(np.vecdot(states[:5000], states[5000:10_000])) ** 2
    divergence = haar_divergence(fidelities, N_QUBITS)
    return [*variance(100), divergence, entanglement(states[10_000:], np).mean()]


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]]()))
