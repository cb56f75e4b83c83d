"""Measures the sections of a report."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hqnn_forge import diagnostics
from hqnn_forge._engine import Circuit, NotApplicableError, as_layer, check_real_outputs
from hqnn_forge._histograms import distance_histograms, histogram
from hqnn_forge._records import scalar_fields
from hqnn_forge.diagnostics._fisher.information import descending_eigenvalues
from hqnn_forge.diagnostics._fisher.likelihood import Likelihood
from hqnn_forge.diagnostics._sampling.draws import draw_angles
from hqnn_forge.diagnostics._structure.samples import own_weights, trial_on
from hqnn_forge.diagnostics._structure.wiring import Wiring
from hqnn_forge.diagnostics.circuit import sample_input
from hqnn_forge.diagnostics.dead import unused_inputs
from hqnn_forge.diagnostics.frames import HELD_BYTES

from .budget import SECTION_SECONDS, Budget
from .data import Data
from .findings import N_REDRAWS, is_lost
from .separation import N_FOLDS, error_of_mean, linear_readout, separation_records
from .weights import count_outputs, independent_directions, typical_gradient

MIN_DIMENSION_ROWS = 74  # the least n with n / (2π ln n) ≥ e
MAX_FISHER_ROWS = 1000
MAX_SEPARATION_ROWS = 5000
PLOTTED_ROWS = 300

Section = dict[str, Any]


class Sections:
    """One model with its data. The public methods each measure the section of their name.

    One that does not apply, or costs too much, raises `NotApplicableError`.
    """

    def __init__(
        self, circuit: Circuit, data: Data | None, seed: int, likelihood: Likelihood | None
    ) -> None:
        self._whole, self._given, self._seed, self._stated = circuit, data, seed, likelihood
        self.notes: list[str] = []
        self.plot_data: dict[str, Any] = {}
        self._layer, self._takes_random_inputs = circuit.layer, False
        rows = self._first_rows()
        if circuit.stated_features is None and (rows is not None or circuit.fed_features):
            # Left to itself, a diagnostic that draws its own inputs would guess their width.
            self._layer = as_layer(circuit.torch_layer, n_features=circuit.n_features)
        if rows is None:
            rows = circuit.prepare(sample_input(self._layer)[None])
        # Most sections give each row weights of its own, which some gates make slower.
        weights = {
            name: torch.stack([circuit.weights[name].detach()] * 2) for name in circuit.trainable
        }
        self.engine = circuit.bind(rows[[0, -1]], weights).path
        self._circuit = Circuit(self._layer)
        self._wiring = Wiring(self._circuit)
        self.budget = Budget(self._circuit, len(self._wiring.gates), self.engine)

    def circuit(self) -> Section:
        return diagnostics.circuit_summary(self._layer).to_dict() | self._layer_type()

    def usage(self) -> Section:
        dead, final_z = self._dead, self._wiring.final_z_weights()
        idle, unread = self._wiring.unused_wires()
        self.plot_data["usage"] = self._wiring.diagram(dead)
        return {
            "n_weights": sum(mask.numel() for mask in dead.values()),
            "n_dead_weights": sum(int(mask.sum()) for mask in dead.values()),
            "dead_weights": {name: m.nonzero().tolist() for name, m in dead.items() if m.any()},
            "dead_only_in_final_z": not any((dead[name] & ~final_z[name]).any() for name in dead),
            "n_inputs": self._circuit.n_features,
            "n_inputs_guessed": self._circuit.stated_features is None,
            "unused_inputs": unused_inputs(self._circuit).nonzero().flatten().tolist(),
            "idle_wires": [wire if isinstance(wire, int) else str(wire) for wire in idle],
            "unread_wires": [wire if isinstance(wire, int) else str(wire) for wire in unread],
        }

    def gradient_variance(self) -> Section:
        self._require_random_inputs()
        dead = self._dead
        n_draws = self.budget.count("gradient draws", 100, 16, self.budget.gradient)
        sample = partial(self._sample, diagnostics.gradient_variance, n_draws)
        result = sample()
        self.plot_data["gradient_variance"] = {"variances": result.per_parameter.flatten()}
        return (
            self._fields(result, "total_variance_error", "mean_variance_error")
            | typical_gradient(self._circuit, dead, result, sample)
            | {"shots": self._circuit.qnode.shots.total_shots}
        )

    def fisher_information(self) -> Section:
        rows, likelihood = self._fisher_rows.inputs, self._likelihood()
        measure = partial(diagnostics.fisher_information_matrix, self._whole.model)
        n_parts = N_FOLDS if len(rows) < len(self._data()) else 1  # a sample's parts give its error
        parts = [measure(rows[i::n_parts], likelihood=likelihood) for i in range(n_parts)]
        matrix = torch.stack([part.matrix * (part.n_data / len(rows)) for part in parts]).sum(dim=0)
        spectrum = replace(
            parts[0], n_data=len(rows), matrix=matrix, eigenvalues=descending_eigenvalues(matrix)
        )
        self.plot_data["fisher_information"] = {"eigenvalues": spectrum.eigenvalues}
        section = scalar_fields(spectrum) | {"trace": spectrum.trace, "rank": spectrum.rank}
        if n_parts > 1:
            section["trace_error"] = error_of_mean([part.trace for part in parts])
        return section

    def quantum_fisher(self) -> Section:
        self._require_random_inputs()
        section, eigenvalues = independent_directions(
            self._circuit, self._dead, self.budget, self._draws()
        )
        self.plot_data["quantum_fisher"] = {"eigenvalues": eigenvalues}
        return section

    def effective_dimension(self) -> Section:
        n_data = len(self._data())
        if n_data < MIN_DIMENSION_ROWS:
            raise NotApplicableError(f"it needs at least {MIN_DIMENSION_ROWS} rows, got {n_data}")
        data, seconds = self._fisher_rows, self._fisher_seconds()
        # Draws go first: fewer only widen the error, while fewer rows lower the figure.
        n_rows = self.budget.count("effective-dimension rows", len(data), 16, 4 * seconds)
        n_draws = self.budget.count("effective-dimension draws", 20, 4, n_rows * seconds)
        if n_rows < len(data):
            self.notes.append("Fewer rows lower the effective dimension: read it as a lower bound.")
        result = diagnostics.effective_dimension(
            self._whole.model,
            Data(data.inputs).sample(n_rows, self._seed).inputs,
            n_data=n_data,
            n_theta_samples=n_draws,
            generator=self._draws(),
            likelihood=self._likelihood(),
        )
        self.plot_data["effective_dimension"] = {"eigenvalues": result.mean_normalized_spectrum}
        errors = {
            "standard_error": result.standard_error,
            "normalized_standard_error": result.normalized_standard_error,
        }
        return scalar_fields(result) | errors | {"n_rows": n_rows}

    def expressibility(self) -> Section:
        result = self._states(diagnostics.expressibility, "pairs of states", 5000, cost=2)
        self.plot_data["expressibility"] = {"shares": histogram(result.fidelities, result.n_bins)}
        return self._fields(result, "standard_error", "haar_score", "saturated")

    def frame_potential(self) -> Section:
        held = HELD_BYTES // self.budget.state_bytes  # more would be simulated again and again
        result = self._states(diagnostics.frame_potential, "frame-potential states", 1000, held)
        return self._fields(result) | {"ratio_error": result.standard_error / result.haar_reference}

    def entangling_capability(self) -> Section:
        result = self._states(diagnostics.entangling_capability, "entanglement states", 1000)
        self.plot_data["entangling_capability"] = {"shares": histogram(result.values)}
        return self._fields(result)

    def separation(self) -> Section:
        every = self._data()
        if every.labels is None:
            raise NotApplicableError("no labels were given")
        if len(every) < 3:
            raise NotApplicableError(f"it needs at least 3 rows, got {len(every)}")
        usual, least = min(len(every), MAX_SEPARATION_ROWS), max(40, 2 * len(every.classes))
        most = 2**26 // count_outputs(self._circuit)
        n_rows = self.budget.count("separation rows", usual, least, self.budget.run, most)
        data = self._rows(n_rows, "Separation is")
        assert data.labels is not None
        encoded = self._whole.inputs_reaching(data.inputs)
        features = self._outputs(encoded, {})
        stages = {"inputs": data.inputs.reshape(len(data), -1).astype(float), "features": features}
        section: Section = {
            stage: separation_records(
                values, data.labels, data.classes, sampled=n_rows < len(every)
            )
            for stage, values in stages.items()
        }
        if len(data.classes) == 2:
            rows = diagnostics.stratified_subsample_indices(data.labels, PLOTTED_ROWS)
            distances = diagnostics.pairwise_distances(features[rows], data.labels[rows])
            self.plot_data["separation"] = distance_histograms(distances.within, distances.between)
        is_direct = encoded.shape == stages["inputs"].shape and np.allclose(
            encoded, stages["inputs"]
        )
        if self._whole.model is not self._whole.layer and not is_direct:
            stages["encoded"] = encoded.numpy()
        if readout := linear_readout(stages, data.labels):
            is_affordable = N_REDRAWS * n_rows * self.budget.run < SECTION_SECONDS
            if is_lost(readout, "features") and self._whole.weights and is_affordable:
                readout |= self._best_redrawn(encoded, data.labels)
            section["linear_readout"] = readout
        return section | {"class_sizes": data.class_sizes()}

    def _best_redrawn(self, encoded: Tensor, labels: Any) -> Section:
        """The best readout at other weights, which tells unlucky weights from a faulty circuit."""
        draws = draw_angles(self._whole, "uniform", N_REDRAWS, self._draws())[0]
        weights = ({name: value[[i]] for name, value in draws.items()} for i in range(N_REDRAWS))
        readouts = (linear_readout({"redrawn": self._outputs(encoded, w)}, labels) for w in weights)
        return max(filter(None, readouts), key=lambda readout: readout["redrawn"])

    def _outputs(self, inputs: Tensor, weights: dict[str, Tensor]) -> Any:
        blocks = self._whole.blocks(len(inputs))
        with torch.no_grad():
            return torch.cat(
                [self._whole.bind(inputs[b], weights).outputs() for b in blocks]
            ).numpy()

    @cached_property
    def _dead(self) -> dict[str, Tensor]:
        check_real_outputs(self._circuit.measurements)
        self.budget.require(6 * self.budget.gradient, self.budget.gradient_bytes)
        return diagnostics.dead_weights(self._layer)

    def _first_rows(self) -> Tensor | None:
        """The circuit's inputs for a few rows of the data, once they are seen to fit."""
        if self._given is None:
            return None
        circuit, shape = self._whole, self._given.inputs.shape
        if circuit.model is circuit.layer:
            circuit.check_width("X", shape[-1])
        try:
            rows = circuit.inputs_reaching(self._given.inputs[:2])
            circuit.bind(rows)
        except NotApplicableError:
            return None
        except (RuntimeError, ValueError, IndexError) as error:
            raise ValueError(f"the model does not take X of shape {shape}: {error}") from error
        return rows

    def _require_random_inputs(self) -> None:
        """Rules out the sections that draw inputs if the layer wants bits or a unit vector."""
        if self._takes_random_inputs:
            return
        row = torch.linspace(-2.9, 2.3, self._circuit.n_features, dtype=torch.float64)
        try:
            trial_on(self._circuit, [row], own_weights(self._circuit))
        except Exception as error:  # a layer may refuse a row in any way it likes
            raise NotApplicableError(f"the circuit refuses random inputs ({error})") from error
        self._takes_random_inputs = True

    def _states(
        self,
        diagnostic: Callable[..., Any],
        what: str,
        usual: int,
        most: int = 2**62,
        cost: int = 1,
    ) -> Any:
        self._require_random_inputs()
        if self._circuit.may_be_mixed:  # a refusal must come before any note on the sample's size
            self._sample(diagnostic, 2)
        return self._sample(
            diagnostic, self.budget.count(what, usual, 16, cost * self.budget.run, most)
        )

    def _sample(self, diagnostic: Callable[..., Any], count: int, **options: Any) -> Any:
        return diagnostic(self._layer, count, generator=self._draws(), **options)

    def _fields(self, result: Any, *more: str) -> Section:
        further = {name: getattr(result, name) for name in more}
        return scalar_fields(result) | further | self._layer_type()

    def _layer_type(self) -> Section:
        return {"layer_type": type(self._whole.layer).__name__}

    def _draws(self) -> torch.Generator:
        """A new stream for each section, so that no figure depends on which others ran."""
        return torch.Generator().manual_seed(self._seed)

    def _data(self) -> Data:
        if self._given is None:
            raise NotApplicableError("no data was given")
        return self._given

    def _rows(self, n_rows: int, subject: str) -> Data:
        data = self._data()
        if len(data) > n_rows:
            self.notes.append(f"{subject} measured on {n_rows:,} of the {len(data):,} rows.")
        return data.sample(n_rows, self._seed)

    def _fisher_seconds(self) -> float:
        """For one row, which takes a gradient for each output."""
        n_outputs = 1 if self._whole.is_classifier else count_outputs(self._circuit)
        return self.budget.gradient * n_outputs

    @cached_property
    def _fisher_rows(self) -> Data:
        usual = min(len(self._data()), MAX_FISHER_ROWS)
        self.budget.require(n_bytes=self.budget.gradient_bytes)
        n_rows = self.budget.count(
            "Fisher rows", usual, max(16, len(self._data().classes)), self._fisher_seconds()
        )
        return self._rows(n_rows, "Fisher information is")

    def _likelihood(self) -> Likelihood | None:
        if self._stated or self._whole.default_likelihood:
            return self._stated
        self.notes.append("The outputs are read as Gaussian; set the likelihood for logits.")
        return "gaussian"
