"""Catalyst pins an older JAX, so it runs as a script in an environment of its own.

It reads a pickled task, and writes its answer and the time of a warm call.
"""

import pickle
import sys
import timeit

import catalyst
import numpy as np
import pennylane as qml

from .task import N_LAYERS


def in_catalyst(task):
    n, as_state = task.n_qubits, task.kind == "states"

    @qml.qnode(qml.device("lightning.qubit", wires=n), diff_method=None if as_state else "adjoint")
    def circuit(angles):
        @catalyst.for_loop(0, N_LAYERS * n, n)
        def layers(first):
            for wire in range(n):
                phi, theta, omega = (angles[n + 3 * (first + wire) + k] for k in range(3))
                if as_state:
                    qml.Rot(phi, theta, omega, wire)
                else:  # its adjoint method refuses a Rot
                    qml.RZ(phi, wire)
                    qml.RY(theta, wire)
                    qml.RZ(omega, wire)
            for wire in range(n):
                qml.CNOT([wire, (wire + 1) % n])

        for wire in range(n):
            qml.RY(angles[wire], wire)
        layers()
        if as_state:
            return qml.state()
        (read,) = task.head.nonzero()
        return qml.expval(qml.Hamiltonian(task.head[read], [qml.Z(int(wire)) for wire in read]))

    wrap = {"step": catalyst.value_and_grad, "variance": catalyst.grad}.get(task.kind)
    run = qml.qjit(lambda rows: catalyst.vmap(wrap(circuit) if wrap else circuit)(rows))
    weights = np.broadcast_to(task.weights, (len(task.x), N_LAYERS, n, 3))
    table = np.hstack([task.x, weights.reshape(len(task.x), -1)])

    def call():
        if as_state:
            return np.asarray(run(table))
        values, slopes = run(table) if task.kind == "step" else (None, run(table))
        slopes = np.asarray(slopes)
        return task.answer(values, slopes[:, n:].reshape(weights.shape), slopes[:, :n])

    return call


if __name__ == "__main__":
    call = in_catalyst(pickle.load(sys.stdin.buffer))
    pickle.dump((call(), min(timeit.repeat(call, number=1, repeat=2))), sys.stdout.buffer)
