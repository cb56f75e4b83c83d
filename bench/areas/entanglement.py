"""Meyer-Wallach over batches of states."""

from functools import partial

import numpy as np
import torch

from bench.harness import Case, Rival
from bench.threads import let_pools_sleep, on_one_thread
from hqnn_forge import _core

AMPLITUDES = 2**21  # 32 MB a batch


def with_torch(states):
    """Each qubit's reduced state from elementwise products."""
    n_qubits = states.shape[1].bit_length() - 1
    populations = states.real**2 + states.imag**2
    norms = populations.sum(1)
    determinants = 0
    for qubit in range(n_qubits):
        shape = (len(states), 2**qubit, 2, -1)
        low, high = states.view(shape).unbind(2)
        one = populations.view(shape)[:, :, 1].sum((1, 2))
        determinants += (norms - one) * one - (low * high.conj()).sum((1, 2)).abs() ** 2
    return 4 * determinants / norms**2 / n_qubits


def random_states(n_amplitudes, n_qubits):
    parts = np.random.default_rng(0).random((n_amplitudes >> n_qubits, 2 << n_qubits))
    return parts.view(np.complex128)


def cases():
    for n_qubits in (4, 6, 8, 10, 14, 18):
        states = random_states(AMPLITUDES, n_qubits)
        let_pools_sleep()
        yield Case(
            f"meyer_wallach, {len(states):,} states of {n_qubits} qubits",
            partial(_core.meyer_wallach, states),
            [Rival({"batched torch": partial(with_torch, torch.from_numpy(states))}, goal=20)],
        )
    for n_qubits in (12, 18, 24):
        states = random_states(2**24, n_qubits)
        ours = partial(_core.meyer_wallach, states)
        let_pools_sleep()
        yield Case(
            f"meyer_wallach, {len(states):,} x {n_qubits} qubits, all threads",
            ours,
            [Rival({"one thread": partial(on_one_thread, ours)}, goal=1.8)],
        )
