"""The sampled diagnostics. Every side makes the same draws, inside the timed call."""

from functools import partial

import numpy as np
import pennylane as qml
import torch

from bench.harness import SMALL_CALL, Case, Rival, partly
from bench.rivals import (
    entanglement,
    first_z,
    in_chunks,
    jax,
    jax_goal,
    jnp,
    n_wires,
    on_jax,
    qnode,
)
from bench.subjects import N_CIRCUITS, angle_draws, state_draws, subject
from hqnn_forge import diagnostics

N_LOOPED = 16
# The torch interface of a Lightning QNode rounds gradients to float32.
TOLERANCE = {"rtol": 1e-5, "atol": 1e-9}


def jax_ways(layer, function, finish):
    """`finish(jitted, count)` is the whole job. XLA likes one batch or cache-sized chunks."""
    jitted = {"JAX": in_chunks(function, n_wires(layer))}
    if 4 < n_wires(layer) <= 6:
        jitted["JAX, one batch"] = jax.jit(jax.vmap(function))
    return {name: partial(finish, run) for name, run in jitted.items()}


def state_ways(layer, reduce):
    """`reduce(states)` of the drawn states, from a broadcast QNode and from a loop."""
    whole, one = (
        qnode(layer, device, qml.state) for device in ("default.qubit", "lightning.qubit")
    )

    def broadcast(count):
        X, W = state_draws(layer, count)
        return reduce(whole(X, np.moveaxis(W, 0, -1)))

    return broadcast, lambda count: reduce(np.array(list(map(one, *state_draws(layer, count)))))


def expressibility(layer):
    state = on_jax(layer, qml.state)

    def finish(jitted, count):
        (X, Y), (W, V) = (np.split(draws, 2) for draws in state_draws(layer, count))
        return np.asarray(jitted(np.stack([X, Y], axis=1), np.stack([W, V], axis=1)))

    def fidelity(x, w):
        return jnp.abs(jnp.vdot(state(x[0], w[0]), state(x[1], w[1]))) ** 2

    return (
        lambda count: diagnostics.expressibility(layer, count // 2).fidelities,
        jax_ways(layer, fidelity, finish),
        *state_ways(layer, lambda states: abs(np.vecdot(*np.split(states, 2))) ** 2),
    )


def entangling_capability(layer):
    state = on_jax(layer, qml.state)
    return (
        lambda count: diagnostics.entangling_capability(layer, count, method="simulate").values,
        jax_ways(
            layer,
            lambda x, w: entanglement(state(x, w), jnp),
            lambda jitted, count: np.asarray(jitted(*state_draws(layer, count))),
        ),
        *state_ways(layer, partial(entanglement, xp=np)),
    )


def frame_potential(layer):
    def potential(states):
        total = sum(
            np.triu(abs(states[i : i + 256].conj() @ states[i:].T) ** 4, 1).sum()
            for i in range(0, len(states), 256)
        )
        return 2 * total / (len(states) * (len(states) - 1))

    def finish(jitted, count):
        return potential(np.asarray(jitted(*state_draws(layer, count))))

    return (
        lambda count: diagnostics.frame_potential(layer, count).value,
        jax_ways(layer, on_jax(layer, qml.state), finish),
        None,  # the work grows with the square of the count, so no rival can do a share
        None,
    )


def gradient_variance(layer):
    whole = qnode(layer, "default.qubit", first_z, interface="torch", diff_method="backprop")
    one = qnode(layer, "lightning.qubit", first_z, interface="torch", diff_method="adjoint")

    def variance(cost, count):
        X, W = map(torch.tensor, angle_draws(layer, count))
        return torch.autograd.grad(cost(X, W.requires_grad_()), W)[0].var(dim=0)

    def finish(jitted, count):
        return np.asarray(jitted(*angle_draws(layer, count))).var(axis=0, ddof=1)

    return (
        lambda count: diagnostics.gradient_variance(layer, count, method="simulate").per_parameter,
        jax_ways(layer, jax.grad(on_jax(layer, first_z), argnums=1), finish),
        partial(variance, lambda X, W: whole(X, W.movedim(0, -1)).sum()),
        partial(variance, lambda X, W: sum(map(one, X, W))),
    )


SHAPES = {
    expressibility: [
        ("angle", 4, 2),
        ("CRX", 5, 3),
        ("re-uploading", 7, 3),
        ("angle", 8, 2),
        ("angle", 12, 2),
    ],
    entangling_capability: [
        ("angle", 4, 2),
        ("angle", 3, 20),
        ("IQP", 7, 1),
        ("angle", 8, 2),
        ("amplitude", 9, 2),
    ],
    gradient_variance: [
        *[("angle", 4, 2), ("CRX", 3, 6), ("IQP", 5, 1), ("amplitude", 7, 2)],
        *[("angle", 8, 2), ("angle", 12, 2)],
    ],
    frame_potential: [("angle", 4, 2), ("angle", 8, 2)],
}


def measure_cases(measure, shape):
    layer, name = subject(*shape)
    n_qubits = shape[1]
    ours, with_jax, broadcast, looped = measure(layer)

    def case(count, rivals, limit=None):
        work = f"`{measure.__name__}`, {name}, {count:,} draws"
        return Case(work, partial(ours, count), rivals, TOLERANCE, limit)

    def beside_jax(count):
        part = N_CIRCUITS if n_qubits < 12 else N_CIRCUITS // 8
        return partly(with_jax, jax_goal(n_qubits), ours, part, count)

    rivals = [beside_jax(N_CIRCUITS)]
    loop = {"QNode loop": looped}
    if broadcast:
        part = min(N_CIRCUITS, 2**17 >> n_qubits)  # larger batches leave the cache
        rivals.append(partly({"default.qubit": broadcast}, 2, ours, part, N_CIRCUITS))
        rivals.append(partly(loop, 100 if n_qubits <= 8 else 2, ours, N_LOOPED, N_CIRCUITS))
    has_sizes = looped and shape == ("angle", 4, 2)
    if has_sizes:
        yield case(4, [partly(loop, None, ours, 4, 4)], SMALL_CALL)
    yield case(N_CIRCUITS, rivals)
    if has_sizes:
        yield case(10 * N_CIRCUITS, [beside_jax(10 * N_CIRCUITS)])


def sweep_case(widths=(2, 3, 4)):
    layers = {width: subject("angle", width, 2)[0] for width in widths}
    with_jax = [gradient_variance(layer)[1]["JAX"] for layer in layers.values()]

    def ours():
        sweep = diagnostics.gradient_variance_sweep(
            lambda width, _: layers[width], widths, n_samples=N_CIRCUITS
        )
        return [result.total_variance for result in sweep]

    rival = Rival({"JAX": lambda: [variance(N_CIRCUITS).sum() for variance in with_jax]}, 2)
    work = f"`gradient_variance_sweep`, angle 2×2 to 4×2, {N_CIRCUITS:,} draws each"
    return Case(work, ours, [rival], TOLERANCE)


def cases():
    for measure, shapes in SHAPES.items():
        for shape in shapes:
            yield from measure_cases(measure, shape)
    yield sweep_case()
