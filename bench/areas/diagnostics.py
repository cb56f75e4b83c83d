"""The sampled diagnostics, beside warm JAX and beside a Lightning QNode called once a draw.

Every side makes the same draws, inside the timed call.
"""

import functools
import math

import numpy as np
import pennylane as qml
import torch

from bench.harness import Case, Rival, best_time, duration
from bench.memory import peak_megabytes
from bench.rivals import in_chunks, jax, jnp, on_jax, qnode
from hqnn_forge import diagnostics
from hqnn_forge.encoding import QuantumEncodingLayer

SHAPES = [(4, 2), (5, 3), (7, 2), (8, 2), (9, 3), (12, 2)]  # qubits, layers
N_CIRCUITS, N_LOOPED, N_THETA = 2000, 20, 20


def state_draws(layer, count):
    rand = functools.partial(torch.rand, dtype=torch.float64, generator=torch.manual_seed(0))
    X = (2 * rand(count, layer.n_qubits) - 1) * math.pi
    return X.numpy(), (2 * math.pi * rand(count, *layer.qlayer.weights.shape)).numpy()


def angle_draws(layer, count, n_inputs):
    shape = layer.qlayer.weights.shape
    table = torch.rand(count, shape.numel() + n_inputs, generator=torch.manual_seed(0))
    W, X = 2 * math.pi * table[:, : shape.numel()], (2 * table[:, shape.numel() :] - 1) * math.pi
    return X.double().numpy(), W.double().reshape(count, *shape).numpy()


def entanglement(state, xp):
    n_qubits = len(state).bit_length() - 1
    purity = 0
    for wire in range(n_qubits):
        halves = state.reshape(2**wire, 2, -1)
        zero, one = halves[:, 0], halves[:, 1]
        p = (zero.real**2 + zero.imag**2).sum()
        purity += p**2 + (1 - p) ** 2 + 2 * xp.abs((zero * one.conj()).sum()) ** 2
    return 2 * (1 - purity / n_qubits)


def beside(n_qubits, function, finish, looped, share):
    """`finish(jitted)` is JAX's whole job; XLA likes either one batch or cache-sized chunks."""
    ways = {"JAX": in_chunks(function, n_qubits)}
    if n_qubits <= 7:
        ways["JAX, one batch"] = jax.jit(jax.vmap(function))
    runs = {name: functools.partial(finish, jitted) for name, jitted in ways.items()}
    rivals = [Rival(runs, 2 if n_qubits <= 7 else 3 if n_qubits < 12 else 10)]
    return rivals + [Rival({"Lightning QNode loop": looped}, 100, share)] * (n_qubits <= 8)


def expressibility(layer):
    state, plain = on_jax(layer, qml.state), qnode(layer, "lightning.qubit", qml.state)
    n_pairs = N_CIRCUITS // 2

    def finish(jitted):
        X, W = state_draws(layer, N_CIRCUITS)
        return np.asarray(jitted(X[:n_pairs], W[:n_pairs], X[n_pairs:], W[n_pairs:]))

    X, W = state_draws(layer, N_CIRCUITS)
    pairs = [(k, n_pairs + k) for k in range(N_LOOPED)]
    return lambda: diagnostics.expressibility(layer, n_pairs).fidelities, beside(
        layer.n_qubits,
        lambda x, w, y, v: jnp.abs(jnp.vdot(state(x, w), state(y, v))) ** 2,
        finish,
        lambda: [abs(np.vdot(plain(X[i], W[i]), plain(X[j], W[j]))) ** 2 for i, j in pairs],
        N_LOOPED / n_pairs,
    )


def entangling_capability(layer):
    state, plain = on_jax(layer, qml.state), qnode(layer, "lightning.qubit", qml.state)
    X, W = state_draws(layer, N_CIRCUITS)
    return lambda: diagnostics.entangling_capability(layer, N_CIRCUITS).values, beside(
        layer.n_qubits,
        lambda x, w: entanglement(state(x, w), jnp),
        lambda jitted: np.asarray(jitted(*state_draws(layer, N_CIRCUITS))),
        lambda: [entanglement(plain(X[i], W[i]), np) for i in range(N_LOOPED)],
        N_LOOPED / N_CIRCUITS,
    )


