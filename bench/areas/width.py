"""Circuits that no state vector holds. Walks give estimates, which must agree to within 5%."""

from functools import partial

import numpy as np
import pennylane as qml
import torch

from bench.harness import Case, Rival, best_time
from bench.wide_circuits import brick_wall, z_of
from hqnn_forge import _core, as_layer, diagnose, diagnostics

ESTIMATES = {"rtol": 0.05, "atol": 0}
KERNEL_SHAPE, KERNEL_WALKS = (12, 6), 2**22


def variance(layer, *args, **options):
    return diagnostics.gradient_variance(layer, *args, **options).total_variance


def beside_simulation():
    layer = brick_wall(12, 6, z_of(6))
    pilot = diagnostics.gradient_variance(layer, 2000)
    n_draws = round(2000 * (pilot.total_variance_error / pilot.total_variance / 0.01) ** 2)
    rival = Rival({"our simulation": partial(variance, layer, n_draws)}, 20)
    ours = partial(variance, layer, method="walk")
    return Case("`gradient_variance` to 1%, by walks, 12×6", ours, [rival], ESTIMATES)


def kernel():
    """One core's walks, and the number of gates in the light cone, which it alone applies."""
    (n, depth), kind = KERNEL_SHAPE, _core.WalkGate
    gates = [(kind.ROTATION, [[(wire, "X")]], 0) for wire in range(n)]
    for layer in range(depth):
        gates += [(kind.ROTATION, [[(wire, axis)]], 1) for wire in range(n) for axis in "YZ"]
        gates += [(kind.CZ, [[(w, "Z"), (w + 1, "Z")]], 0) for w in range(layer % 2, n - 1, 2)]
    laws = [(np.arange(8) * np.pi / 4 + 0.3, [1 / 8] * 8, slope) for slope in (0, 1)]
    cost = [[(wire, "X") for wire in range(n)]]  # which every gate can reach
    walker = _core.Walker(n, gates, laws, np.empty((0, 0)), [], cost, [1], [], False)

    def run():
        before = _core.set_local_thread_count(1)
        total = walker.walk(KERNEL_WALKS, 0).total_variance
        _core.set_local_thread_count(before)
        return total

    return run, len(gates)


def packed_walks(words=2**11):
    """The same in NumPy, with 64 walks in a word, and blocks that stay in the cache."""
    (n, depth), source, total = KERNEL_SHAPE, np.random.SFC64(0), 0
    for _ in range(KERNEL_WALKS // (64 * words)):
        z = np.zeros((n, words), np.uint64)
        x, met = ~z, []
        for layer in reversed(range(depth)):
            left, right = slice(layer % 2, n - 1, 2), slice(layer % 2 + 1, n, 2)
            z[left] ^= x[right]
            z[right] ^= x[left]
            z ^= x & source.random_raw(x.shape)
            met += [x.copy(), x ^ z]
            turns = met[-1] & source.random_raw(x.shape)
            x ^= turns
            z ^= turns
        alive = ~np.bitwise_or.reduce(x ^ (z & source.random_raw(x.shape)))
        total += sum(int(np.bitwise_count(own & alive).sum()) for own in met)
    return total / KERNEL_WALKS


def lie_case(n):
    def gates(angles):
        chain = [qml.IsingZZ(angles[wire], [wire, wire + 1]) for wire in range(n - 1)]
        return chain + [qml.RX(angles[n + wire], wire) for wire in range(n)]

    @qml.qnode(qml.device("default.qubit", wires=n))
    def circuit(weights):
        gates(weights)
        return qml.expval(qml.Z(0))

    layer = as_layer(circuit, {"weights": 2 * n})
    words = [next(iter(op.generator().pauli_rep)) for op in gates([0.0] * 2 * n)]
    rival = Rival({"`qml.lie_closure`": lambda: len(qml.lie_closure(words, pauli=True))}, 50)
    work = f"`lie_dimension`, Ising chain, {n * (2 * n - 1):,} words"
    return Case(work, lambda: diagnostics.lie_dimension(layer).dimension, [rival], processes=True)


def step_case(n):
    layer, X = brick_wall(n, 3), torch.rand(32, n)
    return Case(f"Training step, {n}×3, 32 rows", lambda: layer(X).sum().backward(), [])


def cases():
    yield beside_simulation()
    rival = Rival({"bit-packed NumPy": packed_walks}, 5)
    yield Case("The walk kernel, 12×6, one core", kernel()[0], [rival], {"rtol": 0.15, "atol": 0})
    for n, limit in ((100, 2), (1000, 20)):
        ours = partial(variance, brick_wall(n, 20, z_of(n // 2)))
        yield Case(f"`gradient_variance`, {n:,}×20", ours, [], limit=limit, processes=True)
    ours = partial(diagnose, brick_wall(156, 10))
    yield Case("`diagnose`, 156×10", ours, [], limit=15, processes=True)
    yield lie_case(22)
    yield step_case(127)


def notes():
    run, n_gates = kernel()
    rate = KERNEL_WALKS * n_gates / best_time(run)[1] / 1e9
    yield f"- The walk kernel does {rate:.0f} billion walk-gates a second; the goal is 100."
