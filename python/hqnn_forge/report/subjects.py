"""What the sections of a report measure: each circuit of a model, and the model with its data."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from hqnn_forge import diagnostics
from hqnn_forge._engine import (
    Backend,
    Circuit,
    Jacobians,
    Model,
    NotApplicableError,
    NotFiniteError,
    check_real_outputs,
)
from hqnn_forge._records import scalar_fields
from hqnn_forge.diagnostics.fisher import Likelihood, default_likelihood
from hqnn_forge.diagnostics.usage import Wiring, backend_of, check_takes_random_inputs
from hqnn_forge.models import HybridBinaryClassifier, ParallelHybridClassifier

from .budget import CALL_SECONDS, RUNS_PER_GRADIENT, Budget, pass_seconds
from .data import Data

MAX_FISHER_ROWS = 1000
MAX_COUPLED_ROWS = 128  # under batch statistics, the time grows with the square of the rows


def reason_for(error: Exception) -> str:
    """Why a section was skipped."""
    if isinstance(error, NotApplicableError | NotFiniteError | MemoryError):
        return str(error)
    return f"it failed ({type(error).__name__}: {error})"


class Subject:
    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.plot_data: dict[str, Any] = {}

    def draws(self) -> torch.Generator:
        """A new stream for each section, so that no figure depends on which others ran."""
        return torch.Generator().manual_seed(self.seed)

    def fields(self, result: Any, *more: str) -> dict[str, Any]:
        return scalar_fields(result) | {name: getattr(result, name) for name in more}


class CircuitSubject(Subject):
    """`lowered` collects the counts that its budget lowers, and `share` is as in `Budget`."""

    def __init__(self, circuit: Circuit, seed: int, lowered: dict[str, str], share: float) -> None:
        super().__init__(seed)
        self.circuit, self._lowered, self._share = circuit, lowered, share
        self._takes_random_inputs = False

    @cached_property
    def wiring(self) -> Wiring:
        return Wiring(self.circuit)

    @cached_property
    def backend(self) -> Backend:
        return backend_of(self.wiring)

    @cached_property
    def budget(self) -> Budget:
        n_gates = len(self.wiring.gates)
        return Budget.of_circuit(self.circuit, n_gates, self.backend, self._lowered, self._share)

    @cached_property
    def dead(self) -> dict[str, Tensor]:
        check_real_outputs(self.circuit.measurements)
        self.budget.require(6 * self.budget.gradient, self.budget.gradient_bytes)
        return diagnostics.dead_weights(self.circuit)

    def require_random_inputs(self) -> None:
        if not self._takes_random_inputs:
            check_takes_random_inputs(self.circuit)
            self._takes_random_inputs = True

    def sample(self, diagnostic: Callable[..., Any], count: int, **options: Any) -> Any:
        return diagnostic(self.circuit, count, generator=self.draws(), **options)

    def of_states(
        self,
        diagnostic: Callable[..., Any],
        what: str,
        usual: int,
        most: int = 2**62,
        cost: int = 1,
    ) -> Any:
        """A measure of pure states, on as many of `what` as can be afforded."""
        self.require_random_inputs()
        if self.circuit.may_be_mixed:  # a refusal must come before any note on the sample's size
            self.sample(diagnostic, 2)
        return self.sample(
            diagnostic, self.budget.count(what, usual, 16, cost * self.budget.run, most)
        )

    def fields(self, result: Any, *more: str) -> dict[str, Any]:
        return super().fields(result, *more) | {"layer_type": self.circuit.layer_type}


class ModelSubject(Subject):
    def __init__(
        self, model: Model, data: Data | None, seed: int, likelihood: Likelihood | None
    ) -> None:
        super().__init__(seed)
        self.model, self._data, self._likelihood = model, data, likelihood
        self.notes: list[str] = []
        self.lowered: dict[str, str] = {}
        share = 1 / len(model.circuits)
        self.circuits = [CircuitSubject(c, seed, self.lowered, share) for c in model.circuits]

    @property
    def data(self) -> Data:
        if self._data is None:
            raise NotApplicableError("no data was given")
        return self._data

    @property
    def budget(self) -> Budget:
        return Budget.of_model(self.model, list(map(_budget_of, self.circuits)), self.lowered)

    def rows(self, n_rows: int, subject: str) -> Data:
        if len(self.data) > n_rows:
            self.notes.append(f"{subject} measured on {n_rows:,} of the {len(self.data):,} rows.")
        return self.data.sample(n_rows, self.seed)

    @cached_property
    def fisher_seconds(self) -> float:
        """For one row, which takes a gradient for each output."""
        model, budget = self.model, self.budget
        budget.require(budget.gradient, budget.gradient_bytes)
        if not (parameters := list(model.quantum_parameters().values())):
            raise NotApplicableError("the model has no weights to measure")
        jacobians = Jacobians(model, parameters)
        n_outputs, seconds = jacobians.n_outputs, 0.0
        for circuit, own in zip(model.circuits, self.circuits, strict=True):
            n_passes = min(n_outputs, circuit.n_outputs if circuit.has_real_outputs else n_outputs)
            seconds += (circuit.calls_per_row or 1) * n_passes * _budget_of(own).gradient
        if model.is_circuit_alone:
            return seconds
        if model.row_form.copies == 0:
            self.notes.append(
                f"The model takes no row alone ({model.row_form.cause}), so the Fisher measures "
                "differentiate their rows as one batch."
            )
            per_pass = model.survey.n_calls * CALL_SECONDS + MAX_COUPLED_ROWS * seconds
            return n_outputs * per_pass
        if model.row_form.is_mixed:
            self.notes.append(
                "A row's result is not the same alone as in a batch. The Fisher measures take each "
                "row alone."
            )
        if seconds < 1:
            with self.data.take(slice(2)).naming_rows() as rows:
                jacobians.at(rows, slice(0, len(rows)), [p[None] for p in parameters])
        if model.why_row_by_row:
            self.notes.append(f"The model ran a row at a time ({model.why_row_by_row}).")
        n_passes = RUNS_PER_GRADIENT + n_outputs if model.why_row_by_row else 2
        return seconds + n_passes * pass_seconds(model, jacobians.row_bytes, True)

    @cached_property
    def fisher_rows(self) -> Data:
        data, seconds = self.data, self.fisher_seconds
        is_coupled = not self.model.is_circuit_alone and self.model.row_form.copies == 0
        usual = min(len(data), MAX_COUPLED_ROWS if is_coupled else MAX_FISHER_ROWS)
        n_rows = self.budget.count("Fisher rows", usual, max(16, len(data.classes)), seconds)
        return self.rows(n_rows, "Fisher information is")

    def likelihood(self) -> Likelihood:
        if self._likelihood:
            return self._likelihood
        usual = default_likelihood(self.model)
        is_ours = isinstance(self.model.module, HybridBinaryClassifier | ParallelHybridClassifier)
        if usual is None:
            self.notes.append("The outputs are read as Gaussian; set the likelihood for logits.")
        elif usual == "bernoulli" and not is_ours:
            self.notes.append(
                "The one output of a module with a quantum_layer is read as a Bernoulli logit; "
                "set the likelihood for anything else."
            )
        return usual or "gaussian"


def _budget_of(subject: CircuitSubject) -> Budget:
    """A circuit that cannot run apart from its model still runs inside it, a call at a time."""
    try:
        return subject.budget
    except NotApplicableError:
        n_bytes = 16 * 2 ** len(subject.circuit.wires)
        return Budget(CALL_SECONDS + 1e-9 * n_bytes, n_bytes, 4 * n_bytes, {})
