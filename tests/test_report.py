import json
import random
import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pennylane as qml
import pytest
import torch
from scipy.spatial.distance import cdist

from hqnn_forge import Report, as_layer, diagnose, diagnostics
from hqnn_forge.encoding import QuantumEncodingLayer
from hqnn_forge.models import HybridBinaryClassifier
from hqnn_forge.noise import apply_depolarizing_noise
from hqnn_forge.report import budget, diagnosis

X = np.random.default_rng(0).normal(size=(90, 2))
Y = (X[:, 0] > 0.3).astype(int)


@pytest.fixture
def model():
    return HybridBinaryClassifier(2, 3, dropout_p=0.5, init_seed=0)


def own_layer():
    """Its one output is cos(x0 + w0)."""

    @qml.qnode(qml.device("default.qubit", wires=2))
    def circuit(inputs, weights):
        for wire in range(2):
            qml.RY(inputs[..., wire], wire)
            qml.RY(weights[wire], wire)
        return [qml.expval(qml.Z(0))]

    return qml.qnn.TorchLayer(circuit, {"weights": 2})


def between(features, chosen):
    return cdist(features[chosen], features[~chosen]).mean()


def test_sections_hold_what_each_diagnostic_gives_by_default(model):
    report = diagnose(model, X, Y).to_dict()
    layer, seen = model.quantum_layer, []
    with layer.register_forward_pre_hook(lambda _, given: seen.append(given[0].detach())):
        model(torch.tensor(X, dtype=torch.float32))
    (encoded,) = seen
    assert (report["format_version"], report["skipped"], len(report["notes"])) == (2, {}, 1)
    assert report["circuit"] == diagnostics.circuit_summary(model).to_dict()
    for name, result in {
        "gradient_variance": diagnostics.gradient_variance(model, X=X),
        "fisher_information": diagnostics.fisher_information_matrix(model, X),
        "effective_dimension": diagnostics.effective_dimension(model, X),
        "expressibility": diagnostics.expressibility(layer, X=encoded),
        "frame_potential": diagnostics.frame_potential(layer, X=encoded),
        "entangling_capability": diagnostics.entangling_capability(layer, X=encoded),
    }.items():
        fields = result.to_dict()
        fields.pop("eigenvalues", None)
        assert {key: report[name][key] for key in fields} == pytest.approx(fields)


def test_a_plain_torch_layer_against_closed_forms():
    layer = own_layer()
    angles = X[:, :1] + layer.weights[0].item()
    report = diagnose(layer, X, Y).to_dict()
    assert report["engine"].startswith("fast")
    assert report["entangling_capability"]["entangling_capability"] == pytest.approx(0, abs=1e-12)
    assert report["fisher_information"]["trace"] == pytest.approx(np.mean(np.sin(angles) ** 2))
    for stage, values in {"inputs": X, "features": np.cos(angles)}.items():
        distance = report["separation"][stage]["mean_between_distance"]
        assert distance == pytest.approx(between(values, Y == 1))


def test_the_data_gives_a_plain_layer_its_width():
    @qml.qnode(qml.device("default.qubit", wires=3))
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, wires=range(3))
        qml.RY(weights, 0)
        return qml.expval(qml.Z(0))

    summary = diagnose(qml.qnn.TorchLayer(circuit, {"weights": ()}), X).to_dict()["circuit"]
    assert (summary["layer_type"], summary["gate_counts"]) == ("TorchLayer", {"RX": 2, "RY": 1})


def test_data_too_narrow_for_a_plain_layer_is_named():
    with pytest.raises(ValueError, match=r"does not take X of shape \(90, 1\)"):
        diagnose(own_layer(), X[:, :1])


def test_features_are_measured_behind_the_encoder(model):
    with torch.no_grad():
        features = model.quantum_layer(np.pi * model.classical_encoder(torch.tensor(X).float()))
    record = diagnose(model, X, Y).to_dict()["separation"]["features"]
    assert record["mean_between_distance"] == pytest.approx(between(features, Y == 1), rel=1e-5)


def test_data_frames_and_text_labels_change_nothing(model):
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1] > 0})
    names = pd.Series(np.where(Y, "b", "a"))
    ours = diagnose(model, frame, names).to_dict()["separation"]
    plain = diagnose(model, torch.tensor(frame.to_numpy(float)), 2 * Y - 1).to_dict()["separation"]
    assert (ours["inputs"], ours["features"]) == (plain["inputs"], plain["features"])


def test_more_classes_are_each_set_against_the_rest(model):
    labels = np.resize(["b", "a", "c\n"], len(X))
    report = diagnose(model, X, labels)
    records = report.to_dict()["separation"]["inputs"]
    assert list(records) == ["a", "b", "c\n"]
    assert records["b"]["mean_between_distance"] == pytest.approx(between(X, labels == "b"))
    assert r"c\n" in str(report)


NEED_TARGETS = {"loss_gradient", "separation", "symmetry"}


