"""Runs every diagnostic that applies to a model."""

from collections.abc import Callable
from importlib import metadata
from typing import Any, get_args

import torch

from hqnn_forge import diagnostics
from hqnn_forge._checks import check_choice, check_count
from hqnn_forge._engine import Batch, Circuit, NotApplicableError, as_layer, undisturbed
from hqnn_forge.diagnostics._likelihood import Likelihood
from hqnn_forge.diagnostics._records import scalar_fields
from hqnn_forge.diagnostics.circuit import sample_input

from .data import Data, checked_data
from .result import Report

MIN_DIMENSION_ROWS = 74  # the least n with n / (2π ln n) ≥ e
MAX_FISHER_ROWS = 1000
MAX_SEPARATION_ROWS = 5000
_PACKAGES = ("hqnn-forge", "pennylane", "pennylane-lightning", "torch")

Section = dict[str, Any]


def diagnose(
    model: Any, X: Any = None, y: Any = None, *, seed: int = 0, likelihood: Likelihood | None = None
) -> Report:
    """Run every diagnostic that applies to a model, and gather the results in one report.

    The model, its gradients and the global random state are left as they were.

    Parameters
    ----------
    model : torch.nn.Module
        An encoding layer, a classifier, a ``TorchLayer``, or a module that holds one quantum layer.
    X : array-like of shape (n_samples, n_features), optional
        Inputs as the model takes them; adds the Fisher information and the effective dimension.
        Of a large ``X`` a sample is measured, and the report says so.
    y : array-like of shape (n_samples,), optional
        Class labels, numbers or text; adds the separation before and after the circuit.
    seed : int
        Seeds every draw. With 0, each figure is the one that its diagnostic gives by default.
    likelihood : {"bernoulli", "categorical", "gaussian"}, optional
        What the outputs mean; the first two read logits. By default the model's own, or the
        Gaussian where it has none.

    Returns
    -------
    Report
        A section that does not apply is named under ``skipped``, with the reason.

    Examples
    --------
    >>> from hqnn_forge import diagnose
    >>> from hqnn_forge.encoding import QuantumEncodingLayer
    >>> report = diagnose(QuantumEncodingLayer(n_qubits=4, n_layers=2)).to_dict()
    >>> report["circuit"]["n_two_qubit_gates"], report["skipped"]["separation"]
    (8, 'no data was given')
    """
    seed = check_count("seed", seed, minimum=0)
    if seed >= 2**64:
        raise ValueError(f"seed must be below 2**64, got {seed}")
    if likelihood is not None:
        check_choice("likelihood", likelihood, get_args(Likelihood))
    data = checked_data(X, y)
    circuit = Circuit(model)
    with undisturbed(circuit.model):
        return _Diagnosis(circuit, data, seed, likelihood).report()


