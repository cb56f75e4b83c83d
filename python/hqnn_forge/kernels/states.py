"""The states that a model's circuit prepares from data, and their kernel."""

import functools
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from hqnn_forge._checks import check_count, check_fits_in_memory
from hqnn_forge._engine import (
    Circuit,
    Forward,
    NotApplicableError,
    check_finite_rows,
    model_of,
    module_of,
    row_blocks,
    undisturbed,
    unpacked,
)
from hqnn_forge._tensors import to_tensor
from hqnn_forge.noise.block import check_no_block_noise
from hqnn_forge.noise.channels import Noise

from .overlaps import check_kernel_fits, kernel_from_density_matrices, kernel_from_states


def encoded_states(
    X: Any,
    layer: Any,
    *,
    differentiable: bool = False,
    batch_size: int | None = None,
    circuit: str | None = None,
    forward: Forward | None = None,
) -> Tensor:
    """The state before measurement for each row of `X`, at the current weights.

    The circuit runs exactly and in float64: the layer's shots and training noise are ignored.

    Parameters
    ----------
    X : array-like of shape (M, ...), or DataLoader
    layer : torch.nn.Module
        A quantum layer, or a model that calls a circuit once for each row, in eval mode.
    differentiable : bool
        Keep the graph to the weights. `X` is always detached.
    batch_size : int, optional
        The most rows to simulate at once. It does not change the result.
    circuit : str, optional
        The name of the circuit, if the model has several.
    forward : callable, optional
        ``forward(model, X)``, for a model that is not called as ``model(X)``.

    Returns
    -------
    Tensor of shape (M, 2**n_qubits)
        complex128, with wire 0 as the most significant bit.

    Raises
    ------
    RuntimeError
        If the circuit has no pure state, as inside a noise block.
    """
    with undisturbed(module_of(layer)):
        encoder = _Encoder(layer, X, forward, differentiable, batch_size)
        return encoder.encode(*encoder.only_call(circuit), mixed=False)


def encoded_density_matrices(
    X: Any,
    layer: Any,
    *,
    noise_level: float = 0.0,
    noise_position: str = "all",
    differentiable: bool = False,
    batch_size: int | None = None,
    circuit: str | None = None,
    forward: Forward | None = None,
) -> Tensor:
    """The density matrix before measurement for each row of `X`, with any noise of the circuit.

    Parameters
    ----------
    X, layer, differentiable, batch_size, circuit, forward
        As for `encoded_states`.
    noise_level, noise_position
        Depolarizing noise to add, as `p` and `position` of `apply_depolarizing_noise`.

    Returns
    -------
    Tensor of shape (M, 2**n_qubits, 2**n_qubits)
        complex128.
    """
    with undisturbed(module_of(layer)):
        encoder = _Encoder(
            layer, X, forward, differentiable, batch_size, noise_level, noise_position
        )
        return encoder.encode(*encoder.only_call(circuit), mixed=True)


def quantum_kernel_matrix(
    X: Any,
    layer: Any,
    Y: Any = None,
    *,
    differentiable: bool = False,
    batch_size: int | None = None,
    noise_level: float = 0.0,
    noise_position: str = "all",
    circuit: str | None = None,
    forward: Forward | None = None,
) -> Tensor:
    """The fidelity kernel ``|⟨ψ(x), ψ(y)⟩|²`` or, under noise of any origin, ``Tr(ρ(x) ρ(y))``.

    Each row is simulated once, not once for each pair. If the model makes several calls for a
    row, the row's state is the product of theirs, and the kernel that of their kernels.

    Parameters
    ----------
    X, layer, differentiable, batch_size, noise_level, noise_position, forward
        As for `encoded_density_matrices`.
    Y : array-like of shape (M', ...), optional
        If left out, `X`, and the result is exactly symmetric.
    circuit : str, optional
        Count only the calls of this circuit.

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
    with undisturbed(module_of(layer)):
        noise = noise_level, noise_position
        encoder = _Encoder(layer, X, forward, differentiable, batch_size, *noise)
        sets = [encoder.data] if Y is None else [encoder.data, encoder.model.checked("Y", Y)]
        check_kernel_fits(len(sets[0]), len(sets[-1]))
        sides = [encoder.calls(rows, circuit) for rows in sets]
        if [own for own, _ in sides[0]] != [own for own, _ in sides[-1]]:
            raise NotApplicableError("the model does not make the same calls for X and for Y")
        return functools.reduce(torch.mul, map(encoder.kernel, *sides))


class _Encoder:
    """A model's calls on some data, and their states. Use it inside `undisturbed`."""

    def __init__(
        self,
        target: Any,
        X: Any,
        forward: Forward | None,
        differentiable: bool,
        batch_size: int | None,
        noise_level: float = 0.0,
        noise_position: str = "all",
    ) -> None:
        self._noise = Noise.checked(noise_level, noise_position, "depolarizing", prefix="noise_")
        self._batch_size = None if batch_size is None else check_count("batch_size", batch_size)
        self._keeps_graph = differentiable and torch.is_grad_enabled()
        self.model, self.data = model_of(target, to_tensor("X", unpacked("X", X)[0]), forward)
        if self._noise.p:
            check_no_block_noise(self.model.module)

    def calls(self, rows: NDArray[Any], name: str | None) -> list[tuple[Circuit, Tensor]]:
        """The circuit and the inputs (n_rows, width) of each run that a row takes."""
        wanted = None if name is None else self.model.circuit(name).variants
        return [
            (circuit, run)
            for circuit, inputs in self.model.inputs_reaching(rows, self._keeps_graph)
            if wanted is None or circuit in wanted
            for run in inputs.unbind(1)
        ]

    def only_call(self, name: str | None) -> tuple[Circuit, Tensor]:
        calls = self.calls(self.data, self.model.circuit(name).name)
        if len(calls) > 1:
            raise NotApplicableError(
                f"the model runs its circuit more than once for a row ({len(calls)} times), so a "
                "row has several states; quantum_kernel_matrix takes their product"
            )
        return calls[0]

    def kernel(self, *calls: tuple[Circuit, Tensor]) -> Tensor:
        try:
            states = [self.encode(*call, mixed=False) for call in calls]
        except NotApplicableError:  # only the engine sees every channel, wherever it comes from
            return kernel_from_density_matrices(*(self.encode(*call, mixed=True) for call in calls))
        return kernel_from_states(*states)

    def encode(self, circuit: Circuit, inputs: Tensor, *, mixed: bool) -> Tensor:
        """A state for each row, or if `mixed` a density matrix."""
        size = 2**circuit.n_qubits
        check_fits_in_memory(
            f"{len(inputs):,} {'density matrices' if mixed else 'states'} "
            f"of {circuit.n_qubits} qubits",
            len(inputs) * 16 * (size**2 if mixed else size),
            "pass fewer rows at a time, or use fewer qubits",
        )
        noisy = circuit.on(self._noise.added_to(circuit.qnode)) if self._noise.p else circuit

        def encoded(block: slice) -> Tensor:
            batch = noisy.bind(inputs[block])
            states = batch.density_matrices() if mixed else batch.states()
            check_finite_rows(states, block.start)
            return states

        blocks = circuit.blocks(len(inputs))
        if self._batch_size:
            blocks = row_blocks(len(inputs), 1, self._batch_size)
        with torch.set_grad_enabled(self._keeps_graph):
            if len(blocks) == 1:
                return encoded(blocks[0]).contiguous()
            result = torch.empty(len(inputs), *[size] * (1 + mixed), dtype=torch.complex128)
            for block in blocks:
                result[block] = encoded(block)
        return result
