"""A channel as matrices on the wires of a density matrix's rows and columns."""

import numpy as np
from numpy.typing import NDArray
from pennylane.operation import Channel

from hqnn_forge._checks import to_numpy

Matrix = NDArray[np.complex128]
Factor = tuple[Matrix | None, tuple[int, ...]]
"""A matrix, or None for a CNOT, and its wires: 0 for the row's and 1 for the column's."""

_CNOT_ORDER = {(0, 1): [0, 1, 3, 2], (1, 0): [0, 3, 2, 1]}
_ROUNDING = 2e-15


def superoperator(channel: Channel) -> Matrix:
    """Σ K ⊗ conj(K), which acts on a density matrix's row and column at once."""
    kraus = np.array([to_numpy(k) for k in channel.kraus_matrices()], np.complex128)
    action: Matrix = np.einsum("kab,kcd->acbd", kraus, kraus.conj())
    return action.reshape(kraus[0].size, -1)


def one_wire_factors(whole: Matrix) -> list[Factor] | None:
    """A one-qubit channel's superoperator as CNOTs and one-wire matrices, first applied first.

    Lightning applies eight of those in a third of the time of one two-wire matrix. This works for
    channels that keep populations apart from coherences, as Pauli noise and damping do.
    """
    order = _CNOT_ORDER[0, 1]  # after which the column's wire says which of the two an entry is
    by_parity = whole[order][:, order]
    populations, coherences = by_parity[::2, ::2], by_parity[1::2, 1::2]
    with np.errstate(all="ignore"):
        try:
            values, vectors = np.linalg.eig(np.linalg.solve(coherences, populations))
            back = np.linalg.inv(vectors)
        except np.linalg.LinAlgError:
            return None
        # Two of these make diag(values). Where the CNOTs reverse one, they make a number instead.
        half = np.sqrt(values)
        factors: list[Factor] = [
            (None, (0, 1)),
            (back, (0,)),
            (None, (1, 0)),
            (np.diag(half), (0,)),
            (None, (1, 0)),
            (coherences @ vectors * half, (0,)),
            (np.diag([1, 1 / half.prod()]), (1,)),
            (None, (0, 1)),
        ]
        return factors if np.abs(_product(factors) - whole).max() < _ROUNDING else None


def _product(factors: list[Factor]) -> Matrix:
    product = np.eye(4, dtype=np.complex128)
    for matrix, wires in factors:
        if matrix is None:
            product = product[_CNOT_ORDER[wires[0], wires[1]]]
        else:
            pair = (np.eye(2), matrix) if wires[0] else (matrix, np.eye(2))
            product = np.kron(*pair) @ product
    return product
