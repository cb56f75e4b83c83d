"""Rows of inputs and weights that between them bring out all that a circuit can do."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import pennylane as qml
import torch
from pennylane.measurements import ExpectationMP, MeasurementProcess, VarianceMP
from scipy import sparse
from torch import Tensor

from hqnn_forge._checks import to_numpy
from hqnn_forge._engine import ROW_FORMS, Circuit, NotApplicableError, split_columns, uniform_rows

# Small values escape a barren plateau, and large ones pass thresholds.
_SIZES = (0.3, 1.0, 10.0, 1000.0)
_N_PIECEWISE_DRAWS = 12


class Probes(NamedTuple):
    inputs: Tensor
    weights: dict[str, Tensor]

    def rows(self, index: slice | Tensor) -> "Probes":
        return Probes(self.inputs[index], {n: w[index] for n, w in self.weights.items()})

    def are_whole(self) -> bool:
        return not any(values.frac().any() for values in (self.inputs, *self.weights.values()))


def probe_rounds(circuit: Circuit, is_smooth: bool) -> Iterator[Probes]:
    """Two generic rows, which settle most questions, and then rows of every size and sign."""
    tensors = [circuit.weights[name] for name in circuit.trainable]
    width = circuit.n_features + sum(tensor.numel() for tensor in tensors)
    generator = torch.Generator().manual_seed(0)

    def uniform(n_rows: int) -> Tensor:
        return uniform_rows(n_rows, width, 1, generator)

    def split(table: Tensor) -> Probes:
        weights = split_columns(table[:, circuit.n_features :], tensors)
        named = dict(zip(circuit.trainable, weights, strict=True))
        return Probes(table[:, : circuit.n_features], named)

    def on_data(inputs: Tensor) -> Probes:
        return split(math.pi * uniform(len(inputs)))._replace(inputs=inputs)

    # Data may reach a domain, a branch or an index that no draw does.
    takes_data = circuit.has_data and not hasattr(circuit.layer, "prepare_inputs")
    yield split(math.pi * uniform(2))
    if is_smooth:
        yield split(torch.cat([size * uniform(1) for size in _SIZES]))
        if takes_data:
            yield on_data(circuit.data_rows[:: max(len(circuit.data_rows) // 4, 1)])
        return
    whole = [torch.zeros(1, width, dtype=torch.float64)]
    for size in (math.pi, *_SIZES):
        mixed, positive = size * uniform(_N_PIECEWISE_DRAWS), size * (3 + uniform(1)) / 4
        is_input = torch.arange(width) < circuit.n_features
        opposed = torch.where(is_input, positive, -positive)
        if size in (math.pi, 1.0):
            whole.append(mixed.round())
        yield split(torch.cat([mixed, positive, -positive, opposed, -opposed]))
    yield split(torch.cat(whole))
    if takes_data and circuit.data_inputs:
        yield on_data(circuit.data_inputs(True))


def results_where_accepted(
    circuit: Circuit, probes: Probes, run: Callable[[Probes], Tensor]
) -> Iterator[Tensor]:
    """`run` of the probes in blocks, leaving out the rows that the layer refuses in every form."""
    for block in circuit.blocks(len(probes.inputs)):
        yield from _accepted(probes.rows(block), run)


def _accepted(probes: Probes, run: Callable[[Probes], Tensor]) -> Iterator[Tensor]:
    for form in ROW_FORMS:
        try:
            result = run(probes._replace(inputs=form(probes.inputs)))
        except (NotApplicableError, MemoryError):
            raise
        except Exception:  # a layer may refuse a row in any way it likes
            continue
        yield result
        return
    if (half := len(probes.inputs) // 2) > 0:
        yield from _accepted(probes.rows(slice(half)), run)
        yield from _accepted(probes.rows(slice(half, None)), run)


def output_size(measurement: MeasurementProcess) -> float:
    """About the largest value that a measurement can give, which sets its rounding error."""
    observable = measurement.obs
    if observable is None:
        return 1.0
    values = observable.data if observable.pauli_rep is None else observable.pauli_rep.values()
    size = max((_largest(value) for value in values), default=0.0) or 1.0
    return size**2 if isinstance(measurement, VarianceMP) else size


def output_spread(measurement: MeasurementProcess) -> float:
    """As `output_size`, but without the observable's constant part, which no gradient sees."""
    observable = measurement.obs
    if observable is None or isinstance(observable, qml.Projector):
        return 1.0
    if observable.pauli_rep is not None:
        size = max((_largest(c) for word, c in observable.pauli_rep.items() if word), default=0.0)
    elif isinstance(observable, qml.SparseHamiltonian) or len(observable.wires) <= 10:
        with qml.QueuingManager.stop_recording():
            is_sparse = isinstance(observable, qml.SparseHamiltonian)
            given = observable.sparse_matrix() if is_sparse else to_numpy(qml.matrix(observable))
        matrix = sparse.csr_array(given)
        size = _largest(matrix - matrix.diagonal().mean() * sparse.eye_array(matrix.shape[0]))
    else:
        return output_size(measurement)
    return (size or 1.0) ** (2 if isinstance(measurement, VarianceMP) else 1)


def shot_spread(measurement: MeasurementProcess) -> float:
    """About the standard deviation of one shot, to which every term of a sum adds."""
    words = None if measurement.obs is None else measurement.obs.pauli_rep
    if words is None or not isinstance(measurement, ExpectationMP):
        return output_spread(measurement)
    return math.hypot(*(_largest(c) for word, c in words.items() if word)) or 1.0


def _largest(value: object) -> float:
    return float(abs(value if hasattr(value, "nnz") else to_numpy(value)).max())  # type: ignore[arg-type]
