"""The built-in layers' circuits in plain PennyLane, as its best user would run them."""

import jax
import jax.numpy as jnp
import pennylane as qml

jax.config.update("jax_enable_x64", True)


def qnode(layer, device, measure=None, **options):
    """The layer's circuit on another device, optionally with another measurement."""
    gates = layer.qlayer.qnode.func

    def circuit(*arguments):
        measurements = gates(*arguments)
        if measure is None:
            return measurements
        for measurement in measurements:
            qml.QueuingManager.remove(measurement)
        return measure()

    return qml.QNode(circuit, qml.device(device, wires=layer.n_qubits), **options)


def on_jax(layer, measure=None):
    circuit = qnode(layer, "default.qubit", measure, interface="jax", diff_method="backprop")
    return circuit if measure else lambda *arguments: jnp.stack(circuit(*arguments))


def in_chunks(function, n_qubits):
    """`jit(vmap(function))`, on as many rows at a time as keeps JAX's arrays in the cache."""
    size = max(2**15 >> n_qubits, 1)
    return jax.jit(lambda *rows: jax.lax.map(lambda row: function(*row), rows, batch_size=size))
