"""Each row's derivatives of a whole model, at one or many values of its parameters."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray
from torch import Tensor

from hqnn_forge._engine.backends.batch import flat_gradients
from hqnn_forge._engine.blocks import take_rows
from hqnn_forge._engine.errors import NotApplicableError, cause_of, check_finite_rows
from hqnn_forge._engine.isolation import recording_gradients

from .calls import Measuring
from .model import Model
from .passes import quiet_vmap
from .row_form import RowForm, is_constant


class Example(NamedTuple):
    """The shape of one row's result, the end of its graph, and the nodes there that are `probs`."""

    shape: torch.Size
    last_node: Any
    measured: set[Any]


class Jacobians:
    """A model's result for one row, as a function of `parameters`. Use it inside `undisturbed`.

    Classical layers run in float64, unless the model fails in it.
    """

    def __init__(self, model: Model, parameters: Sequence[Tensor]) -> None:
        self.model, self.parameters = model, list(parameters)
        self.n_entries = sum(parameter.numel() for parameter in parameters)
        self._form = RowForm(1, True, None, None, [])  # until the model is seen to need another
        self._names: list[str] | None = None  # of the parameters, if the engine can do it all
        if model.is_circuit_alone:
            names = {weight: name for name, weight in model.circuits[0].weights.items()}
            if all(w.is_leaf for w in names) and names.keys() >= set(parameters):
                self._names = [names[parameter] for parameter in parameters]

    @cached_property
    def example(self) -> Example:
        if self._names is not None:
            circuit = self.model.circuits[0]
            with recording_gradients():
                result = torch.zeros(circuit.n_outputs, requires_grad=True).clone()
            measured = {result.grad_fn} if circuit.returns_probabilities else set()
            return Example(result.shape, result.grad_fn, measured)
        survey = self.model.survey
        result, calls = survey.result, survey.calls
        has_rows = torch.is_tensor(result) and result.shape[:1] == (survey.n_rows,)
        if has_rows and result.requires_grad and len(result) > 1:
            shape = torch.Size([1, *self._checked(result).shape[1:]])
        else:
            form = self.model.row_form
            result, calls, shape = form.result, form.calls, self._checked(form.result).shape
        outputs = [output for call in calls if call.gives_probabilities for output in call.outputs]
        return Example(shape, result.grad_fn, {getattr(each, "grad_fn", None) for each in outputs})

    @property
    def n_outputs(self) -> int:
        return self.example.shape.numel()

    @property
    def row_bytes(self) -> int:
        """About what one row's derivatives take while they are made."""
        n_outputs, circuits = self.n_outputs, self.model.circuits
        if self._names is not None:
            return 16 * n_outputs * self.n_entries + circuits[0].row_bytes
        calls = sum(c.row_bytes * (c.calls_per_row or 1) for c in circuits) // 4
        return (2 + n_outputs // 2) * (self.model.survey.row_bytes + calls) + 16 * n_outputs * (
            self.n_entries + n_outputs
        )

    def at(
        self, data: NDArray[Any], rows: slice, values: Sequence[Tensor]
    ) -> tuple[Tensor, Tensor]:
        """Float64 outputs (n_sets, n_rows, n_outputs), and their derivatives on a further axis.

        `values` stand in for the parameters, each with a leading axis of n_sets or of 1.
        """
        n_sets = max(map(len, values))
        if self._names is not None:
            outputs, slopes = self._of_circuit(data[rows], values, n_sets)
        else:
            outputs, slopes = self._of_model(data, rows, values, n_sets)
        check_finite_rows(slopes.transpose(0, 1), rows.start)
        return outputs, slopes

    def paired(self, data: NDArray[Any], values: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """As `at`, but each row has its own set of values, and the results have no axis of sets."""
        return self._of_model(data, slice(0, len(data)), values, 0)

    def _of_circuit(
        self, X: NDArray[Any], values: Sequence[Tensor], n_sets: int
    ) -> tuple[Tensor, Tensor]:
        assert self._names is not None
        ((circuit, inputs),) = self.model.inputs_reaching(X)
        weights = [v if len(v) == 1 else v.repeat_interleave(len(X), dim=0) for v in values]
        with torch.no_grad():
            batch = circuit.bind(
                inputs[:, 0].repeat(n_sets, 1),
                dict(zip(self._names, weights, strict=True)),
                wrt=self._names,
            )
        outputs, slopes = batch.jacobian()
        return outputs.unflatten(0, (n_sets, -1)), slopes.unflatten(0, (n_sets, -1))

    def _of_model(
        self, data: NDArray[Any], rows: slice, values: Sequence[Tensor], n_sets: int
    ) -> tuple[Tensor, Tensor]:
        """With `n_sets` of 0, the values are paired with the rows."""
        model = self.model
        with torch.inference_mode(False):
            values = [value.detach().to(torch.float64, copy=True) for value in values]
            form = self._form = vars(model).get("row_form", self._form)
            X = model.passes.tensor(data[rows] if form.copies else data, form.in_float64)
            if form.copies and model.why_row_by_row is None:
                try:
                    outputs, slopes = self._of_all_rows(X, values, n_sets)
                except (NotApplicableError, MemoryError):
                    raise
                except Exception as error:  # a real fault surfaces again in a row alone
                    if model.row_form[:2] == form[:2]:
                        model.why_row_by_row = cause_of(error)
                else:
                    # Batch statistics make a row alone undefined, or the same as any other.
                    is_doubtful = not outputs.isfinite().all() or (
                        n_sets and is_constant(outputs[0])
                    )
                    if not is_doubtful or model.row_form[:2] == form[:2]:
                        return outputs, slopes
        if model.row_form[:2] != form[:2]:
            return self._of_model(data, rows, values, n_sets)
        found = []
        with recording_gradients():
            for number in range(n_sets or len(X)):
                own = [take_rows(value, slice(number, number + 1))[0] for value in values]
                if form.copies:
                    chosen = X if n_sets else X[number : number + 1]
                    found += [self._by_autograd(row[None], slice(0, 1), own) for row in chosen]
                else:
                    found.append(self._by_autograd(X, rows, own))
        shape = (n_sets, -1) if n_sets else (-1,)
        outputs, slopes = (torch.cat(part).unflatten(0, shape) for part in zip(*found, strict=True))
        return outputs, slopes

    def _outputs(self, X: Tensor, values: Sequence[Tensor], zero: Tensor | None = None) -> Tensor:
        """(n_rows, n_outputs), for one row or, under batch statistics, for all."""
        form = self._form
        given = torch.cat([X] * max(form.copies, 1))
        stand_ins = dict(zip(self.parameters, values, strict=True))
        result = self.model.passes(
            given, Measuring(), stand_ins, in_float64=form.in_float64, zero=zero
        )
        return self._checked(result).reshape(len(given), -1)[: len(X)].to("cpu", torch.float64)

    def _of_all_rows(
        self, X: Tensor, values: Sequence[Tensor], n_sets: int
    ) -> tuple[Tensor, Tensor]:
        def of_row(row: Tensor, *own: Tensor) -> tuple[Tensor, Tensor]:
            zero = sum((value.new_zeros(()).cpu() for value in own), row.new_zeros(()).cpu())
            outputs, pull_back = torch.func.vjp(
                lambda *v: self._outputs(row[None], v, zero)[0], *own
            )  # type: ignore[misc]
            seeds = torch.eye(len(outputs), dtype=torch.float64)
            parts = pull_back(seeds[0]) if len(seeds) == 1 else torch.vmap(pull_back)(seeds)
            flat = [part.reshape(len(seeds), -1).cpu() for part in parts]
            return outputs, torch.cat(flat, dim=1) if flat[1:] else flat[0]

        axes = [0 if len(value) > 1 else None for value in values]
        given = [value if len(value) > 1 else value[0] for value in values]
        vmap = partial(torch.vmap, randomness="different")
        of_rows = vmap(of_row, (0, *(axes if n_sets == 0 else [None] * len(axes))))
        with quiet_vmap(), torch.no_grad():  # so that the backward pass builds no graph of its own
            outputs, slopes = (vmap(of_rows, (None, *axes)) if n_sets > 1 else of_rows)(X, *given)
        if n_sets == 1:
            outputs, slopes = outputs[None], slopes[None]
        return outputs, slopes.contiguous()

    def _by_autograd(
        self, X: Tensor, rows: slice, values: Sequence[Tensor]
    ) -> tuple[Tensor, Tensor]:
        leaves = [value.clone().requires_grad_() for value in values]
        outputs, one = self._outputs(X, leaves)[rows], torch.ones((), dtype=torch.float64)
        slopes = torch.cat([flat_gradients([each], [one], leaves, 1) for each in outputs.flatten()])
        return outputs.detach(), slopes.unflatten(0, outputs.shape)

    def _checked(self, result: Any) -> Tensor:
        if not isinstance(result, Tensor) or result.is_complex():
            found = result.dtype if isinstance(result, Tensor) else type(result).__name__
            raise NotApplicableError(
                f"{self.model.name} must return a tensor of real numbers, got {found}; "
                "pass forward=lambda model, X: ... to pick one"
            )
        return result
