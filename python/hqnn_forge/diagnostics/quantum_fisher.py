"""In how many directions the weights move the state itself, whatever is measured."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hqnn_forge import _core, _progress
from hqnn_forge._checks import check_fits_in_memory
from hqnn_forge._engine import (
    Circuit,
    Forward,
    NotFiniteError,
    check_finite_rows,
    circuit_of,
    model_of,
    row_blocks,
    undisturbed,
)

from ._fisher.information import descending_eigenvalues, selected_tensors, tensor_slices
from ._sampling.draws import current_values
from ._structure.samples import default_trial
from .fisher import FisherSpectrum

EMPTY_LEVEL = 1e-12  # two eigenvalues of ρ that sum to less are rounding error
ROUNDING = 1e-24  # the square of a derivative's rounding error


def quantum_fisher_matrix(
    layer: nn.Module,
    data_sample: Any = None,
    *,
    parameters: Sequence[str] | None = None,
    circuit: str | None = None,
    forward: Forward | None = None,
) -> FisherSpectrum:
    """The quantum Fisher information of a circuit's weights at their current values.

    For a pure state it is 4 Re(⟨∂ᵢψ|∂ⱼψ⟩ − ⟨∂ᵢψ|ψ⟩⟨ψ|∂ⱼψ⟩), four times the Fubini–Study metric.
    Under noise it is the mixed-state form, 2 Σ Re(⟨a|∂ᵢρ|b⟩⟨b|∂ⱼρ|a⟩) / (λₐ + λ_b).

    Parameters
    ----------
    layer
        A layer or a model.
    data_sample : array-like of shape (n_rows, n_features), optional
        The model's inputs, to average over with every call of the circuit. The default feeds the
        circuit the one row that `draw_circuit` shows: zeros, where the layer accepts them.
    parameters
        As for `fisher_information_matrix`.
    circuit, forward
        As for `circuit_summary`.

    Examples
    --------
    >>> from hqnn_forge.encoding import QuantumEncodingLayer
    >>> quantum_fisher_matrix(QuantumEncodingLayer(2, 4)).rank  # all that two qubits allow
    6
    """
    if data_sample is None:
        found = circuit_of(layer, None, circuit, forward)
        calls = [(found, found.prepare(default_trial(found).sample[None])[:, None])]
    else:
        model, data = model_of(layer, data_sample, forward, "data_sample")
        found = model.circuit(circuit)
        calls = [call for call in model.inputs_reaching(data) if call[0] in found.variants]
    tensors = selected_tensors(found.weights, parameters)
    values = current_values(found, list(tensors))
    total, n_runs = torch.zeros((), dtype=torch.float64), 0
    for variant in dict.fromkeys(variant for variant, _ in calls):
        inputs = torch.cat([rows for own, rows in calls if own is variant], dim=1)
        try:
            total = total + summed_information(variant, inputs.flatten(0, 1), values)
        except NotFiniteError as error:
            raise NotFiniteError(error.row // inputs.shape[1]) from None
        n_runs += inputs.shape[:2].numel()
    return FisherSpectrum(
        layer_type=type(layer).__name__,
        likelihood="quantum",
        n_params=len(total),
        n_data=len(calls[0][1]),
        matrix=total / n_runs,
        eigenvalues=descending_eigenvalues(total / n_runs),
        parameter_slices=tensor_slices(tensors),
    )


def summed_information(circuit: Circuit, inputs: Tensor, values: Mapping[str, Tensor]) -> Tensor:
    """The sum over prepared inputs of the matrix of the tensors in `values`, at those values."""
    n_params = sum(value.numel() for value in values.values())
    row_bytes = 16 * (4 if circuit.may_be_mixed else 2) ** circuit.n_qubits * n_params
    check_fits_in_memory(
        f"the derivatives of a {circuit.n_qubits}-qubit "
        f"{'density matrix' if circuit.may_be_mixed else 'state'} by {n_params} weights",
        3 * row_bytes + 24 * n_params**2,
        "measure fewer weights with parameters=, or use fewer wires",
    )
    total = np.zeros((n_params, n_params))
    with undisturbed(circuit.module), _progress.task("Quantum Fisher information") as update:
        for block in row_blocks(len(inputs), row_bytes, 2**24):
            states, tangents = circuit.bind(inputs[block], values, wrt=list(values)).tangents()
            check_finite_rows(states, block.start)
            if states.ndim == 3:
                tangents = _as_if_pure(states, tangents)
            _core.add_gram(total, torch.view_as_real(tangents).transpose(0, 1).flatten(1).numpy())
            update(block.stop / len(inputs))
    total *= 4
    total[np.abs(total) < ROUNDING * len(inputs)] = 0
    return torch.from_numpy(total)


def _as_if_pure(states: Tensor, tangents: Tensor) -> Tensor:
    """Vectors whose inner products give a density matrix's information as a pure state's do."""
    levels, vectors = torch.linalg.eigh(states)
    sums = levels[:, :, None] + levels[:, None, :]
    weights = torch.where(sums > EMPTY_LEVEL, (2 * sums).rsqrt(), 0)
    scaled: Tensor = weights[:, None] * (vectors.mH[:, None] @ tangents @ vectors[:, None])
    return scaled
