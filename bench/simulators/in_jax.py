"""The state of one row in JAX, by hand and in two packages, compiled and differentiated by JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml
import tensorcircuit

from bench.rivals import in_chunks

from .task import N_LAYERS, first_states, group_matrices, ring_sources, rot_matrices


def compiled(task, state):
    n, diagonal = task.n_qubits, jnp.asarray(task.diagonal())
    x, weights, y = map(jnp.asarray, (task.x, task.weights, task.y))

    def value(row, weights):
        psi = state(row, weights)
        return (psi.real**2 + psi.imag**2) @ diagonal

    def loss(weights, rows, y):
        return jnp.square(jax.vmap(value, (0, None))(rows, weights) - y).sum()

    def step(x, weights):
        size = min(max(2**15 >> n, 1), len(x))
        losses, (by_weights, by_inputs) = jax.lax.map(
            lambda chunk: jax.value_and_grad(loss, (0, 1))(weights, *chunk),
            (x.reshape(-1, size, n), y.reshape(-1, size)),
        )
        return jnp.hstack([losses.sum(), by_weights.sum(axis=0).ravel(), by_inputs.ravel()])

    def variance(x, weights):
        return in_chunks(jax.grad(value, 1), n)(x, weights).var(axis=0, ddof=1)

    def states(x, weights):
        return in_chunks(lambda row: state(row, weights), n)(x)

    run = jax.jit({"step": step, "variance": variance, "states": states}[task.kind])
    return lambda: np.asarray(run(x, weights))


def jax_by_hand(task):
    sources = ring_sources(task.n_qubits)
    ring = jax.custom_vjp(lambda psi: psi[sources])  # JAX's own rule is a scatter, which is slower
    ring.defvjp(lambda psi: (psi[sources], None), lambda _, bra: (bra[np.argsort(sources)],))

    def state(row, weights):
        rots = rot_matrices(weights, jnp)
        psi, blocks = ring(first_states(row, rots[0], jnp)), group_matrices(rots)
        for layer in range(1, N_LAYERS):
            for block in blocks:
                psi = psi.reshape(block.shape[-1], -1).T @ block[layer].T
            psi = ring(psi.ravel())
        return psi

    return compiled(task, state)


def pennylane_jax(task):
    wires = range(task.n_qubits)

    @qml.qnode(qml.device("default.qubit", wires=wires), interface="jax", diff_method="backprop")
    def state(row, weights):
        qml.AngleEmbedding(row, wires, rotation="Y")
        qml.StronglyEntanglingLayers(weights, wires, ranges=[1] * N_LAYERS)
        return qml.state()

    return compiled(task, state)


def in_tensorcircuit(task):
    tensorcircuit.set_backend("jax")
    tensorcircuit.set_dtype("complex128")
    n = task.n_qubits

    def layer(psi, rots):
        circuit = tensorcircuit.Circuit(n, inputs=psi)
        for wire in range(n):
            circuit.unitary(wire, unitary=rots[wire])
        for wire in range(n):
            circuit.cnot(wire, (wire + 1) % n)
        return circuit.state(), None

    def state(row, weights):
        embedding = tensorcircuit.Circuit(n)
        for wire in range(n):
            embedding.ry(wire, theta=row[wire])
        return jax.lax.scan(layer, embedding.state(), rot_matrices(weights, jnp))[0]

    return compiled(task, state)