class _Diagnosis:
    """One run of `diagnose`, with a method for each section."""

    def __init__(
        self, circuit: Circuit, data: Data | None, seed: int, likelihood: Likelihood | None
    ) -> None:
        self.circuit, self.data, self.seed, self.likelihood = circuit, data, seed, likelihood
        self.notes: list[str] = []
        self.layer = circuit.layer
        batch = self._first_rows()
        if batch is None:
            batch = circuit.bind(circuit.prepare(sample_input(circuit.layer)[None]))
        elif circuit.stated_features is None:
            # Left to itself, a diagnostic that draws its own inputs would guess their width.
            self.layer = as_layer(circuit.torch_layer, n_features=circuit.n_features)
        self.engine = batch.path

    def report(self) -> Report:
        measures: dict[str, Callable[[], Section]] = {
            "circuit": self.circuit_summary,
            "gradient_variance": self.gradient_variance,
            "fisher_information": self.fisher_information,
            "effective_dimension": self.effective_dimension,
            "expressibility": self.expressibility,
            "entangling_capability": self.entangling_capability,
            "separation": self.separation,
        }
        sections, skipped = {}, {}
        for name, measure in measures.items():
            try:
                sections[name] = measure()
            except NotApplicableError as reason:
                skipped[name] = str(reason)
        return Report(
            {
                "model": type(self.circuit.model).__name__,
                **sections,
                "skipped": skipped,
                "notes": list(dict.fromkeys(self.notes)),
                "engine": self.engine,
                "seed": self.seed,
                "versions": {package: metadata.version(package) for package in _PACKAGES},
            }
        )

    def circuit_summary(self) -> Section:
        return diagnostics.circuit_summary(self.layer).to_dict() | self._layer_type()

    def gradient_variance(self) -> Section:
        return self._sampled(diagnostics.gradient_variance)

    def fisher_information(self) -> Section:
        spectrum = diagnostics.fisher_information_matrix(
            self.circuit.model, self._fisher_rows(), likelihood=self._likelihood()
        )
        return scalar_fields(spectrum) | {"trace": spectrum.trace, "rank": spectrum.rank}

    def effective_dimension(self) -> Section:
        n_rows = len(self._data())
        if n_rows < MIN_DIMENSION_ROWS:
            raise NotApplicableError(f"it needs at least {MIN_DIMENSION_ROWS} rows, got {n_rows}")
        result = diagnostics.effective_dimension(
            self.circuit.model,
            self._fisher_rows(),
            n_data=n_rows,
            generator=self._draws(),
            likelihood=self._likelihood(),
        )
        return scalar_fields(result)

    def expressibility(self) -> Section:
        return self._sampled(diagnostics.expressibility)

    def entangling_capability(self) -> Section:
        return self._sampled(diagnostics.entangling_capability)

    def separation(self) -> Section:
        if self._data().labels is None:
            raise NotApplicableError("no labels were given")
        if len(self._data()) < 3:
            raise NotApplicableError(f"it needs at least 3 rows, got {len(self._data())}")
        data = self._sample(MAX_SEPARATION_ROWS, "Separation is")
        with torch.no_grad():
            features = self.circuit.bind(self.circuit.inputs_reaching(data.inputs)).outputs()
        return {
            "inputs": _separation(data.inputs.reshape(len(data), -1).astype(float), data),
            "features": _separation(features, data),
            "class_sizes": data.class_sizes(),
        }

    def _first_rows(self) -> Batch | None:
        """The circuit on a few rows of the data, which shows whether they fit the model."""
        if self.data is None:
            return None
        shape = self.data.inputs.shape
        if self.circuit.model is self.circuit.layer:
            self.circuit.check_width("X", shape[-1])
        try:
            return self.circuit.bind(self.circuit.inputs_reaching(self.data.inputs[:2]))
        except NotApplicableError:
            return None
        except (RuntimeError, ValueError, IndexError) as error:
            raise ValueError(f"the model does not take X of shape {shape}: {error}") from error

    def _sampled(self, diagnostic: Callable[..., Any]) -> Section:
        return scalar_fields(diagnostic(self.layer, generator=self._draws())) | self._layer_type()

    def _layer_type(self) -> Section:
        return {"layer_type": type(self.circuit.layer).__name__}

    def _draws(self) -> torch.Generator:
        """A new stream for each section, so that no figure depends on which others ran."""
        return torch.Generator().manual_seed(self.seed)

    def _data(self) -> Data:
        if self.data is None:
            raise NotApplicableError("no data was given")
        return self.data

    def _sample(self, max_rows: int, subject: str) -> Data:
        data = self._data()
        if len(data) > max_rows:
            self.notes.append(f"{subject} measured on {max_rows:,} of the {len(data):,} rows.")
        return data.sample(max_rows, self.seed)

    def _fisher_rows(self) -> Any:
        return self._sample(MAX_FISHER_ROWS, "Fisher information is").inputs

    def _likelihood(self) -> Likelihood | None:
        if self.likelihood or self.circuit.default_likelihood:
            return self.likelihood
        self.notes.append("The outputs are read as Gaussian; set the likelihood for logits.")
        return "gaussian"


def _separation(values: Any, data: Data) -> Section:
    """One record for two classes; for more, a record for each class against the rest."""

    def against_the_rest(number: int) -> Section:
        return diagnostics.separation_measures(values, data.labels == number).to_dict()

    if len(data.classes) == 2:
        return against_the_rest(1)
    return {name: against_the_rest(number) for number, name in enumerate(data.classes)}
