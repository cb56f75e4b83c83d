"""State kernels, the measures of kernels and states, and the path kernel's matrix product."""

from functools import partial

import numpy as np
import pennylane as qml
import torch
from scipy.linalg import inv, sqrtm
from scipy.linalg.blas import dgemm
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel

from bench.harness import SMALL_CALL, Case, Rival
from bench.rivals import entanglement, fidelities, in_chunks, on_jax, qnode
from bench.subjects import N_CIRCUITS, rows_for, subject, weights_of
from hqnn_forge import _core, diagnostics, kernels

rng = np.random.default_rng(0)


def random_states(count, n_qubits):
    states = rng.normal(size=(count, 2 << n_qubits)).view(np.complex128)
    return states / np.linalg.norm(states, axis=1, keepdims=True)


def in_both_libraries(function, array):
    return {
        "NumPy": partial(function, array),
        "torch": partial(function, torch.from_numpy(array)),
    }


def state_cases(kind, n_qubits, n_rows):
    """The rivals simulate each row once too; `qml.kernels` would run a circuit for each pair."""
    layer, name = subject(kind, n_qubits, 2)
    weights, X = weights_of(layer), rows_for(layer, n_rows)
    ways = {"default.qubit": partial(qnode(layer, "default.qubit", qml.state), X, weights)}
    is_tiny = n_rows < 8
    if not is_tiny:
        state = on_jax(layer, qml.state)
        jitted = in_chunks(lambda x: state(x, weights), n_qubits)
        ways["JAX"] = lambda: np.asarray(jitted(X))
        ours = partial(kernels.encoded_states, X, layer)
        goal = 2 if n_qubits < 12 else 10
        yield Case(f"`encoded_states`, {name}, {n_rows:,} rows", ours, [Rival(ways, goal)])
    whole = {name: lambda way=way: fidelities(way()) for name, way in ways.items()}
    yield Case(
        f"`quantum_kernel_matrix`, {name}, {n_rows:,} rows",
        partial(kernels.quantum_kernel_matrix, X, layer),
        [Rival(whole, None if is_tiny else 2)],
        limit=SMALL_CALL if is_tiny else None,
    )


def product_cases(n_rows=2000):
    states, F = random_states(n_rows, 6), rng.normal(size=(n_rows, 8))
    rhos = np.einsum("mi,mj->mij", *(narrow := random_states(n_rows, 4), narrow.conj()))
    flat = rhos.reshape(n_rows, -1).view(np.float64)
    for function, argument, size, ways in (
        (kernels.kernel_from_states, states, "6 qubits", in_both_libraries(fidelities, states)),
        (kernels.kernel_from_density_matrices, rhos, "4 qubits", in_both_libraries(gram, flat)),
        (diagnostics.linear_feature_kernel, F, "8 features", in_both_libraries(gram, F)),
    ):
        work = f"`{function.__name__}`, {n_rows:,} rows, {size}"
        yield Case(work, partial(function, argument), [Rival(ways, 2)])


def gram(rows):
    return rows @ rows.T


def alignment(y, K):
    labels, means = y - y.mean(), K.mean(axis=0)
    centred = K - means
    centred -= (means - means.mean())[:, None]
    return labels @ K @ labels / (np.linalg.norm(centred) * (labels @ labels))


def difference(classical, quantum):
    ridged = classical + 1e-2 * np.eye(len(classical))
    return np.linalg.norm(sqrtm(quantum) @ sqrtm(classical) @ inv(ridged), 2)


def measure_cases():
    X = rng.normal(size=(2000, 8))
    for size in (100, 400):
        pair = rbf_kernel(X[:size]), laplacian_kernel(X[:size])
        rival = Rival({"SciPy sqrtm": partial(difference, *pair)}, goal=2)
        ours = partial(kernels.geometric_difference, *pair)
        yield Case(f"`geometric_difference`, {size} rows", ours, [rival])
    for size in (200, 2000):
        K, y = rbf_kernel(X[:size]), 1.0 * (X[:size, 0] > 0)
        goal, limit = (2, None) if size > 200 else (None, SMALL_CALL)
        rival = Rival({"NumPy": lambda K=K: K[~np.eye(len(K), dtype=bool)].var()}, goal)
        ours = partial(kernels.kernel_concentration, K)
        yield Case(f"`kernel_concentration`, {size:,} rows", ours, [rival], limit=limit)
        rival = Rival({"NumPy": partial(alignment, y, K)}, goal)
        ours = partial(kernels.kernel_target_alignment, K, y)
        yield Case(f"`kernel_target_alignment`, {size:,} rows", ours, [rival], limit=limit)


def entanglement_case(n_qubits):
    states, share = random_states(2**21 >> n_qubits, n_qubits), 1 / 8
    leading = states[: int(len(states) * share)]
    rivals = [
        Rival({"NumPy": partial(entanglement, leading, np)}, 2, share),
        Rival({"torch": partial(entanglement, torch.from_numpy(states), torch)}, 20),
    ]
    ours = partial(diagnostics.meyer_wallach, states, n_qubits)
    work = f"`meyer_wallach`, {len(states):,} states of {n_qubits} qubits"
    return Case(work, ours, rivals)


def gram_case(n_rows, depth):
    factor = rng.normal(size=(n_rows, depth))

    def updating(add):
        kernel = np.zeros((n_rows, n_rows))

        def run():
            add(kernel)
            return kernel[0] / kernel[0, 0]  # the same after any number of calls

        return run

    def with_dgemm(K):
        dgemm(1, factor.T, factor.T, beta=1, c=K.T, trans_a=True, overwrite_c=True)

    ways = {"NumPy": lambda K: np.add(K, gram(factor), out=K), "BLAS dgemm": with_dgemm}
    rival = Rival({name: updating(add) for name, add in ways.items()}, goal=1)
    ours = updating(lambda K: _core.add_gram(K, factor))
    return Case(f"K += A Aᵀ in `_core`, {n_rows:,} × {depth:,}", ours, [rival])


def cases():
    for size in (4, 4), (4, N_CIRCUITS), (9, N_CIRCUITS), (12, 128):
        yield from state_cases("re-uploading", *size)
    yield from state_cases("IQP", 5, N_CIRCUITS)
    yield from product_cases()
    yield from measure_cases()
    for n_qubits in (4, 9, 18):
        yield entanglement_case(n_qubits)
    for shape in (100, 2000), (1000, 2000), (3000, 20):
        yield gram_case(*shape)
