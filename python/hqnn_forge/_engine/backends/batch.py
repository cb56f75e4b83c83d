"""A circuit at many rows of inputs and weights: the question, and the interface of its answers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pennylane as qml
import torch
from numpy.typing import NDArray
from torch import Tensor

from hqnn_forge._checks import check_fits_in_memory
from hqnn_forge._engine.isolation import recording_gradients

from .jobs import Reduce, slices_of

BLOCK_BYTES = 2**25


class NotApplicableError(ValueError, RuntimeError):
    """The measure is not defined for this model."""


def check_states_fit(n_wires: int, mixed: bool, n_kept: int = 0) -> None:
    check_fits_in_memory(
        f"simulating {n_wires} qubits" + " with noise" * mixed,
        (4 + n_kept) * 16 * (4 if mixed else 2) ** n_wires,
        "use fewer wires",
    )


def row_blocks(n_rows: int, row_bytes: int, budget: int = BLOCK_BYTES) -> list[slice]:
    """Slices of the rows that each take about `budget` bytes."""
    return slices_of(n_rows, max(budget // max(row_bytes, 1), 1))


@dataclass(frozen=True)
class Request:
    """Calls of a QNode, one a row.

    Attributes
    ----------
    arguments
        Float64 CPU tensors by argument name. The first axis is the rows, or 1 for a shared value.
    wires
        The register's wires in order, or None for those that the circuit uses.
    wrt
        The arguments that `Batch.jacobian` differentiates by.
    period
        A hint that the weights change only every so many rows; 0 for none.
    """

    qnode: qml.QNode
    arguments: Mapping[str, Tensor]
    n_rows: int
    wires: Sequence[Hashable] | None
    wrt: tuple[str, ...] = ()
    period: int = 0

    def rows(self, block: slice) -> "Request":
        arguments = {name: take_rows(value, block) for name, value in self.arguments.items()}
        return replace(self, arguments=arguments, n_rows=block.stop - block.start, period=0)

    def with_row_leaves(self) -> "Request":
        """Gives each row its own leaf of the `wrt` arguments, so that gradients stay apart."""
        if not self.wrt:
            return self
        arguments = {name: value.detach() for name, value in self.arguments.items()}
        for name in self.wrt:
            value = arguments[name].clone() if arguments[name].is_inference() else arguments[name]
            arguments[name] = value.expand(self.n_rows, *value.shape[1:]).requires_grad_()
        return replace(self, arguments=arguments)

    def gradients(self, results: Sequence[Tensor], cotangents: Sequence[Tensor]) -> Tensor:
        """One backward pass to the row leaves, as (n_rows, entries)."""
        leaves = [self.arguments[name] for name in self.wrt]
        return flat_gradients(results, cotangents, leaves, self.n_rows)

    def derivatives(self, result: Tensor) -> Tensor:
        """Of a result with many entries for each row, as (n_rows, entries, *result.shape[1:])."""
        leaves = [self.arguments[name] for name in self.wrt]
        n_entries = sum(leaf[0].numel() for leaf in leaves)
        derivatives = result.new_zeros(self.n_rows, n_entries, *result.shape[1:])
        if not result.requires_grad:
            return derivatives
        # A backward pass is linear in its cotangent, and its derivative by that is a forward one.
        cotangent = torch.zeros_like(result, requires_grad=True)
        slopes = torch.autograd.grad(
            result, leaves, cotangent, create_graph=True, materialize_grads=True
        )
        sums = torch.cat([slope.reshape(self.n_rows, -1).sum(dim=0) for slope in slopes])
        for entry, total in enumerate(sums):
            derivatives[:, entry] = torch.autograd.grad(
                total, cotangent, retain_graph=True, materialize_grads=True
            )[0]
        return derivatives


def take_rows(value: Tensor, block: slice) -> Tensor:
    return value if len(value) == 1 else value[block]


def flat_gradients(
    results: Sequence[Tensor], cotangents: Sequence[Tensor], leaves: Sequence[Tensor], n_rows: int
) -> Tensor:
    """The leaves' gradients side by side as (n_rows, entries); zeros where none arrives."""
    live = [i for i, result in enumerate(results) if result.requires_grad]
    gradients: Sequence[Tensor] = (
        torch.autograd.grad(
            [results[i] for i in live],
            leaves,
            [cotangents[i] for i in live],
            retain_graph=True,
            materialize_grads=True,
        )
        if live
        else [torch.zeros_like(leaf) for leaf in leaves]
    )
    return torch.cat(
        [g.detach().reshape(n_rows, -1).to("cpu", torch.float64) for g in gradients], 1
    )


