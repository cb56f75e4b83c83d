"""Wide circuits beside bare calls of Lightning's kernels, and two cores beside one."""

from functools import partial

import numpy as np
import pennylane as qml
from pennylane_lightning.lightning_qubit_ops import StateVectorC128
from threadpoolctl import threadpool_limits

from bench.areas.diagnostics import TOLERANCE, gradient_variance
from bench.areas.separation import first_distances, mean_distance, two_classes
from bench.harness import Case, Rival
from bench.rivals import torch_layer
from bench.subjects import rows_for, subject, weights_of
from hqnn_forge import _core, diagnostics, kernels


def on_one_thread(run):
    _core.set_thread_count(1)
    try:
        return run()
    finally:
        _core.set_thread_count(0)


def wide_case(kind, n_qubits, n_rows):
    """The bare side gets its list of gates for nothing."""
    layer, name = subject(kind, n_qubits, 2)
    X, record = rows_for(layer, n_rows), qml.tape.make_qscript(torch_layer(layer).qnode.func)
    circuits = [
        [(op.name, list(op.wires), list(map(float, op.data))) for op in tape.operations]
        for tape in (record(x, weights_of(layer)) for x in X)
    ]

    def bare():
        vector, states = StateVectorC128(n_qubits), np.empty((n_rows, 2**n_qubits), complex)
        for gates, state in zip(circuits, states, strict=True):
            vector.resetStateVector()
            for gate, wires, angles in gates:
                getattr(vector, gate)(wires, False, angles)
            vector.getState(state)
        return states

    ours = partial(on_one_thread, partial(kernels.encoded_states, X, layer))
    work = f"`encoded_states`, {name}, {n_rows} rows, one core"
    return Case(work, ours, [Rival({"bare Lightning": bare}, 2)])


def wide_gradient_case(n_qubits, n_draws):
    layer, name = subject("angle", n_qubits, 2)
    ours, *_, looped = gradient_variance(layer)
    rival = Rival({"Lightning's adjoint, in a QNode": partial(looped, n_draws)}, 2)
    work = f"`gradient_variance`, {name}, {n_draws} draws, one core"
    return Case(work, partial(on_one_thread, partial(ours, n_draws)), [rival], TOLERANCE)


def thread_cases():
    states = np.random.default_rng(0).random((64, 2**19)).view(np.complex128)
    runs = {
        "`separation_measures`, 30,000 × 8": partial(mean_distance, *two_classes(30_000, 8)),
        "`pairwise_distances`, 8,000 × 32": partial(first_distances, *two_classes(8_000, 32)),
        "`fisher_discriminant_ratio`, 500,000 × 32": partial(
            diagnostics.fisher_discriminant_ratio, *two_classes(500_000, 32)
        ),
        "`meyer_wallach`, 64 states of 18 qubits": partial(diagnostics.meyer_wallach, states, 18),
    }
    for work, run in runs.items():
        rival = Rival({"one thread": partial(on_one_thread, run)}, 1.8)
        yield Case(f"{work}, all threads", run, [rival])


def circuit_thread_case(n_draws=1000):
    layer, name = subject("angle", 14, 4)

    def run(n_jobs):
        return diagnostics.gradient_variance(layer, n_draws, n_jobs=n_jobs).per_parameter

    rival = Rival({"`n_jobs=1`": partial(run, 1)}, 1.7)
    work = f"`gradient_variance`, {name}, {n_draws:,} draws, all threads"
    return Case(work, partial(run, None), [rival], {"rtol": 0, "atol": 0})


def cases():
    with threadpool_limits(1):
        for shape in ("angle", 16, 64), ("CRX", 16, 64), ("angle", 18, 16), ("Ising", 18, 16):
            yield wide_case(*shape)
        yield wide_gradient_case(16, 16)
        yield wide_gradient_case(18, 2)
    yield from thread_cases()
    yield circuit_thread_case()
