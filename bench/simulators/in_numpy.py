"""A layer as a few matrix products in BLAS, the ring as a gather, and the adjoint method."""

import numpy as np

from .task import (
    N_LAYERS,
    first_states,
    group_matrices,
    kronecker,
    ring_sources,
    rot_matrices,
    wire_groups,
)

CACHED_AMPLITUDES = 2**13
PAULIS = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])


def pauli_table(n_wires):
    """Takes the real view of conj(bra_i) ket_j to Im ⟨bra|P|ket⟩ for each wire's Paulis."""
    words = [
        kronecker([pauli if other == wire else np.eye(2) for other in range(n_wires)])
        for wire in range(n_wires)
        for pauli in PAULIS
    ]
    return (1j * np.conj(words)).reshape(len(words), -1).view(float).T


def slopes_of(weights, x, y, z):
    """By the angles of each Rot and by the first one's input, from the Paulis' parts after it."""
    (cos_phi, cos_theta, cos_omega) = np.moveaxis(np.cos(weights), -1, 0)
    (sin_phi, sin_theta, sin_omega) = np.moveaxis(np.sin(weights), -1, 0)
    x, y = cos_omega * x + sin_omega * y, cos_omega * y - sin_omega * x
    first_x, first_z = cos_theta * x - sin_theta * z, cos_theta * z + sin_theta * x
    return np.stack([first_z, y, z], axis=-1), (cos_phi * y - sin_phi * first_x)[:, 0]


def numpy_by_hand(task):
    n_rows, n = task.x.shape
    sources, groups = ring_sources(n), wire_groups(n)
    places = np.argsort(sources)
    diagonal = task.diagonal()[places]  # as it is before the last ring
    tables = {len(group): pauli_table(len(group)) for group in groups}
    size = max(CACHED_AMPLITUDES >> n, 1)

    def forward(x, first_rots, blocks):
        """The state after each product, which moves its wires from the front to the back."""
        kets = [first_states(x, first_rots, np)]
        for layer in range(1, N_LAYERS):
            ket = kets[-1].reshape(len(x), -1).take(sources, axis=1, mode="wrap")
            for block in (block[layer] for block in blocks):
                if block.shape == (2**n, 2**n):
                    ket = ket @ block.T
                else:
                    ket = ket.reshape(len(x), block.shape[-1], -1).mT @ block.mT
                kets.append(ket)
        return kets

    def backward(kets, blocks, parts):
        count, ket = len(parts), kets[-1].reshape(len(parts), -1)
        bra = (diagonal * ket).conj()
        values = np.einsum("ri,ri->r", bra, ket).real
        for layer in reversed(range(N_LAYERS)):
            for group, block in zip(groups[::-1], blocks[::-1], strict=True):
                shape = count, -1, 2 ** len(group)
                bra, ket = bra.reshape(shape).mT, (kets.pop() if kets else ket).reshape(shape)
                found = (bra @ ket).reshape(count, -1).view(float) @ tables[len(group)]
                parts[:, layer, group[0] : group[-1] + 1] = found.reshape(count, -1, 3)
                if layer == 0:
                    ket = ket.mT
                else:
                    bra = block[layer].mT @ bra
            if layer > 0:
                bra = bra.reshape(count, -1).take(places, axis=1, mode="wrap")
        return values

    def call():
        rots = rot_matrices(task.weights, np)
        shared = None if task.kind == "variance" else group_matrices(rots)
        states = np.empty((n_rows, 2**n), complex) if task.kind == "states" else None
        values, parts = np.empty(n_rows), np.empty((n_rows, N_LAYERS, n, 3))
        for rows in (slice(start, start + size) for start in range(0, n_rows, size)):
            own = rots if shared else rots[rows].swapaxes(0, 1)
            blocks = shared or group_matrices(own)
            kets = forward(task.x[rows], own[0], blocks)
            if states is None:
                values[rows] = backward(kets, blocks, parts[rows])
            else:
                kets[-1].reshape(-1, 2**n).take(sources, axis=1, out=states[rows], mode="wrap")
        if states is not None:
            return states
        return task.answer(values, *slopes_of(task.weights, *np.moveaxis(parts, -1, 0)))

    return call
