"""Training the paper's circuit and building its path kernel."""

from functools import partial

import numpy as np
import pennylane as qml
import torch

from bench.harness import Case, Rival
from bench.memory import peak_megabytes
from bench.rivals import in_chunks, jax, jnp, on_jax, qnode
from hqnn_forge.datasets import gaussian_xor_mixture
from hqnn_forge.encoding import IsingEncodingLayer
from hqnn_forge.kernels import WeightPath, path_kernel, train_path

N_ROWS, N_STEPS, LR = 32, 40, 0.1
# Qubits, layers, epochs, and the gain over JAX that training should have.
GRID = [(3, 10, 1000, 2), (4, 10, 1000, 2), (5, 20, 200, 3), (6, 20, 200, 3), (8, 20, 50, 4)]
GRID += [(10, 20, 10, 4)]
# Adam amplifies rounding errors, so only the first epochs of two trainings can be compared.
COMPARED_EPOCHS = 10
TOLERANCE = {"rtol": 0, "atol": 1e-5}  # a Lightning QNode gives torch float32 derivatives


def jax_circuits(layer):
    """The layers under `lax.scan` and, where that compiles within seconds, as one QNode too."""
    ways = {"JAX, layers scanned": scanned_circuit(layer.n_qubits)}
    if layer.n_qubits <= 4:
        whole = on_jax(layer)
        ways["JAX, one QNode"] = lambda x, weights: whole(x, weights)[0]
    return ways


def scanned_circuit(n_qubits):
    wires = range(n_qubits)
    jax_qnode = partial(
        qml.qnode, qml.device("default.qubit", wires=wires), interface="jax", diff_method="backprop"
    )

    @jax_qnode()
    def encode(x):
        qml.AngleEmbedding(x, wires, rotation="Y")
        return qml.state()

    @jax_qnode()
    def layer(state, angles):
        qml.StatePrep(state, wires)
        for wire in wires:
            qml.IsingZZ(angles[0], [wire, (wire + 1) % n_qubits])
        for wire in wires:
            qml.RX(angles[1], wire)
        return qml.state()

    def circuit(x, weights):
        state, _ = jax.lax.scan(lambda state, w: (layer(state, w), None), encode(x), weights)
        upper, lower = (state.real**2 + state.imag**2).reshape(2, -1).sum(axis=1)
        return upper - lower

    return circuit


def jax_training(circuit, X, y, start, epochs):
    """The whole run as one compiled program."""
    outputs = jax.vmap(circuit, (0, None))
    gradient = jax.grad(lambda weights: -jnp.log((1 + y * outputs(X, weights)) / 2).mean())

    def adam(state, count):
        weights, mean, square = state
        slope = gradient(weights)
        mean, square = 0.9 * mean + 0.1 * slope, 0.999 * square + 0.001 * slope**2
        step = mean / (1 - 0.9**count) / (jnp.sqrt(square / (1 - 0.999**count)) + 1e-8)
        return (weights - LR * step, mean, square), weights.ravel()

    run = jax.jit(lambda w: jax.lax.scan(adam, (w, 0 * w, 0 * w), jnp.arange(1, epochs + 1))[1])
    return lambda: np.asarray(run(start))[:COMPARED_EPOCHS]


def lightning_training(circuit, X, y, start):
    """One epoch, which gives rows 0 and 1."""
    weights = torch.tensor(start, requires_grad=True)
    optimizer = torch.optim.Adam([weights], lr=LR)
    outputs = torch.stack([circuit(x, weights)[0] for x in torch.tensor(X)])
    ((1 + torch.tensor(y) * outputs) / 2).log().neg().mean().backward()
    optimizer.step()
    return np.stack([start.ravel(), weights.detach().numpy().ravel()])


def our_training(layer, X, y, start, epochs):
    layer.qlayer.weights.data = torch.tensor(start)
    return train_path(layer, X, y, epochs=epochs, lr=LR).weights[:COMPARED_EPOCHS]


def jax_kernel(circuit, X, steps):
    """As many steps at a time as keeps JAX's arrays in the cache."""
    by_rows = partial(jax.vmap(jax.grad(circuit, argnums=1), (0, None)), X)
    jacobians = in_chunks(by_rows, X.shape[1] + len(X).bit_length() - 1)

    @jax.jit
    def kernel(steps):
        J = jacobians(steps).reshape(len(steps), len(X), -1)
        return jnp.einsum("sip,sjp->ij", J, J) / len(steps)

    return lambda: np.asarray(kernel(steps))


def lightning_kernel(circuit, X, step):
    weights = torch.tensor(step, requires_grad=True)
    rows = [torch.autograd.grad(circuit(x, weights)[0], weights)[0] for x in torch.tensor(X)]
    J = torch.stack(rows).flatten(1)
    return J @ J.T


def cases():
    rng = np.random.default_rng(0)
    for n_qubits, n_layers, epochs, goal in GRID:
        layer = IsingEncodingLayer(n_qubits, n_layers).double()
        plain = qnode(layer, "lightning.qubit", diff_method="adjoint", device_vjp=True)
        X, y = gaussian_xor_mixture(N_ROWS, n_qubits)
        steps = rng.normal(size=(N_STEPS, n_layers, 2))
        size = f"{n_qubits} qubits, {n_layers} layers, {N_ROWS} rows"
        data, circuits = (X, y, steps[0]), jax_circuits(layer).items()

        rivals = [Rival({name: jax_training(f, *data, epochs) for name, f in circuits}, goal)]
        if n_qubits <= 6:
            loop = {"Lightning QNode loop": partial(lightning_training, plain, *data)}
            rivals.append(Rival(loop, goal=100, share=1 / epochs))
        ours = partial(our_training, layer, *data, epochs)
        work = f"train_path, {size}, {epochs:,} epochs"
        yield Case(work, ours, rivals, TOLERANCE)

        path = WeightPath(steps.reshape(N_STEPS, -1))
        rivals = [Rival({name: jax_kernel(f, X, steps) for name, f in circuits}, goal=5)]
        if n_qubits <= 6:
            loop = {"Lightning QNode loop": partial(lightning_kernel, plain, X, steps[0])}
            first = partial(path_kernel, layer, WeightPath(path.weights[:1]), X)
            rivals.append(Rival(loop, goal=100, share=1 / N_STEPS, our_answer=first))
        ours = partial(path_kernel, layer, path, X)
        yield Case(f"path_kernel, {size}, {N_STEPS} steps", ours, rivals, TOLERANCE)


def notes():
    setup = """import torch
from hqnn_forge.encoding import IsingEncodingLayer
from hqnn_forge.kernels import WeightPath, path_kernel"""
    arguments = "IsingEncodingLayer(4, 10), WeightPath(torch.rand(1000, 20)), torch.rand(2000, 4)"
    megabytes = peak_megabytes(setup, f"path_kernel({arguments})")
    yield f"A path kernel of 2,000 rows over 1,000 steps peaks at {megabytes:.0f} MB (goal: 300)."
