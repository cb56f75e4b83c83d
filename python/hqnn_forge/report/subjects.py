"""What the sections of a report measure: each circuit of a model, and the model with its data."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal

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
    Part,
    check_real_outputs,
)
from hqnn_forge._records import scalar_fields
from hqnn_forge._training import LossFunction
from hqnn_forge.diagnostics.dead import inert_weights
from hqnn_forge.diagnostics.encoding_range import stuck_inputs
from hqnn_forge.diagnostics.fisher import Likelihood, default_likelihood
from hqnn_forge.diagnostics.usage import Wiring, backend_of, check_takes_random_inputs
from hqnn_forge.kernels import WeightPath
from hqnn_forge.models import HybridBinaryClassifier, ParallelHybridClassifier

from .budget import CALL_SECONDS, EIGEN_SECONDS, MOST_BYTES, RUNS_PER_GRADIENT, Budget, pass_seconds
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

    def __init__(
        self, model: Model, circuit: Circuit, seed: int, lowered: dict[str, str], share: float
    ) -> None:
        super().__init__(seed)
        self.has_trained_inputs = partial(model.trains_inputs_of, circuit)
        self.stuck_inputs = partial(stuck_inputs, model, circuit)
        self.circuit, self._lowered, self._share = circuit, lowered, share
        self._takes_random_inputs = False

    @cached_property
    def wiring(self) -> Wiring:
        return Wiring(self.circuit)

    @cached_property
    def backend(self) -> Backend:
        return backend_of(self.wiring)

    def budget_of(self, part: Part | None) -> Budget:
        """Of the whole state for None."""
        cones = None if part is None else self.circuit.extent(part)
        sizes = len(self.wiring.gates), self.backend, cones
        return Budget.of_circuit(self.circuit, *sizes, self._lowered, self._share)

    @cached_property
    def budget(self) -> Budget:
        return self.budget_of("outputs")

    @cached_property
    def can_probe(self) -> bool:
        """Whether the search for dead weights and unused inputs can be afforded."""
        budget, cones = self.budget, self.circuit.extent("outputs")
        n_changes = (
            min(self.circuit.n_features, cones.n_wires * len(self.circuit.measurements))
            if cones
            else 0
        )
        try:
            budget.require(6 * budget.gradient + 2 * n_changes * budget.run, budget.gradient_bytes)
        except NotApplicableError:
            return False
        return True

    @cached_property
    def dead(self) -> dict[str, Tensor]:
        check_real_outputs(self.circuit.measurements)
        return (diagnostics.dead_weights if self.can_probe else inert_weights)(self.circuit)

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
        part: Part | None = None,
    ) -> Any:
        """A measure of pure states, on as many of `what` as can be afforded."""
        self.require_random_inputs()
        if self.circuit.may_be_mixed:  # a refusal must come before any note on the sample's size
            self.budget_of(None).require()
            self.sample(diagnostic, 2)
        budget = self.budget_of(part)
        return self.sample(diagnostic, budget.count(what, usual, 16, cost * budget.run, most))

    def fields(self, result: Any, *more: str) -> dict[str, Any]:
        return super().fields(result, *more) | {"layer_type": self.circuit.layer_type}


@dataclass(frozen=True)
class Settings:
    """The arguments of a diagnosis, checked."""

    data: Data | None
    seed: int
    likelihood: Likelihood | None
    loss: LossFunction | None
    path: WeightPath | None = None


class ModelSubject(Subject):
    def __init__(self, model: Model, settings: Settings) -> None:
        super().__init__(settings.seed)
        self.model, self._data, self._likelihood = model, settings.data, settings.likelihood
        self.loss, self.path = settings.loss, settings.path
        self.scope: Literal["quantum", "model"] = "quantum" if model.circuits else "model"
        self.notes: list[str] = []
        self.lowered: dict[str, str] = {}
        self.circuits = [
            CircuitSubject(model, circuit, self.seed, self.lowered, 1 / len(model.circuits))
            for circuit in model.circuits
        ]

    def require_targets(self) -> None:
        if self.data.targets is None:
            raise NotApplicableError(self.data.why_no_targets)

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

    @property
    def pass_seconds(self) -> float:
        """For one row of a plain forward pass, in which a loop over the rows stays a loop."""
        survey = self.model.survey
        return self.budget.run + (0 if survey.is_aligned else survey.n_calls * CALL_SECONDS)

    @cached_property
    def gradient_rows(self) -> Data:
        data, budget = self.data, self.budget
        budget.require(n_bytes=budget.gradient_bytes)
        most = MOST_BYTES // 8 // max(self.model.survey.row_bytes, 1)
        usual, least = min(len(data), MAX_FISHER_ROWS), max(16, len(data.classes))
        seconds = RUNS_PER_GRADIENT * self.pass_seconds
        return self.rows(budget.count("gradient rows", usual, least, seconds, most), "The loss is")

    @cached_property
    def fisher_seconds(self) -> float:
        """For one row, which takes a gradient for each output."""
        model, budget = self.model, self.budget
        budget.require(budget.gradient, budget.gradient_bytes)
        tensors = (
            model.quantum_parameters() if model.circuits else dict(model.module.named_parameters())
        )
        if not (parameters := list(tensors.values())):
            raise NotApplicableError("the model has no weights to measure")
        jacobians = Jacobians(model, parameters)
        n_outputs, seconds = jacobians.n_outputs, 0.0
        if not model.circuits:
            budget.require(jacobians.n_entries**3 * EIGEN_SECONDS, 24 * jacobians.n_entries**2)
            self.notes.append("Without a circuit, the Fisher measures are of all the parameters.")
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
        return Budget(CALL_SECONDS + 1e-9 * min(n_bytes, 2**1000), n_bytes, 4 * n_bytes, {})
