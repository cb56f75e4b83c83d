"""Each row's derivatives of a whole module: classical layers around a circuit."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from hqnn_forge._engine.backends.batch import (
    Batch,
    NotApplicableError,
    each_cotangent,
    first_of,
    flat_gradients,
    take_rows,
)
from hqnn_forge._engine.isolation import recording_gradients
from hqnn_forge._tensors import to_tensor

from .circuit import Circuit
from .interception import first_inputs, model_input, never_called, replaced_forward
from .layer import as_rows, input_name, like_torch_layer
from .rowwise import RowWise

Cotangents = Callable[[Tensor], Tensor]
"""Maps outputs (n_rows, n_outputs) to weights (n_rows or 1, n_sums, n_outputs) of sums of them."""

_output_counts: WeakKeyDictionary[Any, int] = WeakKeyDictionary()  # by QNode


class _NotRowWiseError(Exception):
    """A batch is not the same to the module as its rows are, one by one."""


class Network:
    """A module, for one row, as a function of chosen parameters. Use it inside `undisturbed`.

    Classical layers run in float64, unless the module fails in it.

    Parameters
    ----------
    module
        The model of `circuit`, or its layer.
    circuit
        None for a classical module.
    parameters
        The tensors to differentiate by, quantum or classical, in the order of the Jacobian.

    Attributes
    ----------
    is_bare
        Whether the module returns the circuit's outputs as they are. `probe` finds out.
    """

    def __init__(
        self, module: nn.Module, circuit: Circuit | None, parameters: Sequence[Tensor]
    ) -> None:
        self.module, self.circuit, self.parameters = module, circuit, list(parameters)
        self.n_entries = sum(parameter.numel() for parameter in parameters)
        self._layer = circuit.torch_layer if circuit else None
        self._tensors = dict([*module.named_parameters(), *module.named_buffers()])
        self._names = _names_in(self._tensors, parameters)
        self._arguments = _names_in(circuit.weights if circuit else {}, parameters)
        self.is_bare = self._is_probed = False
        self._alone: bool | None = None
        self._in_float64 = True

    def data(self, X: Any) -> Tensor:
        """`X` as the module takes it."""
        data = model_input(self.module, self._layer, X)
        if self._in_float64 and data.is_floating_point():
            return to_tensor("X", X).detach().to(data.device, torch.float64, copy=True)
        return data

    def probe(self, X: Any) -> Tensor:
        """The module's result for the first row, with its autograd graph."""
        with recording_gradients():
            with suppress(Exception):  # a real fault surfaces again in the module's own dtype
                return self._probe(X)
            self._in_float64 = False
            return self._probe(X)

    def _probe(self, X: Any) -> Tensor:
        calls: list[Tensor] = []

        def run(inputs: Tensor) -> Tensor:
            with torch.no_grad():
                batch = self._bind(inputs, {})
                outputs = batch.outputs()
            calls.append(like_torch_layer(outputs.requires_grad_(), batch, inputs))
            return calls[-1]

        result = self._call(X[:1], run, self._leaves())
        if self.circuit:
            if not calls:
                raise never_called(self.module)
            self.is_bare = len(calls) == 1 and result is calls[0] and result._version == 0
        self._is_probed = True
        return result

    def _is_circuit_alone(self, X: Any) -> bool:
        """Whether the module is its circuit and no more. Finding out runs no circuit."""
        if self._alone is None:
            untouchable: Any = object()
            calls: list[Tensor] = []

            def run(inputs: Tensor) -> Any:
                calls.append(inputs)
                return untouchable

            self._alone = False
            if self.circuit and self.module is self.circuit.layer and None not in self._arguments:
                data = self.data(X[:1])
                with suppress(Exception), recording_gradients():
                    with replaced_forward(self.circuit.torch_layer, run):
                        returned = self._with_values(data, self._leaves())
                    self._alone = returned is untouchable and len(calls) == 1
                    self._alone &= not calls[0].requires_grad
        return self._alone

    def usual_output_count(self, X: Any) -> int:
        """For sizing blocks only: the outputs that a row had at the circuit's last run."""
        known = (
            self.circuit and self._is_circuit_alone(X) and _output_counts.get(self.circuit.qnode)
        )
        return known or self.probe(X).numel()

    def first_gradient(self, X: Any, values: Sequence[Tensor]) -> Tensor:
        """The `jacobian` of the first output alone, (n_rows, n_entries)."""
        if self._is_circuit_alone(X):
            return self._bind_alone(X, values, 0).first_gradient()
        return self.jacobian(X, values, cotangents=first_of)[1][:, 0]

    def _leaves(self) -> list[Tensor]:
        return [parameter.detach().clone().requires_grad_() for parameter in self.parameters]

    def jacobian(
        self,
        X: Any,
        values: Sequence[Tensor] | None = None,
        *,
        cotangents: Tensor | Cotangents | None = None,
        period: int = 0,
    ) -> tuple[Tensor, Tensor]:
        """Float64 outputs (n_rows, n_outputs), and derivatives (n_rows, n_sums, n_entries).

        `values` stand in for the parameters, each with a leading axis of n_rows or of 1.
        `cotangents` are as in `Batch.jacobian`, or a function that makes them from the outputs.
        """
        if values is None:
            values = [parameter.detach()[None] for parameter in self.parameters]
        if self._is_circuit_alone(X):
            return self._of_circuit(X, values, cotangents, period)
        if not self._is_probed:
            self.probe(X)
        with recording_gradients():
            if len(X) > 1:
                with suppress(Exception):  # a real fault surfaces again when the rows run alone
                    return self._of_batch(X, values, cotangents, period)
            rows = [slice(row, row + 1) for row in range(len(X))]
            parts = [self._of_row(X[r], [take_rows(v, r) for v in values]) for r in rows]
        outputs, jacobian = (torch.cat(column) for column in zip(*parts, strict=True))
        sums = cotangents(outputs) if callable(cotangents) else cotangents
        return outputs, jacobian if sums is None else sums @ jacobian

    def _of_circuit(
        self, X: Any, values: Sequence[Tensor], cotangents: Any, period: int
    ) -> tuple[Tensor, Tensor]:
        """The module is its circuit, so the engine does everything."""
        batch = self._bind_alone(X, values, period)
        if callable(cotangents):
            with torch.no_grad():
                outputs = batch.outputs()
            cotangents = cotangents(outputs)
        outputs, jacobian = batch.jacobian(cotangents)
        _output_counts[batch.request.qnode] = outputs.shape[1]
        return outputs, jacobian

    def _bind_alone(self, X: Any, values: Sequence[Tensor], period: int) -> Batch:
        assert self._layer is not None
        weights = self._weights(values)
        with torch.no_grad():
            inputs = first_inputs(self.module, self._layer, X)
            return self._bind(inputs, weights, wrt=list(weights), period=period)

    def _of_batch(
        self, X: Any, values: Sequence[Tensor], cotangents: Any, period: int
    ) -> tuple[Tensor, Tensor]:
        """Autograd before and after the circuit, and the engine across it, for all rows at once."""
        n_rows = len(X)
        leaves = [_leaf(value, n_rows) for value in values]
        weights = self._weights(values)
        calls: list[tuple[Tensor, Batch, Tensor]] = []

        def run(inputs: Tensor) -> Tensor:
            assert self.circuit is not None
            if calls or len(as_rows(inputs)) != n_rows:
                raise _NotRowWiseError
            data_name = input_name(self.circuit.qnode) if inputs.requires_grad else None
            wrt = [*weights, *filter(None, [data_name])]
            with torch.no_grad():
                batch = self._bind(inputs.detach(), weights, wrt=wrt, period=period)
                measured = batch.outputs()
            calls.append((as_rows(inputs), batch, measured.requires_grad_()))
            return like_torch_layer(measured, batch, inputs)

        result = self._call(X, run, [RowWise.of(leaf) for leaf in leaves])
        outputs = result.reshape(n_rows, -1).to("cpu", torch.float64)
        for row in (slice(0, 1), slice(n_rows - 1, n_rows)):
            self._check_row(X, leaves, calls, result.reshape(n_rows, -1), row)
        sums = cotangents(outputs.detach()) if callable(cotangents) else cotangents
        seeds = torch.stack(list(each_cotangent(outputs, sums)), dim=1)
        jacobian = seeds.new_zeros(*seeds.shape[:2], self.n_entries)
        parts = jacobian.split([parameter.numel() for parameter in self.parameters], dim=2)
        if not calls:
            _add_row_slopes(parts, outputs, seeds, leaves)
            return outputs.detach(), jacobian

        ((inputs, batch, measured),) = calls
        at_circuit = seeds.new_zeros(*seeds.shape[:2], measured.shape[1])
        _add_row_slopes([*parts, at_circuit], outputs, seeds, [*leaves, measured])
        if batch.request.wrt:
            across = batch.jacobian(at_circuit)[1]
            for part in (p for p, name in zip(parts, self._arguments, strict=True) if name):
                part += across[:, :, : part.shape[2]]
                across = across[:, :, part.shape[2] :]
            if across.numel():  # what is left are the slopes at the circuit's inputs
                _add_row_slopes(parts, inputs, across.to(inputs), leaves)
        return outputs.detach(), jacobian

    def _check_row(
        self,
        X: Any,
        values: Sequence[Tensor],
        calls: Sequence[tuple[Tensor, Batch, Tensor]],
        results: Tensor,
        row: slice,
    ) -> None:
        """Require that the classical layers do to a row alone what they did to it in the batch."""

        def replay(inputs: Tensor) -> Tensor:
            ((given, batch, measured),) = calls
            _require_close(as_rows(inputs), given[row])
            return like_torch_layer(measured[row].clone(), batch, inputs)

        with torch.no_grad():
            alone = self._call(X[row], replay, [value[row.start] for value in values])
            _require_close(alone.reshape(1, -1), results[row])

    def _of_row(self, row: Any, values: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Plain autograd through the whole module."""
        leaves = [_leaf(value, 1) for value in values]

        def run(inputs: Tensor) -> Tensor:
            batch = self._bind(inputs, self._weights(leaves))
            return like_torch_layer(batch.outputs(), batch, inputs)

        outputs = self._call(row, run, [leaf[0] for leaf in leaves]).reshape(1, -1)
        columns = [flat_gradients([outputs], [s], leaves, 1) for s in each_cotangent(outputs, None)]
        return outputs.detach().to("cpu", torch.float64), torch.stack(columns, dim=1)

    def _weights(self, values: Sequence[Tensor]) -> dict[str, Tensor]:
        """Those of `values` that the circuit takes, by argument name."""
        return {name: value for name, value in zip(self._arguments, values, strict=True) if name}

    def _bind(self, inputs: Tensor, weights: Mapping[str, Tensor], **options: Any) -> Batch:
        assert self.circuit is not None
        return self.circuit.bind(as_rows(inputs), weights, **options)

    def _call(self, X: Any, run: Callable[[Tensor], Tensor], values: Sequence[Tensor]) -> Tensor:
        """The module's result, with `run` as its quantum layer and `values` as the parameters."""
        with replaced_forward(self._layer, run) if self._layer is not None else nullcontext():
            result = self._with_values(self.data(X), values)
        if not isinstance(result, Tensor):
            raise NotApplicableError(
                f"{type(self.module).__name__} must return a tensor, got {type(result).__name__}"
            )
        return result

    def _with_values(self, data: Tensor, values: Sequence[Tensor]) -> Any:
        given = dict(zip(self._names, values, strict=True))
        stand_ins = {
            name: given.get(name, own).to(
                own.device, torch.float64 if self._in_float64 else own.dtype
            )
            for name, own in self._tensors.items()
            if own.is_floating_point()
        }
        return torch.func.functional_call(self.module, stand_ins, (data,))


def _names_in(tensors: Mapping[str, Tensor], parameters: Sequence[Tensor]) -> list[str | None]:
    names = {id(tensor): name for name, tensor in tensors.items()}
    return [names.get(id(parameter)) for parameter in parameters]


def _leaf(value: Tensor, n_rows: int) -> Tensor:
    copy = value.detach().to(torch.float64, copy=True)
    return copy.expand(n_rows, *value.shape[1:]).requires_grad_()


def _add_row_slopes(
    parts: Sequence[Tensor], results: Tensor, seeds: Tensor, leaves: Sequence[Tensor]
) -> None:
    """For `seeds` (n_rows, n_sums, width), add each row's derivatives by its row of each leaf."""
    if not results.requires_grad:
        return
    n_rows, generator = len(results), torch.Generator().manual_seed(0)
    scales = 2.0 ** torch.randint(-4, 4, (n_rows,), generator=generator)  # the first few differ
    rand = partial(torch.rand, dtype=torch.float64, generator=generator)
    directions = [rand(part.shape[2]) - 0.5 for part in parts]

    def slopes(seed: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        found = torch.autograd.grad(results, leaves, seed, retain_graph=True, allow_unused=True)
        for part, slope, direction in zip(parts, found, directions, strict=True):
            if slope is not None:
                flat = slope.reshape(n_rows, -1).to("cpu", torch.float64)
                yield part, flat, flat @ direction

    mixture, mixed = rand(seeds.shape[1]), torch.zeros(n_rows, dtype=torch.float64)
    for index, seed in enumerate(seeds.unbind(1)):
        for part, slope, projection in slopes(seed):
            part[:, index].add_(slope)
            mixed += mixture[index] * projection
    # If each row's results depend on that row's leaves alone, scaling the one scales the other.
    scaled_seed = scales[:, None].to(seeds) * (mixture[:, None].to(seeds) * seeds).sum(dim=1)
    scaled = sum((projection for *_, projection in slopes(scaled_seed)), torch.zeros_like(mixed))
    _require_close(scaled.float(), scales * mixed)


def _require_close(found: Tensor, expected: Tensor) -> None:
    tolerance = torch.finfo(found.dtype).eps ** 0.5 if found.is_floating_point() else 0
    error = (found.double() - expected).norm()
    if found.shape != expected.shape or not error <= tolerance * expected.double().norm():
        raise _NotRowWiseError
