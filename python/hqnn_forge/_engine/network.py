"""Each row's derivatives of a whole module: classical layers around a circuit."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from .batch import Batch, NotApplicableError, each_cotangent, flat_gradients, take_rows
from .circuit import Circuit
from .interception import first_inputs, model_input, never_called, replaced_forward
from .isolation import recording_gradients
from .layer import as_rows, like_torch_layer

Cotangents = Callable[[Tensor], Tensor]
"""Maps outputs (n_rows, n_outputs) to weights (n_rows or 1, n_sums, n_outputs) of sums of them."""


class _RowsAreMixed(BaseException):
    """The circuit's rows are not the model's, so the model has to run a row at a time."""


class Network:
    """A module as a function of chosen parameters. Use it inside `undisturbed`.

    Parameters
    ----------
    module
        The model of `circuit`, or its layer.
    circuit
        None for a classical module.
    parameters
        The tensors to differentiate by, quantum or classical, in the order of the Jacobian.
    """

    def __init__(
        self, module: nn.Module, circuit: Circuit | None, parameters: Sequence[Tensor]
    ) -> None:
        self.module, self.circuit, self.parameters = module, circuit, list(parameters)
        self.n_entries = sum(parameter.numel() for parameter in parameters)
        self._layer = circuit.torch_layer if circuit else None
        arguments = {id(value): name for name, value in circuit.weights.items()} if circuit else {}
        self._arguments = [arguments.get(id(parameter)) for parameter in parameters]
        self.is_quantum = None not in self._arguments
        self.is_bare = False  # whether the module returns the circuit's outputs as they are
        self._n_outputs: int | None = None

    def data(self, X: Any) -> Tensor:
        return model_input(self.module, self._layer, X)

    def probe(self, X: Any) -> Tensor:
        """The module's own result for the first row, with its autograd graph."""
        made: list[Tensor] = []

        def run(inputs: Tensor) -> Tensor:
            assert self.circuit is not None
            with torch.no_grad():
                batch = self.circuit.bind(as_rows(inputs))
                outputs = batch.outputs()
            made.append(like_torch_layer(outputs.requires_grad_(), batch, inputs))
            return made[-1]

        with recording_gradients():
            result = self._call(self.data(X[:1]), run)
        if self.circuit and not made:
            raise never_called(self.module)
        self.is_bare = len(made) == 1 and result is made[0] and result._version == 0
        self._n_outputs = result.numel()
        self._tied = self._used_classically(result)
        return result

    def _used_classically(self, result: Tensor) -> bool:
        """Whether the circuit's weights also reach the result outside the circuit."""
        weights = self.circuit.weights.values() if self.circuit else ()
        trainable = [value for value in weights if value.requires_grad]
        if self.is_bare or not (trainable and result.requires_grad):
            return False
        with recording_gradients():
            found = torch.autograd.grad(
                result.sum(), trainable, retain_graph=True, allow_unused=True
            )
        return any(gradient is not None for gradient in found)

    def _call(
        self, data: Tensor, run: Callable[[Tensor], Tensor], values: Mapping[str, Tensor] = {}
    ) -> Tensor:
        with replaced_forward(self._layer, run) if self._layer is not None else nullcontext():
            result = (
                torch.func.functional_call(self.module, dict(values), (data,))
                if values
                else self.module(data)
            )
        if not isinstance(result, Tensor):
            raise NotApplicableError(
                f"{type(self.module).__name__} must return a tensor, got {type(result).__name__}"
            )
        return result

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
        if self._n_outputs is None:
            self.probe(X)
        if values is None:
            values = [parameter.detach()[None] for parameter in self.parameters]
        if self.is_quantum and not self._tied:
            weights = {str(n): value for n, value in zip(self._arguments, values, strict=True)}
            try:
                return (self._of_circuit if self.is_bare else self._through_circuit)(
                    X, weights, cotangents, period
                )
            except _RowsAreMixed:
                pass
        rows = [slice(row, row + 1) for row in range(len(X))]
        parts = [self._of_row(X[r], [take_rows(v, r) for v in values]) for r in rows]
        outputs, jacobian = (torch.cat(column) for column in zip(*parts, strict=True))
        sums = cotangents(outputs) if callable(cotangents) else cotangents
        return outputs, jacobian if sums is None else sums @ jacobian

    def _of_circuit(
        self, X: Any, weights: dict[str, Tensor], cotangents: Any, period: int
    ) -> tuple[Tensor, Tensor]:
        """The module returns the circuit's outputs as they are."""
        assert self.circuit is not None
        with torch.no_grad():
            inputs = first_inputs(self.module, self.circuit.torch_layer, X)
            batch = self.circuit.bind(inputs, weights, wrt=list(weights), period=period)
            outputs = batch.outputs() if callable(cotangents) else None
        return batch.jacobian(cotangents if outputs is None else cotangents(outputs))

    def _through_circuit(
        self, X: Any, weights: dict[str, Tensor], cotangents: Any, period: int
    ) -> tuple[Tensor, Tensor]:
        """Autograd gives each row's slope at the circuit's outputs, and the engine the rest."""
        n_rows = len(X)
        calls: list[tuple[Batch, Tensor]] = []

        def run(inputs: Tensor) -> Tensor:
            assert self.circuit is not None
            rows = as_rows(inputs).detach()
            if calls or len(rows) != n_rows:
                raise _RowsAreMixed
            with torch.no_grad():
                batch = self.circuit.bind(rows, weights, wrt=list(weights), period=period)
                calls.append((batch, batch.outputs()))
            return like_torch_layer(calls[0][1].requires_grad_(), batch, inputs)

        with recording_gradients():
            result = self._call(self.data(X), run)
            if result.numel() != n_rows * (self._n_outputs or 0):
                raise _RowsAreMixed
            outputs = result.reshape(n_rows, -1).to("cpu", torch.float64)
        ((batch, measured),) = calls

        def slope(seed: Tensor) -> Tensor:
            return flat_gradients([outputs], [seed], [measured], n_rows)

        sums = cotangents(outputs.detach()) if callable(cotangents) else cotangents
        seeds = list(each_cotangent(outputs, sums))
        slopes = torch.stack([slope(seed) for seed in seeds], dim=1)
        # If each row's output depends on that row's circuit alone, scaling the one scales the other.
        scales = torch.rand(
            n_rows, 1, dtype=torch.float64, generator=torch.Generator().manual_seed(0)
        )
        error = slope(scales * sum(seeds)) - scales * slopes.sum(dim=1)
        if error.norm() > 1e-4 * slopes.norm():
            raise _RowsAreMixed
        return outputs.detach(), batch.jacobian(slopes)[1]

    @cached_property
    def _names(self) -> list[str]:
        names = {id(parameter): name for name, parameter in self.module.named_parameters()}
        return [names[id(parameter)] for parameter in self.parameters]

    def _of_row(self, row: Any, values: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Plain autograd through the whole module."""
        with recording_gradients():
            leaves = [
                value[0].to(like.device, torch.float64 if argument else like.dtype, copy=True)
                for value, like, argument in zip(
                    values, self.parameters, self._arguments, strict=True
                )
            ]
            leaves = [leaf.detach().requires_grad_() for leaf in leaves]
            weights = {n: leaf[None] for n, leaf in zip(self._arguments, leaves, strict=True) if n}
            stand_ins = {
                name: leaf.to(like.dtype)
                for name, leaf, like in zip(self._names, leaves, self.parameters, strict=True)
            }

            def run(inputs: Tensor) -> Tensor:
                assert self.circuit is not None
                batch = self.circuit.bind(as_rows(inputs), weights)
                return like_torch_layer(batch.outputs(), batch, inputs)

            outputs = self._call(self.data(row), run, stand_ins).reshape(1, -1)
        columns = [flat_gradients([outputs], [s], leaves, 1) for s in each_cotangent(outputs, None)]
        return outputs.detach().to("cpu", torch.float64), torch.stack(columns, dim=1)
