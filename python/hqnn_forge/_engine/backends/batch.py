"""The interface to a circuit's results at many rows of inputs and weights."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hqnn_forge import _core
from hqnn_forge._checks import check_fits_in_memory
from hqnn_forge._engine.blocks import row_blocks, take_rows
from hqnn_forge._engine.errors import NotApplicableError
from hqnn_forge._engine.isolation import recording_gradients
from hqnn_forge._engine.program.cones import Extent
from hqnn_forge._engine.trace.rows import Request
from hqnn_forge._engine.trace.tapes import leaves as measurements_in

from .jobs import Reduce, simulating
from .measuring import has_real_outputs

Part = Literal["outputs", "first output", "each wire"]
"""What a measure needs of a circuit, where that is less than its whole state."""


class Backend(NamedTuple):
    """Which way circuits run, why, and what that costs.

    The rates are rough seconds of one core, and do not depend on the machine.
    """

    description: str
    amplitude_seconds: float  # for a gate on one amplitude
    keeps_states: bool  # a gradient holds a state for every gate, not a few in all
    why_row_by_row: str | None = None

    def __str__(self) -> str:
        if self.why_row_by_row is None:
            return self.description
        return f"{self.description}; a row at a time, as {self.why_row_by_row}"

    def seconds(self, n_gates: int, work: int) -> float:
        """For one row's state or outputs, which take `work` gates times amplitudes."""
        seconds = min(work, 2**1000) * self.amplitude_seconds  # more would overflow a float
        if self.why_row_by_row is not None:
            seconds += (n_gates + 20) * 1.5e-4  # PennyLane's cost for each gate, and for a call
        return seconds


def check_states_fit(n_wires: int, mixed: bool, n_kept: int = 0) -> None:
    check_fits_in_memory(
        simulating(n_wires, mixed),
        (4 + n_kept) * 16 * (4 if mixed else 2) ** n_wires,
        "use fewer wires",
    )


def with_row_leaves(request: Request) -> Request:
    """Gives each row its own leaf of the `wrt` arguments, so that gradients stay apart."""
    if not request.wrt:
        return request
    arguments = {name: value.detach() for name, value in request.arguments.items()}
    for name in request.wrt:
        value = arguments[name].to("cpu", torch.float64, copy=arguments[name].is_inference())
        arguments[name] = value.expand(request.n_rows, *value.shape[1:]).requires_grad_()
    return replace(request, arguments=arguments)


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
    returned
        What the circuit function returned: its measurements, in the user's nesting.
    """

    request: Request
    returned: Any
    wires: Sequence[Hashable]

    @property
    @abstractmethod
    def backend(self) -> Backend: ...

    @property
    def has_real_outputs(self) -> bool:
        return has_real_outputs(measurements_in(self.returned))

    @abstractmethod
    def outputs(self) -> Tensor:
        """The measurements' results side by side, (n_rows, n_outputs)."""

    @abstractmethod
    def states(self) -> Tensor:
        """The states before measurement, (n_rows, 2**n_qubits)."""

    def reduce_states(self, reduce: Reduce, group: int = 1) -> NDArray[Any]:
        """`reduce` of the states, without holding all of them; `group` rows stay together."""
        return reduce(self.states().contiguous().numpy(force=True))

    def extent(self, part: Part) -> Extent | None:
        """What is simulated for it, where light cones spare some of the circuit."""
        return None

    def entanglement(self) -> NDArray[np.float64]:
        """Each state's Meyer-Wallach measure."""
        return self.reduce_states(_core.meyer_wallach)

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
        columns = [self.gradients([outputs], [seed]) for seed in seeds]
        return outputs.detach(), torch.stack(columns, dim=1)

    def first_gradient(self) -> Tensor:
        """The `jacobian` of the first output alone, (n_rows, entries)."""
        return self.jacobian(first_of(self.outputs()))[1][:, 0]

    def tangents(self) -> tuple[Tensor, Tensor]:
        """The states, and their derivatives by the `wrt` arguments, (n_rows, entries, *state).

        Those of a pure state lose their part along it, which is a change of phase alone. Under
        noise the states are density matrices.
        """
        with recording_gradients():
            try:
                states = self.states()
            except NotApplicableError:
                states = self.density_matrices()
            states, tangents = states.detach(), self.derivatives(states)
        if states.ndim == 2:
            tangents -= (tangents @ states.conj()[:, :, None]) * states[:, None]
        return states, tangents

    def gradients(self, results: Sequence[Tensor], cotangents: Sequence[Tensor]) -> Tensor:
        """One backward pass to the row leaves, as (n_rows, entries)."""
        leaves = [self.request.arguments[name] for name in self.request.wrt]
        return flat_gradients(results, cotangents, leaves, self.request.n_rows)

    def derivatives(self, result: Tensor) -> Tensor:
        """Of a result with many entries for each row, as (n_rows, entries, *result.shape[1:])."""
        leaves = [self.request.arguments[name] for name in self.request.wrt]
        n_rows, n_entries = len(result), sum(leaf[0].numel() for leaf in leaves)
        derivatives = result.new_zeros(n_rows, n_entries, *result.shape[1:])
        if not result.requires_grad:
            return derivatives
        # A backward pass is linear in its cotangent, and its derivative by that is a forward one.
        cotangent = torch.zeros_like(result, requires_grad=True)
        slopes = torch.autograd.grad(
            result, leaves, cotangent, create_graph=True, materialize_grads=True
        )
        sums = torch.cat([slope.reshape(n_rows, -1).sum(dim=0) for slope in slopes])
        for entry, total in enumerate(sums):
            derivatives[:, entry] = torch.autograd.grad(
                total, cotangent, retain_graph=True, materialize_grads=True
            )[0]
        return derivatives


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
        why_row_by_row: str | None = None,
    ) -> None:
        self.request, self._blocks, self._bind = request, blocks, bind
        self._first = bind(request.rows(blocks[0]))
        self._why_row_by_row = why_row_by_row
        self.returned, self.wires = self._first.returned, self._first.wires

    @property
    def backend(self) -> Backend:
        own = self._first.backend
        return own._replace(why_row_by_row=self._why_row_by_row or own.why_row_by_row)

    def _pieces(self) -> Iterator[Batch]:
        yield self._first
        for block in self._blocks[1:]:
            yield self._bind(self.request.rows(block))

    def extent(self, part: Part) -> Extent | None:
        return None if part == "each wire" else self._first.extent(part)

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