def gradient_variance(layer):
    def first():
        return qml.expval(qml.Z(0))

    plain = qnode(layer, "lightning.qubit", first, interface="torch", diff_method="adjoint")
    draws = functools.partial(angle_draws, layer, n_inputs=layer.n_qubits)

    def looped():
        X, W = map(torch.tensor, draws(N_LOOPED))
        slopes = [
            torch.autograd.grad(plain(x, w), w)[0]
            for x, w in zip(X, W.requires_grad_(), strict=True)
        ]
        return torch.stack(slopes).var(dim=0)

    rivals = beside(
        layer.n_qubits,
        jax.grad(on_jax(layer, first), argnums=1),
        lambda jitted: np.asarray(jitted(*draws(N_CIRCUITS))).var(axis=0, ddof=1),
        looped,
        N_LOOPED / N_CIRCUITS,
    )

    def ours(count=N_CIRCUITS):
        return diagnostics.gradient_variance(layer, count).per_parameter

    return ours, with_small_answer(rivals, lambda: ours(N_LOOPED))


def effective_dimension(layer):
    n_rows = N_CIRCUITS // N_THETA if layer.n_qubits < 12 else 10
    X = np.random.default_rng(0).uniform(-3, 3, (n_rows, layer.n_qubits))
    plain = qnode(layer, "lightning.qubit", interface="autograd", diff_method="adjoint")
    plain_jacobian = qml.jacobian(lambda x, w: qml.numpy.stack(plain(x, w)), argnums=1)

    def spectrum(jacobians, n_draws):
        J = np.asarray(jacobians).reshape(n_draws, -1, layer.qlayer.weights.numel())
        values = np.linalg.eigvalsh(J.mT @ J)[:, ::-1]
        return values.mean(axis=0) / values.mean()

    def finish(jitted):
        W = angle_draws(layer, N_THETA, 0)[1]
        return spectrum(jitted(np.tile(X, (N_THETA, 1)), W.repeat(n_rows, axis=0)), N_THETA)

    def looped():
        return spectrum([plain_jacobian(x, angle_draws(layer, 1, 0)[1][0]) for x in X[:10]], 1)

    def ours(rows=X, n_draws=N_THETA):
        result = diagnostics.effective_dimension(layer, rows, n_data=1000, n_theta_samples=n_draws)
        return result.mean_normalized_spectrum

    jacobian = jax.jacrev(on_jax(layer), argnums=1)
    rivals = beside(layer.n_qubits, jacobian, finish, looped, 10 / (N_THETA * n_rows))
    return ours, with_small_answer(rivals, lambda: ours(X[:10], 1))


def with_small_answer(rivals, answer):
    return [r if r.share == 1 else Rival(r.ways, r.goal, r.share, answer) for r in rivals]


def cases():
    for measure in (expressibility, entangling_capability, gradient_variance, effective_dimension):
        for n_qubits, n_layers in SHAPES:
            work = f"`{measure.__name__}`, {n_qubits} qubits x {n_layers} layers"
            # The torch interface of a Lightning QNode rounds gradients to float32.
            tolerance = {"rtol": 1e-6, "atol": 1e-10}
            yield Case(work, *measure(QuantumEncodingLayer(n_qubits, n_layers)), tolerance)


def notes():
    layer = QuantumEncodingLayer(8, 2)
    small_calls = {
        "expressibility": lambda: diagnostics.expressibility(layer, 2).expressibility,
        "entangling_capability": lambda: diagnostics.entangling_capability(layer, 2).values,
        "gradient_variance": lambda: diagnostics.gradient_variance(layer, 2).total_variance,
        "effective_dimension": lambda: (
            diagnostics.effective_dimension(
                layer, torch.ones(2, 8), n_data=100, n_theta_samples=2
            ).effective_dimension
        ),
    }
    for name, call in small_calls.items():
        yield f"- Fixed cost of `{name}`, 8 qubits x 2 layers: {duration(best_time(call)[1])}"
    setup = "from hqnn_forge.diagnostics import expressibility\n"
    setup += "from hqnn_forge.encoding import QuantumEncodingLayer"
    peak = peak_megabytes(setup, "expressibility(QuantumEncodingLayer(16, 2))")
    yield f"- `expressibility`, 16 qubits, 5,000 pairs: {peak:.0f} MB above the imports"
