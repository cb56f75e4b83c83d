"""A module of its own, so that worker processes can load it without torch."""

import numpy as np
from numpy.typing import NDArray


def neighbour_fidelities(states: NDArray[np.complex128]) -> NDArray[np.float64]:
    """|⟨ψ|φ⟩|² of rows 0 and 1, rows 2 and 3, and so on."""
    overlaps: NDArray[np.complex128] = np.vecdot(states[::2], states[1::2])
    return np.minimum(overlaps.real**2 + overlaps.imag**2, 1)