@pytest.mark.parametrize(
    ("data", "skipped"),
    [
        ((), {"input_range", "fisher_information", "effective_dimension", *NEED_TARGETS}),
        ((X[:74],), NEED_TARGETS),
        ((X[:73], Y[:73]), {"effective_dimension"}),
        ((X[:2], [0, 1]), {"effective_dimension", "separation"}),
    ],
)
def test_sections_that_lack_data_are_skipped(model, data, skipped):
    report = diagnose(model, *data)
    content = report.to_dict()
    assert set(content["skipped"]) == skipped
    assert not skipped & set(content)
    assert all(reason in str(report) for reason in content["skipped"].values())


def test_pure_state_measures_are_skipped_under_noise():
    layer = QuantumEncodingLayer(2, 1)
    with apply_depolarizing_noise(layer, 0.1):
        report = diagnose(layer, X[:8], Y[:8]).to_dict()
    assert {"expressibility", "entangling_capability"} <= set(report["skipped"])
    assert "separation" in report
    assert report["engine"].endswith("density matrices")


def test_a_section_that_fails_is_skipped_with_its_cause(model, monkeypatch):
    def fail(*_, **__):
        raise ValueError("a fault")

    monkeypatch.setattr(diagnostics, "gradient_variance", fail)
    report = diagnose(model)
    assert report.to_dict()["skipped"]["gradient_variance"] == "it failed (ValueError: a fault)"
    assert "expressibility" in report.to_dict()
    assert "vanishing-gradients" in str(report).partition("Not checked")[2]
    assert model.training


def test_the_thread_count_is_put_back(model):
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        diagnose(model)
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)


def test_an_unknown_likelihood_is_gaussian_and_said_so():
    module = torch.nn.Sequential(own_layer(), torch.nn.Linear(1, 1))
    guessed = diagnose(module, X).to_dict()
    assert guessed["fisher_information"]["likelihood"] == "gaussian"
    assert ["Gaussian" in note for note in guessed["notes"]] == [True]
    told = diagnose(module, X, likelihood="bernoulli").to_dict()
    assert (told["fisher_information"]["likelihood"], told["notes"]) == ("bernoulli", [])


def test_large_data_is_sampled_and_keeps_a_rare_class(model):
    inputs = np.random.default_rng(1).normal(size=(200_000, 2))
    report = diagnose(model, inputs, np.arange(200_000) < 10).to_dict()
    assert report["fisher_information"]["n_data"] == 1000
    assert report["effective_dimension"]["n_data"] == 200_000
    assert report["separation"]["class_sizes"] == {"False": 4999, "True": 1}
    assert ["of the 200,000 rows" in note for note in report["notes"]] == [True, True, True, False]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": Y}, "without X"),
        ({"X": X[0]}, r"X must have shape.*\(2,\)"),
        ({"X": X[:0]}, "X must have shape"),
        ({"X": X[:, :1]}, r"does not take X of shape \(90, 1\)"),
        ({"X": [[1, 2], [3, np.nan]]}, r"nan at \[1, 1\]"),
        ({"X": X + 0j}, "complex"),
        ({"X": pd.DataFrame({"a": [1], "b": ["2"]})}, "real numbers"),
        ({"X": X, "y": Y[1:]}, "each of the 90 rows"),
        ({"X": X, "y": 0 * Y}, "two classes"),
        ({"X": X, "y": np.r_[np.inf, X[1:, 0]]}, "y must be finite"),
        ({"X": X[:3], "y": ["a", None, "b"]}, "no label in row 1"),
        ({"seed": -1}, "seed"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"likelihood": "poisson"}, "poisson"),
    ],
)
def test_bad_arguments_are_refused_before_any_work(model, monkeypatch, arguments, message):
    monkeypatch.setattr(diagnosis, "_report", None)
    with pytest.raises(ValueError, match=message):
        diagnose(model, **arguments)


def test_the_seed_alone_sets_the_draws_and_nothing_is_disturbed(model):
    def state():
        generators = torch.get_rng_state().tolist(), random.getstate()
        weights = [(p.tolist(), p.grad) for p in model.parameters()]
        return generators, weights, [module.training for module in model.modules()]

    before = state()
    first, again, other = (diagnose(model, X, Y, seed=seed).to_dict() for seed in (1, 1, 2))
    assert state() == before
    assert first == again
    assert first["expressibility"] != other["expressibility"]


def test_a_saved_report_is_strict_json(model, tmp_path):
    report = diagnose(model, [[0, 0], [0, 0], [1, 1], [1, 1]], [0, 0, 1, 1])
    report.save(tmp_path / "r.json")
    saved = json.loads((tmp_path / "r.json").read_text(), parse_constant=pytest.fail)
    assert saved == report.to_dict()
    assert saved["separation"]["inputs"]["fisher_ratio"] == "inf"
    assert str(Report(saved)) == str(report)
    with pytest.raises(ValueError, match=r"\.json"):
        report.save(tmp_path / "r.txt")