class Batch(ABC):
    """The results of a `Request`: float64 or complex128, and differentiable while autograd is on.

    Attributes
    ----------
    path
        Which way the circuits run, and why.
    returned
        What the circuit function returned: its measurements, in the user's nesting.
    """

    request: Request
    path: str
    returned: Any
    wires: Sequence[Hashable]

    @abstractmethod
    def outputs(self) -> Tensor:
        """The measurements' results side by side, (n_rows, n_outputs)."""

    @abstractmethod
    def states(self) -> Tensor:
        """The states before measurement, (n_rows, 2**n_qubits)."""

    def reduce_states(self, reduce: Reduce, group: int = 1) -> NDArray[Any]:
        """`reduce` of the states, without holding all of them; `group` rows stay together."""
        return reduce(self.states().contiguous().numpy(force=True))

    def density_matrices(self) -> Tensor:
        states = self.states()
        return states[:, :, None] * states[:, None, :].conj()

    def jacobian(self, cotangents: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The outputs, and each row's derivatives by the `wrt` arguments, flattened in turn.

        `cotangents`, (n_rows or 1, n_sums, n_outputs), are the weights of the sums of outputs to
        differentiate; the default takes each output alone. The result is (n_rows, n_sums, entries).
        """
        with recording_gradients():
            outputs = self.outputs()
        seeds = each_cotangent(outputs, cotangents)
        columns = [self.request.gradients([outputs], [seed]) for seed in seeds]
        return outputs.detach(), torch.stack(columns, dim=1)

    def first_gradient(self) -> Tensor:
        """The `jacobian` of the first output alone, (n_rows, entries)."""
        return self.jacobian(first_of(self.outputs()))[1][:, 0]

    def tangents(self) -> tuple[Tensor, Tensor]:
        """The states, and their derivatives by the `wrt` arguments, (n_rows, entries, *state).

        Under noise the states are density matrices.
        """
        with recording_gradients():
            try:
                states = self.states()
            except NotApplicableError:
                states = self.density_matrices()
            return states.detach(), self.request.derivatives(states)


def first_of(outputs: Tensor) -> Tensor:
    """The cotangents that pick the first output."""
    return torch.eye(1, outputs.shape[1], dtype=torch.float64)[None]


def each_cotangent(outputs: Tensor, cotangents: Tensor | None) -> Iterator[Tensor]:
    if cotangents is None:
        cotangents = torch.eye(outputs.shape[1], dtype=outputs.dtype, device=outputs.device)[None]
    return (cotangent.expand_as(outputs) for cotangent in cotangents.unbind(1))


class Pieces(Batch):
    """A batch that runs as smaller ones, each bound only while it is needed."""

    def __init__(
        self,
        request: Request,
        blocks: list[slice],
        bind: Callable[[Request], Batch],
        note: str = "",
    ) -> None:
        self.request, self._blocks, self._bind = request, blocks, bind
        self._first = bind(request.rows(blocks[0]))
        self.path = self._first.path + note
        self.returned, self.wires = self._first.returned, self._first.wires

    def _pieces(self) -> Iterator[Batch]:
        yield self._first
        for block in self._blocks[1:]:
            yield self._bind(self.request.rows(block))

    def outputs(self) -> Tensor:
        return torch.cat([piece.outputs() for piece in self._pieces()])

    def states(self) -> Tensor:
        return torch.cat([piece.states() for piece in self._pieces()])

    def reduce_states(self, reduce: Reduce, group: int = 1) -> NDArray[Any]:
        groups = row_blocks(self.request.n_rows // group, 16 * 2 ** len(self.wires) * group)
        parts = (
            self._bind(self.request.rows(slice(g.start * group, g.stop * group))) for g in groups
        )
        return np.concatenate([Batch.reduce_states(part, reduce) for part in parts])

    def density_matrices(self) -> Tensor:
        return torch.cat([piece.density_matrices() for piece in self._pieces()])

    def jacobian(self, cotangents: Tensor | None = None) -> tuple[Tensor, Tensor]:
        return _joined(
            piece.jacobian(None if cotangents is None else take_rows(cotangents, block))
            for piece, block in zip(self._pieces(), self._blocks, strict=True)
        )

    def first_gradient(self) -> Tensor:
        return torch.cat([piece.first_gradient() for piece in self._pieces()])

    def tangents(self) -> tuple[Tensor, Tensor]:
        return _joined(piece.tangents() for piece in self._pieces())


def _joined(pairs: Iterator[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
    first, second = zip(*pairs, strict=True)
    return torch.cat(first), torch.cat(second)
