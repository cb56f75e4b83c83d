"""A channel as a matrix on the wires of a density matrix's rows and columns."""

import numpy as np
from numpy.typing import NDArray
from pennylane.operation import Channel

from hqnn_forge._checks import to_numpy


def superoperator(channel: Channel) -> NDArray[np.complex128]:
    """Σ K ⊗ conj(K), which acts on a density matrix's row and column at once."""
    kraus = np.array([to_numpy(k) for k in channel.kraus_matrices()], np.complex128)
    action: NDArray[np.complex128] = np.einsum("kab,kcd->acbd", kraus, kraus.conj())
    return action.reshape(kraus[0].size, -1)
