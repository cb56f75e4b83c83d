"""Final measurements as real, differentiable outputs."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import pennylane as qml
import torch
from pennylane.measurements import (
    CountsMP,
    ExpectationMP,
    MeasurementProcess,
    MeasurementTransform,
    ProbabilityMP,
    SampleMP,
    StateMP,
)
from scipy import sparse
from torch import Tensor

from hqnn_forge._engine.errors import NotApplicableError
from hqnn_forge._engine.isolation import patched


def has_real_outputs(measurements: Sequence[MeasurementProcess]) -> bool:
    others = StateMP, SampleMP, CountsMP, MeasurementTransform
    return not any(isinstance(m, others) for m in measurements)


def check_real_outputs(measurements: Sequence[MeasurementProcess]) -> None:
    if not has_real_outputs(measurements):
        raise NotApplicableError(
            "the circuit returns states or samples; this needs expectations or probabilities"
        )


def side_by_side(results: Sequence[Any], n_rows: int) -> Tensor:
    columns = [torch.as_tensor(r).real.to("cpu", torch.float64) for r in results]
    return torch.cat([column.reshape(n_rows, -1) for column in columns], dim=1)


def _is_sparse(measurement: MeasurementProcess) -> bool:
    """PennyLane measures such an observable in SciPy, out of autograd's sight."""
    return measurement.obs is not None and any(map(sparse.issparse, measurement.obs.data))


def for_backpropagation(m: MeasurementProcess, wires: Sequence[Hashable]) -> MeasurementProcess:
    """The same measurement, in a form that any of PennyLane's simulators gives a gradient for."""
    with qml.QueuingManager.stop_recording():
        if _is_sparse(m):
            return type(m)(qml.Hermitian(m.obs.sparse_matrix().toarray(), m.wires))
        if type(m) is ProbabilityMP and not m.wires:
            return ProbabilityMP(wires=qml.wires.Wires(wires))
    return m


_pennylane_probabilities = ProbabilityMP.process_density_matrix


def smooth_probabilities() -> AbstractContextManager[None]:
    """PennyLane takes the roots of a density matrix's diagonal, whose gradient is NaN at 0."""
    return patched(ProbabilityMP, "process_density_matrix", _diagonal_probabilities)


def _diagonal_probabilities(self: ProbabilityMP, density_matrix: Any, wire_order: Any) -> Any:
    if not isinstance(density_matrix, Tensor):
        return _pennylane_probabilities(self, density_matrix, wire_order)
    diagonal = density_matrix.diagonal(dim1=-2, dim2=-1).real
    places = [wire_order.index(wire) for wire in self.wires or wire_order]
    sums = _by_outcome(diagonal, places, len(wire_order)).sum(dim=-1)
    return sums - sums.detach().clamp(max=0)  # rounding must not make one negative


def _by_outcome(entries: Tensor, places: Sequence[int], n_wires: int) -> Tensor:
    """Entries for each basis state, as (..., outcome on the wires at `places`, the rest)."""
    axes = [1 + place for place in places]
    cube = entries.reshape(-1, *[2] * n_wires).movedim(axes, [*range(1, len(axes) + 1)])
    return cube.reshape(*entries.shape[:-1], 2 ** len(axes), -1)


def measure_states(
    measurements: Sequence[MeasurementProcess], states: Tensor, index: Mapping[Hashable, int]
) -> Tensor:
    """The outputs for final states, whose wires are at the positions in `index`."""
    check_real_outputs(measurements)

    def measure(m: MeasurementProcess) -> Any:
        if _is_sparse(m):
            return _measure_sparse(m, states, list(index))
        if type(m) is ProbabilityMP and m.obs is None:  # PennyLane's takes longer than the circuit
            places = [index[wire] for wire in m.wires or index]
            parts = torch.view_as_real(_by_outcome(states, places, len(index))).flatten(2)
            return (parts * parts).sum(dim=2)
        cube = states.reshape(-1, *[2] * len(index))
        return qml.devices.qubit.measure(m.map_wires(index), cube, is_state_batched=True)

    with qml.QueuingManager.stop_recording():
        results = list(map(measure, measurements))
    return side_by_side(results, len(states))


def measure_density_matrices(
    measurements: Sequence[MeasurementProcess], states: Tensor, index: Mapping[Hashable, int]
) -> Tensor:
    """As `measure_states`, for flattened density matrices."""
    check_real_outputs(measurements)
    cube = states.reshape(-1, *[2] * (2 * len(index)))
    with qml.QueuingManager.stop_recording(), smooth_probabilities():
        own = [for_backpropagation(m, list(index)).map_wires(index) for m in measurements]
        results = [qml.devices.qubit_mixed.measure(m, cube, True) for m in own]
    return side_by_side(results, len(states))


def _measure_sparse(m: MeasurementProcess, states: Tensor, wires: list[Hashable]) -> Tensor:
    matrix = m.obs.sparse_matrix(wire_order=wires).tocoo()
    rows, columns = (torch.tensor(index).long() for index in (matrix.row, matrix.col))
    terms = states[:, columns] * torch.tensor(matrix.data)
    images = torch.zeros_like(states).index_add(1, rows, terms)
    mean: Tensor = torch.linalg.vecdot(states, images).real
    if isinstance(m, ExpectationMP):
        return mean
    return torch.view_as_real(images).square().sum(dim=(1, 2)) - mean.square()
