"""The standard deviations of the initialisers, for callers that draw from their own generator."""

import math

from hqnn_forge._checks import check_count, check_number


def restricted_std(n_qubits: int, n_layers: int, scale: float = math.pi) -> float:
    """The one standard deviation of a "restricted" draw."""
    check_number("scale", scale)
    return scale / math.sqrt(check_count("n_qubits", n_qubits) * check_count("n_layers", n_layers))


def block_local_stds(n_qubits: int, n_layers: int, scale: float = math.pi) -> list[float]:
    """The standard deviation of each layer of a "block_local" draw."""
    depths = range(check_count("n_layers", n_layers), 2 * n_layers)
    return [restricted_std(n_qubits, depth, scale) for depth in depths]
