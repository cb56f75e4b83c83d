"""A layer's circuit in plain PennyLane, as its best user would run it."""

import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml

jax.config.update("jax_enable_x64", True)


def torch_layer(layer):
    return getattr(layer, "qlayer", layer)


def n_wires(layer):
    return len(torch_layer(layer).qnode.device.wires)


def first_z():
    return qml.expval(qml.Z(0))


def qnode(layer, device, measure=None, noise=0, **options):
    """The layer's circuit on another device, optionally with another measurement or with noise."""
    gates = torch_layer(layer).qnode.func

    def circuit(*arguments):
        measurements = gates(*arguments)
        if measure is None:
            return measurements
        for measurement in measurements:
            qml.QueuingManager.remove(measurement)
        return measure()

    plain = qml.QNode(circuit, qml.device(device, wires=n_wires(layer)), **options)
    return qml.noise.insert(plain, qml.DepolarizingChannel, noise, "all") if noise else plain


def on_jax(layer, measure=None, noise=0):
    """The circuit for one row. It is jitted so that PennyLane traces it once for all its uses."""
    device = "default.mixed" if noise else "default.qubit"
    circuit = qnode(layer, device, measure, noise, interface="jax", diff_method="backprop")
    return jax.jit(circuit if measure else lambda *arguments: jnp.stack(circuit(*arguments)))


def in_chunks(function, n_qubits):
    """`jit(vmap(function))`, on as many rows at a time as keeps JAX's arrays in the cache."""
    size = max(2**15 >> n_qubits, 1)
    return jax.jit(lambda *rows: jax.lax.map(lambda row: function(*row), rows, batch_size=size))


def entanglement(states, xp):
    """The Meyer-Wallach measure of each state, in the array library `xp`."""
    n_qubits = states.shape[-1].bit_length() - 1
    purity = 0
    for wire in range(n_qubits):
        halves = states.reshape(*states.shape[:-1], 2**wire, 2, -1)
        zero, one = halves[..., 0, :], halves[..., 1, :]
        p = (zero.real**2 + zero.imag**2).sum((-2, -1))
        purity += p**2 + (1 - p) ** 2 + 2 * xp.abs((zero * one.conj()).sum((-2, -1))) ** 2
    return 2 * (1 - purity / n_qubits)


def haar_divergence(fidelities, n_qubits):
    counts, edges = np.histogram(fidelities, 75, (0, 1))
    seen, haar = counts / counts.sum(), -np.diff((1 - edges) ** (2**n_qubits - 1))
    return sum(p * np.log(p / q) for p, q in zip(seen, haar, strict=True) if p)


def fidelities(states):
    overlaps = states.conj() @ states.T
    return overlaps.real**2 + overlaps.imag**2


def quantum_fisher(state, weights):
    """The quantum Fisher matrix of the pure `state(weights)`, in JAX's forward mode."""
    psi = state(weights)
    slopes = jax.jacfwd(state)(weights).reshape(len(psi), -1)
    along = psi.conj() @ slopes
    return 4 * (slopes.conj().T @ slopes - jnp.outer(along.conj(), along)).real


def jax_goal(n_qubits):
    """The least speed-up of a sampled diagnostic."""
    return 2 if n_qubits < 8 else 3 if n_qubits < 12 else 10
