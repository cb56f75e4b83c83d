"""The frame potential, and standard errors held to the scatter over seeds."""

import math

import numpy as np
import pennylane as qml
import pytest
import torch

from hqnn_forge import as_layer
from hqnn_forge.diagnostics import (
    ExpressibilityResult,
    effective_dimension,
    expressibility,
    frame_potential,
    gradient_decay,
    gradient_variance,
    gradient_variance_sweep,
)
from hqnn_forge.diagnostics.expressibility import expressibility_from_fidelities
from hqnn_forge.encoding import QuantumEncodingLayer


def product(n_qubits, _n_layers=1):
    """Each fidelity is a product of cos², and the output one of cosines."""

    def circuit(weights):
        for wire in range(n_qubits):
            qml.RY(weights[0, wire], wire)
        return qml.expval(qml.prod(*map(qml.Z, range(n_qubits))))

    return as_layer(qml.QNode(circuit, qml.device("default.qubit")), {"weights": (1, n_qubits)})


def seeded(seed):
    return {"generator": torch.Generator().manual_seed(seed)}


@pytest.mark.parametrize(("t", "per_qubit"), [(1, 1 / 2), (2, 3 / 8), (3, 5 / 16)])
def test_frame_potential_of_product_states(t, per_qubit):
    result = frame_potential(product(4), t=t)
    assert result.value == pytest.approx(per_qubit**4, abs=4 * result.standard_error)
    assert result.haar_reference == pytest.approx(math.factorial(t) / math.perm(15 + t, t))
    assert result.to_dict()["ratio"] == result.value / result.haar_reference


def test_frame_potential_is_the_mean_over_pairs_however_few_states_are_held(monkeypatch):
    angles = 2 * math.pi * torch.rand(23, 2, dtype=torch.float64, **seeded(0))
    powers = torch.cos((angles[:, None] - angles) / 2).prod(dim=2) ** 4
    whole = frame_potential(product(2), 23)
    for name, size in {"TILE_ROWS": 2, "TILE_BYTES": 1000, "HELD_BYTES": 700}.items():
        monkeypatch.setattr(f"hqnn_forge.diagnostics.frames.{name}", size)
    assert frame_potential(product(2), 23).to_dict() == pytest.approx(whole.to_dict())
    assert whole.value == pytest.approx(float(powers.sum() - 23) / (23 * 22))


def test_the_frame_potential_ranks_where_the_histogram_cannot():
    unentangled, deep = product(12), QuantumEncodingLayer(12, 6)
    assert expressibility(unentangled, 100).saturated
    assert not expressibility(product(4), 100).saturated
    assert frame_potential(unentangled, 200).ratio > 10 * frame_potential(deep, 200).ratio


SMALL, X = QuantumEncodingLayer(2, 1), torch.tensor(np.random.default_rng(0).normal(size=(6, 2)))
ESTIMATES = {
    "value": lambda **seed: frame_potential(product(2), 40, **seed),
    "ratio": lambda **seed: frame_potential(SMALL, 40, inputs=X[0], **seed),
    "expressibility": lambda **seed: expressibility(product(2), 500, 10, **seed),
    "total_variance": lambda **seed: gradient_variance(product(3), 60, **seed),
    "mean_variance": lambda **seed: gradient_variance(SMALL, 60, **seed),
    "effective_dimension": lambda **seed: effective_dimension(SMALL, X, n_data=1000, **seed),
}


@pytest.mark.parametrize("name", ESTIMATES)
def test_standard_errors_match_the_scatter_over_seeds(name):
    results = [ESTIMATES[name](**seeded(seed)) for seed in range(80)]
    values = [getattr(r, "value" if name == "ratio" else name) for r in results]
    errors = [getattr(r, f"{name}_error", None) or r.standard_error for r in results]
    assert np.sqrt(np.mean(np.square(errors))) == pytest.approx(np.std(values), rel=0.25)


@pytest.mark.parametrize(("n_qubits", "n_bins"), [(1, 10), (4, 75), (7, 75), (3, 1)])
def test_haar_states_get_the_haar_score(n_qubits, n_bins):
    samples = np.random.default_rng(0).beta(1, 2**n_qubits - 1, (400, 2000))
    scores = [expressibility_from_fidelities(f, n_qubits, n_bins) for f in samples]
    results = [
        ExpressibilityResult("", n_qubits, 2000, n_bins, 0, 0, torch.tensor(f)) for f in samples
    ]
    assert results[0].haar_score == pytest.approx(np.mean(scores), abs=np.std(scores) / 5 + 1e-9)
    assert np.mean([r.standard_error for r in results]) == pytest.approx(np.std(scores), rel=0.35)


def test_the_decay_interval_covers_the_true_factor():
    true = (4 / 2**4 / (2 / 2**2)) ** 0.5  # the total variance is n / 2**n
    sweeps = (gradient_variance_sweep(product, [2, 4], [1], **seeded(s)) for s in range(60))
    fits = [gradient_decay(sweep)[0] for sweep in sweeps]
    assert sum(fit.low < true < fit.high for fit in fits) >= 52
    assert all(fit.high - fit.low < 0.35 for fit in fits)


def test_decays_are_fitted_depth_by_depth_or_else_pooled():
    sweep = gradient_variance_sweep(QuantumEncodingLayer, [2, 3, 4], [1, 5], n_samples=30)
    assert [fit.n_layers for fit in gradient_decay(sweep)] == [1, 5]
    assert [fit.n_layers for fit in gradient_decay([sweep[0], sweep[-1]])] == [None]
    with pytest.raises(ValueError, match="two or more widths"):
        gradient_decay(sweep[:2])