def test_the_text_sets_figures_beside_their_references(model):
    text = str(diagnose(model, X, Y))
    assert re.search(r"live weights +15 +of 18", text)
    assert "Haar 0.6667" in text  # (8 - 2) / (8 + 1)
    assert max(map(len, text.splitlines())) <= 88


def test_sampled_figures_have_errors_that_match_their_scatter():
    layer = QuantumEncodingLayer(2, 2)
    reports = [diagnose(layer, X, seed=seed).to_dict() for seed in range(20)]
    for section, key, error_key in [
        ("gradient_variance", "live_variance", "live_variance_error"),
        ("effective_dimension", "effective_dimension", "standard_error"),
        ("expressibility", "expressibility", "standard_error"),
        ("frame_potential", "ratio", "ratio_error"),
    ]:
        values, errors = np.transpose([(r[section][key], r[section][error_key]) for r in reports])
        assert 0.5 < values.std() / errors.mean() < 2, section


def test_figures_from_a_sample_of_the_rows_have_errors():
    layer, inputs = own_layer(), np.random.default_rng(1).normal(size=(20_000, 2))
    report = diagnose(layer, inputs, inputs[:, 0] > 0).to_dict()
    traces = np.sin(inputs[:, 0] + layer.weights[0].item()) ** 2
    assert 0.3 < report["fisher_information"]["trace_error"] / (traces.std() / 1000**0.5) < 2
    assert 0 < report["separation"]["inputs"]["standard_errors"]["distance_ratio"] < 0.05


def test_a_costly_circuit_gets_fewer_samples_and_says_so(model, monkeypatch):
    monkeypatch.setattr(budget, "SECTION_SECONDS", 1e-5)
    report = diagnose(model, X, Y)
    content = report.to_dict()
    assert content["skipped"] == {}
    assert 16 <= (n_pairs := content["expressibility"]["n_pairs"]) < 1000
    assert f"{n_pairs} pairs of states in place of 5,000" in " ".join(str(report).split())


def test_a_circuit_that_runs_a_row_at_a_time_counts_as_costly(monkeypatch):
    @qml.qnode(qml.device("default.qubit", wires=1))
    def circuit(inputs, weights):
        qml.RY(inputs[0], 0)
        (qml.RX if weights > 1 else qml.RY)(weights, 0)
        return qml.expval(qml.Z(0))

    monkeypatch.setattr(budget, "SECTION_SECONDS", 0.01)
    report = diagnose(as_layer(circuit, {"weights": ()})).to_dict()
    assert "a row at a time" in report["engine"]
    assert report["expressibility"]["n_pairs"] < 100


@pytest.mark.parametrize(("n_qubits", "noise"), [(16, 0.01), (100, 0)])
def test_a_circuit_too_large_to_run_still_gets_its_summary(n_qubits, noise):
    layer = QuantumEncodingLayer(n_qubits, 2)
    with apply_depolarizing_noise(layer, noise):
        report = diagnose(layer).to_dict()
    assert report["circuit"]["n_qubits"] == n_qubits
    assert report["gradient_variance"]["method"] == "walk"


def test_a_layer_that_takes_only_unit_vectors_is_measured_on_its_data():
    @qml.qnode(qml.device("default.qubit", wires=1))
    def circuit(inputs, weights):
        qml.AmplitudeEmbedding(inputs, 0)
        qml.RY(weights, 0)
        return qml.expval(qml.Z(0))

    rows = X / np.linalg.norm(X, axis=1, keepdims=True)
    report = diagnose(as_layer(circuit, {"weights": ()}), rows, Y).to_dict()
    assert report["skipped"] == {}
    assert report["fisher_information"]["rank"] == 1


def test_a_circuit_without_weights():
    @qml.qnode(qml.device("default.qubit", wires=2))
    def circuit(inputs):
        qml.IQPEmbedding(inputs, [0, 1], n_repeats=2)
        return qml.probs()

    report = diagnose(as_layer(circuit), X, Y)
    assert "no weights" in report.to_dict()["skipped"]["gradient_variance"]
    assert "Not checked: redundant-weights, vanishing-" in str(report)


def test_a_layer_that_returns_samples_gets_the_measures_of_its_states():
    @qml.qnode(qml.device("default.qubit", wires=1), shots=10)
    def circuit(inputs, weights):
        qml.RY(inputs[0] + weights, 0)
        return qml.sample(qml.Z(0))

    report = diagnose(as_layer(circuit, {"weights": ()}), X[:, :1], Y).to_dict()
    assert "samples" in report["skipped"]["usage"]
    assert "expressibility" in report


def test_the_demo_learns_on_the_fast_path(capsys):
    with torch.random.fork_rng():
        runpy.run_path(str(Path(__file__).parents[1] / "examples/breast_cancer.py"))
    out = capsys.readouterr().out
    assert float(re.search(r"accuracy: ([\d.]+)%", out)[1]) > 90
    assert "Engine: fast" in out
    assert "Skipped" not in out
