"""``python -m bench.first_call NAME``: one job on a layer of 4 qubits, in a process that is new.

It prints the answer and the seconds that the job took after the imports. Only our jobs need torch,
and PennyLane loads JAX for both sides.
"""

import importlib
import json
import sys
import time

import numpy as np
import pennylane as qml

from bench.rivals import entanglement, first_z, jax

N_QUBITS, N_LAYERS, N_DRAWS = 4, 2, 2048


def layer():
    from hqnn_forge.encoding import QuantumEncodingLayer

    return QuantumEncodingLayer(N_QUBITS, N_LAYERS)


def our_variance():
    from hqnn_forge.diagnostics import gradient_variance

    return [gradient_variance(layer(), N_DRAWS).total_variance]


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


def jax_variance(count=N_DRAWS):
    slopes = jax_job(first_z, lambda circuit: jax.grad(circuit, argnums=1), count)
    return [slopes.var(axis=0, ddof=1).sum()]


def jax_report():
    """The sampled measures of `diagnose`, at its default sizes."""
    states = jax_job(qml.state, lambda circuit: circuit, 11_000)
    fidelities = abs(np.vecdot(states[:5000], states[5000:10_000])) ** 2
    counts, edges = np.histogram(fidelities, 75, (0, 1))
    seen, haar = counts / counts.sum(), -np.diff((1 - edges) ** (2**N_QUBITS - 1))
    divergence = sum(p * np.log(p / q) for p, q in zip(seen, haar, strict=True) if p)
    return [*jax_variance(100), divergence, entanglement(states[10_000:], np).mean()]


if __name__ == "__main__":
    if sys.argv[1].startswith("our"):
        importlib.import_module("torch")
    start = time.perf_counter()
    answer = globals()[sys.argv[1]]()
    print(json.dumps([answer, time.perf_counter() - start]))
