"""RY of an input on each wire, and then layers of Rot and a ring of CNOTs."""

from typing import NamedTuple

import numpy as np

N_LAYERS = 4


class Task(NamedTuple):
    """What to compute, for rows of inputs `x`.

    - "step": the loss Σ (⟨Z⟩ @ head − y)², then its gradients by the weights and by the inputs.
    - "variance": that of each weight's gradient of ⟨Z⟩ @ head. Each row has its own weights.
    - "states": the final states.
    """

    kind: str
    x: np.ndarray
    weights: np.ndarray
    head: np.ndarray
    y: np.ndarray

    @property
    def n_qubits(self):
        return self.x.shape[1]

    def diagonal(self):
        """Of the observable Z @ head."""
        diagonal = np.zeros(1)
        for weight in self.head:
            diagonal = np.add.outer(diagonal, [weight, -weight]).ravel()
        return diagonal

    def answer(self, values, by_weights, by_inputs):
        """From each row's ⟨Z⟩ @ head and its derivatives."""
        if self.kind == "variance":
            return np.var(by_weights, axis=0, ddof=1)
        errors = np.asarray(values) - self.y
        parts = np.tensordot(errors, by_weights, 1), errors[:, None] * np.asarray(by_inputs)
        return np.concatenate([[errors @ errors], *(2 * part.ravel() for part in parts)])


def ring_sources(n_qubits):
    """For each amplitude after the ring, its place before."""
    bits = list(np.indices([2] * n_qubits).reshape(n_qubits, -1))
    for wire in reversed(range(n_qubits)):
        bits[(wire + 1) % n_qubits] = bits[(wire + 1) % n_qubits] ^ bits[wire]
    return np.ravel_multi_index(bits, [2] * n_qubits)


def rot_matrices(weights, xp):
    phi, theta, omega = xp.moveaxis(weights, -1, 0) / 2
    stay, flip = (
        xp.cos(theta) * xp.exp(-1j * (omega + phi)),
        xp.sin(theta) * xp.exp(1j * (omega - phi)),
    )
    entries = xp.stack([stay, -flip.conj(), flip, stay.conj()], axis=-1)
    return entries.reshape(*stay.shape, 2, 2)


def wire_groups(n_qubits):
    """Up to four wires share one matrix product."""
    return np.array_split(np.arange(n_qubits), (n_qubits + 3) // 4)


def kronecker(matrices):
    product, *others = matrices
    for other in others:
        product = product[..., :, None, :, None] * other[..., None, :, None, :]
        product = product.reshape(*product.shape[:-4], product.shape[-4] * product.shape[-3], -1)
    return product


def group_matrices(matrices):
    """For each group, the Kronecker product of its wires' matrices, given as (..., wire, 2, k)."""
    groups = wire_groups(matrices.shape[-3])
    return [kronecker([matrices[..., wire, :, :] for wire in group]) for group in groups]


def first_states(x, first_rots, xp):
    """Before the first ring, the state is a product."""
    cos, sin = xp.cos(x / 2)[..., None, None], xp.sin(x / 2)[..., None, None]
    columns = cos * first_rots[..., :1] + sin * first_rots[..., 1:]
    return kronecker(group_matrices(columns))[..., 0]
