"""In how many directions the weights move the state itself, whatever is measured."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from hqnn_forge import _progress
from hqnn_forge._checks import check_fits_in_memory
from hqnn_forge._engine import Circuit, row_blocks, undisturbed

from ._fisher.information import descending_eigenvalues, selected_tensors, tensor_slices
from ._sampling.draws import current_values
from ._structure.samples import default_trial
from .fisher import FisherSpectrum

EMPTY_LEVEL = 1e-12  # two eigenvalues of ρ that sum to less are rounding error
ROUNDING = 1e-24  # the square of a derivative's rounding error


def quantum_fisher_matrix(
    layer: nn.Module, data_sample: Any = None, *, parameters: Sequence[str] | None = None
) -> FisherSpectrum:
    """The quantum Fisher information of a circuit's weights at their current values.

    For a pure state it is 4 Re(⟨∂ᵢψ|∂ⱼψ⟩ − ⟨∂ᵢψ|ψ⟩⟨ψ|∂ⱼψ⟩), four times the Fubini–Study metric.
    Under noise it is the mixed-state form, 2 Σ Re(⟨a|∂ᵢρ|b⟩⟨b|∂ⱼρ|a⟩) / (λₐ + λ_b).

    Parameters
    ----------
    layer
        A layer, or a model that holds one.
    data_sample : array-like of shape (n_rows, n_features), optional
        The model's inputs, to average over. The default feeds the circuit the one row that
        `draw_circuit` shows: zeros, where the layer accepts them.
    parameters
        As for `fisher_information_matrix`.

    Examples
    --------
    >>> from hqnn_forge.encoding import QuantumEncodingLayer
    >>> quantum_fisher_matrix(QuantumEncodingLayer(2, 4)).rank  # all that two qubits allow
    6
    """
    circuit = Circuit(layer)
    tensors = selected_tensors(circuit.weights, parameters)
    current_values(circuit, list(tensors))
    n_params = sum(tensor.numel() for tensor in tensors.values())
    total = torch.zeros((), dtype=torch.float64)
    with undisturbed(circuit.model), _progress.task("Quantum Fisher information") as update:
        inputs = _circuit_inputs(circuit, data_sample)
        state_size = (4 if circuit.may_be_mixed else 2) ** circuit.n_qubits
        row_bytes = 16 * state_size * n_params
        check_fits_in_memory(
            f"the derivatives of a {circuit.n_qubits}-qubit "
            f"{'density matrix' if circuit.may_be_mixed else 'state'} by {n_params} weights",
            3 * row_bytes + 24 * n_params**2,
            "measure fewer weights with parameters=, or use fewer wires",
        )
        for block in row_blocks(len(inputs), row_bytes, 2**23):
            states, tangents = circuit.bind(inputs[block], wrt=list(tensors)).tangents()
            total = total + (_pure if states.ndim == 2 else _mixed)(states, tangents)
            update(block.stop / len(inputs))
    matrix = (total + total.T) / (2 * len(inputs))
    matrix[matrix.abs() < ROUNDING] = 0
    return FisherSpectrum(
        layer_type=type(layer).__name__,
        likelihood="quantum",
        n_params=n_params,
        n_data=len(inputs),
        matrix=matrix,
        eigenvalues=descending_eigenvalues(matrix),
        parameter_slices=tensor_slices(tensors),
    )


def _circuit_inputs(circuit: Circuit, data_sample: Any) -> Tensor:
    if data_sample is None:
        return circuit.prepare(default_trial(circuit).sample[None])
    return circuit.inputs_reaching(circuit.checked_data("data_sample", data_sample))


def _pure(states: Tensor, tangents: Tensor) -> Tensor:
    along = tangents @ states.conj()[:, :, None]
    return 4 * _summed_gram(torch.baddbmm(tangents, along, states[:, None], alpha=-1))


def _mixed(states: Tensor, tangents: Tensor) -> Tensor:
    levels, vectors = torch.linalg.eigh(states)
    sums = levels[:, :, None] + levels[:, None, :]
    weights = torch.where(sums > EMPTY_LEVEL, sums.rsqrt(), 0)
    return 2 * _summed_gram(weights[:, None] * (vectors.mH[:, None] @ tangents @ vectors[:, None]))


def _summed_gram(vectors: Tensor) -> Tensor:
    """Σ over the rows of Re⟨vᵢ|vⱼ⟩, for vectors of shape (n_rows, n_params, ...)."""
    flat = torch.view_as_real(vectors).transpose(0, 1).flatten(1)
    return flat @ flat.T
