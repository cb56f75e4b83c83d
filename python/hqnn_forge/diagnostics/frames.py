"""How far a circuit's states are from a t-design, with no histogram to saturate."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from hqnn_forge import _core, _progress
from hqnn_forge._checks import check_count, check_finite
from hqnn_forge._engine import Batch, Circuit, Forward, row_blocks
from hqnn_forge._limits import MAX_PAIRED_STATES
from hqnn_forge._records import scalar_fields

from ._sampling.errors import honest_error
from ._sampling.states import Inputs, layer_circuit, sampling_states, state_sampler

HELD_BYTES = 2**30
TILE_ROWS = 768  # enough for a matrix product at full speed, on several threads
TILE_BYTES = 2**27


@dataclass(frozen=True)
class FramePotentialResult:
    """The mean of fidelity**t over all distinct pairs of random states.

    Attributes
    ----------
    value, standard_error
        The error allows for pairs that share a state. It is NaN for fewer than four states,
        and where a few close pairs make up most of the mean.
    haar_reference
        1 / C(N + t - 1, t) for N amplitudes: the value for Haar-random states, and the least.
    ratio
        `value` / `haar_reference`; nearer to 1 is more expressive.
    """

    layer_type: str
    n_qubits: int
    n_states: int
    t: int
    value: float
    standard_error: float
    haar_reference: float
    ratio: float

    def to_dict(self) -> dict[str, Any]:
        """The fields."""
        return scalar_fields(self)


def frame_potential(
    layer: nn.Module | Circuit,
    n_states: int = 1000,
    t: int = 2,
    *,
    inputs: Inputs = "random",
    generator: torch.Generator | None = None,
    X: Any = None,
    circuit: str | None = None,
    forward: Forward | None = None,
) -> FramePotentialResult:
    """The frame potential of a layer's states, which ranks circuits at any width.

    Parameters
    ----------
    layer, inputs, generator, X, circuit, forward
        As for `expressibility`.
    n_states
        The number of states, at least 2. About 1 GB of them is held; the rest are made again.
    t
        The power of the fidelity.

    Examples
    --------
    >>> from hqnn_forge.encoding import QuantumEncodingLayer
    >>> round(frame_potential(QuantumEncodingLayer(3, 4)).ratio, 1)
    1.0
    """
    found = layer_circuit(layer, X, circuit, forward)
    n_states, t = check_count("n_states", n_states, 2, MAX_PAIRED_STATES), check_count("t", t)
    with sampling_states(found, inputs) as fixed:
        state_bytes = 16 * 2**found.n_qubits
        # The count is at least 2**min(t, N − 1), so a huge one need not be worked out.
        is_huge = min(t, 2**found.n_qubits - 1) > 500
        haar = 0 if is_huge else 1 / math.comb(2**found.n_qubits + t - 1, t)
        if haar < 1e-150:  # its square must not underflow
            raise ValueError(f"t is too large for {found.n_qubits} qubits, got {t}")
        blocks = row_blocks(
            n_states, max(state_bytes, found.row_bytes // found.block_scale), TILE_BYTES
        )
        bind = state_sampler(found, fixed, blocks, generator)
        sums, squares = np.zeros(n_states), 0.0
        for rows, columns, fidelities in _fidelity_tiles(bind, blocks, state_bytes):
            fidelities **= t
            if rows == columns:
                np.fill_diagonal(fidelities, 0)
            else:
                sums[rows] += fidelities.sum(axis=1)
            sums[columns] += fidelities.sum(axis=0)
            squares += (1 + (rows != columns)) * np.einsum("ij,ij->", fidelities, fidelities)
        check_finite("the states' fidelities", sums)
    value = float(sums.sum()) / math.perm(n_states, 2)
    return FramePotentialResult(
        layer_type=type(layer).__name__,
        n_qubits=found.n_qubits,
        n_states=n_states,
        t=t,
        value=value,
        standard_error=honest_error(value, _pair_mean_error(sums, squares)),
        haar_reference=haar,
        ratio=value / haar,
    )


def _fidelity_tiles(
    bind: Callable[[int], Batch], blocks: list[slice], state_bytes: int
) -> Iterator[tuple[slice, slice, NDArray[Any]]]:
    """The upper triangle of the matrix of fidelities, in tiles."""

    def tiles(block: int) -> Iterator[tuple[slice, NDArray[Any]]]:
        start = blocks[block].start
        for states in bind(block).states().split(TILE_ROWS):
            yield slice(start, start := start + len(states)), states.numpy(force=True)

    groups = row_blocks(len(blocks), blocks[0].stop * state_bytes, HELD_BYTES)
    n_done, n_pairs = 0, blocks[-1].stop ** 2 / 2
    with _progress.task("Frame potential") as update:
        for group in groups:
            held: list[tuple[slice, NDArray[Any]]] = []
            for block in range(group.start, len(blocks)):
                for columns, right in tiles(block):
                    if block < group.stop:
                        held.append((columns, right))
                    for rows, left in held:
                        fidelities = np.empty((len(left), len(right)))
                        _core.fidelities(fidelities, left, None if left is right else right)
                        yield rows, columns, fidelities
                        n_done += fidelities.size
                    update(min(n_done / n_pairs, 1))


def _pair_mean_error(sums: NDArray[np.float64], squares: float) -> float:
    """Hoeffding's variance of a mean over pairs, from unbiased estimates of its two parts.

    `sums` holds each state's sum over its partners, and `squares` is over all ordered pairs.
    """
    n = len(sums)
    if n < 4:
        return math.nan
    sharing_one = float(np.square(sums).sum()) - squares
    disjoint = float(sums.sum()) ** 2 - 4 * sharing_one - 2 * squares
    squared_mean = disjoint / math.perm(n, 4)
    of_a_state = max(sharing_one / math.perm(n, 3) - squared_mean, 0)
    of_a_pair = max(squares / math.perm(n, 2) - squared_mean, 0)
    return math.sqrt((4 * (n - 2) * of_a_state + 2 * of_a_pair) / math.perm(n, 2))
