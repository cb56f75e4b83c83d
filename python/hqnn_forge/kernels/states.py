"""The states that a model's circuit prepares from data, and their kernel."""

from typing import Any

import torch
from torch import Tensor

from hqnn_forge._checks import check_count, check_fits_in_memory, data_rows
from hqnn_forge._engine import Circuit, NotApplicableError, first_inputs, row_blocks, undisturbed
from hqnn_forge._tensors import to_tensor
from hqnn_forge.noise.block import check_no_block_noise
from hqnn_forge.noise.channels import Noise

from .overlaps import check_kernel_fits, kernel_from_density_matrices, kernel_from_states


def encoded_states(
    X: Any, layer: Any, *, differentiable: bool = False, batch_size: int | None = None
) -> Tensor:
    """The state before measurement for each row of `X`, at the current weights.

    The circuit runs exactly and in float64: the layer's shots and training noise are ignored.

    Parameters
    ----------
    X : array-like of shape (M, n_features)
    layer : torch.nn.Module
        A quantum layer, or a model with one, whose classical part then runs in eval mode.
    differentiable : bool
        Keep the graph to the weights. `X` is always detached.
    batch_size : int, optional
        The most rows to simulate at once. It does not change the result.

    Returns
    -------
    Tensor of shape (M, 2**n_qubits)
        complex128, with wire 0 as the most significant bit.

    Raises
    ------
    RuntimeError
        If the circuit has no pure state, as inside a noise block.
    """
    return _encode(Circuit(layer), _as_rows("X", X), False, differentiable, batch_size)


def encoded_density_matrices(
    X: Any,
    layer: Any,
    *,
    noise_level: float = 0.0,
    noise_position: str = "all",
    differentiable: bool = False,
    batch_size: int | None = None,
) -> Tensor:
    """The density matrix before measurement for each row of `X`, with any noise of the circuit.

    Parameters
    ----------
    X, layer, differentiable, batch_size
        As for `encoded_states`.
    noise_level, noise_position
        Depolarizing noise to add, as `p` and `position` of `apply_depolarizing_noise`.

    Returns
    -------
    Tensor of shape (M, 2**n_qubits, 2**n_qubits)
        complex128.
    """
    circuit = _depolarized(layer, noise_level, noise_position)
    return _encode(circuit, _as_rows("X", X), True, differentiable, batch_size)


def quantum_kernel_matrix(
    X: Any,
    layer: Any,
    Y: Any = None,
    *,
    differentiable: bool = False,
    batch_size: int | None = None,
    noise_level: float = 0.0,
    noise_position: str = "all",
) -> Tensor:
    """The fidelity kernel ``|⟨ψ(x), ψ(y)⟩|²`` or, under noise of any origin, ``Tr(ρ(x) ρ(y))``.

    Each row is simulated once, not once for each pair.

    Parameters
    ----------
    X, layer, differentiable, batch_size, noise_level, noise_position
        As for `encoded_density_matrices`.
    Y : array-like of shape (M', n_features), optional
        If left out, `X`, and the result is exactly symmetric.

    Returns
    -------
    Tensor of shape (M, M')
        float64.

    Examples
    --------
    >>> from hqnn_forge.encoding import QuantumEncodingLayer
    >>> K = quantum_kernel_matrix([[0.0, 0.0], [1.0, 0.0]], QuantumEncodingLayer(2))
    >>> round(K[0, 1].item(), 6)  # cos²(1/2)
    0.770151
    """
    circuit = _depolarized(layer, noise_level, noise_position)
    sets = [_as_rows("X", X)] if Y is None else [_as_rows("X", X), _as_rows("Y", Y)]
    check_kernel_fits(len(sets[0]), len(sets[-1]))

    def encode(mixed: bool) -> list[Tensor]:
        return [_encode(circuit, rows, mixed, differentiable, batch_size) for rows in sets]

    try:
        states = encode(mixed=False)
    except NotApplicableError:  # only the engine sees every channel, wherever it comes from
        return kernel_from_density_matrices(*encode(mixed=True))
    return kernel_from_states(*states)


def _as_rows(name: str, values: Any) -> Tensor:
    rows = to_tensor(name, values).detach()
    data_rows(name, rows)
    return rows


def _depolarized(layer: Any, level: float, position: str) -> Circuit:
    """The layer's circuit with this noise. The layer itself keeps its own QNode."""
    noise = Noise.checked(level, position, "depolarizing", prefix="noise_")
    circuit = Circuit(layer)
    if noise.p:
        check_no_block_noise(circuit.torch_layer)
        circuit.qnode = noise.added_to(circuit.qnode)
    return circuit


def _circuit_inputs(circuit: Circuit, rows: Tensor) -> Tensor:
    if circuit.model is circuit.layer and hasattr(circuit.layer, "prepare_inputs"):
        return circuit.prepare(rows.to("cpu", torch.float64))
    return first_inputs(circuit.model, circuit.torch_layer, rows)


def _encode(
    circuit: Circuit, rows: Tensor, mixed: bool, differentiable: bool, batch_size: int | None
) -> Tensor:
    """A state for each row, or if `mixed` a density matrix."""
    if batch_size is not None:
        check_count("batch_size", batch_size)
    keep_graph = torch.set_grad_enabled(differentiable and torch.is_grad_enabled())
    with keep_graph, undisturbed(circuit.model):
        inputs = _circuit_inputs(circuit, rows)
        circuit.note_inputs(inputs)
        size = 2**circuit.n_qubits
        row_bytes = 16 * (size**2 if mixed else size)
        check_fits_in_memory(
            f"{len(rows):,} {'density matrices' if mixed else 'states'} "
            f"of {circuit.n_qubits} qubits",
            len(rows) * row_bytes,
            "pass fewer rows at a time, or use fewer qubits",
        )

        def encoded(block: slice) -> Tensor:
            batch = circuit.bind(inputs[block])
            return batch.density_matrices() if mixed else batch.states()

        blocks = row_blocks(len(rows), 1, batch_size) if batch_size else circuit.blocks(len(rows))
        if len(blocks) == 1:
            return encoded(blocks[0]).contiguous()
        result = torch.empty(len(rows), *[size] * (1 + mixed), dtype=torch.complex128)
        for block in blocks:
            result[block] = encoded(block)
    return result
