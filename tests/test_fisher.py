import math

import numpy as np
import pennylane as qml
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

from circuits import uniform
from hqnn_forge import as_layer
from hqnn_forge.diagnostics import (
    effective_dimension,
    effective_dimension_from_spectra,
    fisher_information_matrix,
    fisher_information_spectrum,
)
from hqnn_forge.encoding import DataReuploadingLayer, QuantumEncodingLayer
from hqnn_forge.models import HybridBinaryClassifier


def grid(width):
    return torch.linspace(-1, 1, 4 * width).reshape(4, width)


def test_reference_values():
    torch.manual_seed(1234)
    layer = QuantumEncodingLayer(3, 2)
    torch.manual_seed(1234)
    model = HybridBinaryClassifier(5, 3, 2)
    assert fisher_information_matrix(layer, grid(3)).trace == pytest.approx(2.216078, abs=1e-5)
    assert fisher_information_matrix(model, grid(5)).trace == pytest.approx(0.158897, abs=1e-5)
    result = effective_dimension(layer, grid(3), n_data=1000, n_theta_samples=3)
    assert result.effective_dimension == pytest.approx(8.594247, abs=1e-5)
    assert result.normalized_effective_dimension == pytest.approx(8.594247 / 18, abs=1e-6)
    assert float(result.mean_normalized_spectrum.sum()) == pytest.approx(18)


def torch_layer():
    def circuit(inputs, theta):
        qml.AngleEmbedding(inputs, [0, 1], rotation="Y")
        qml.BasicEntanglerLayers(theta, [0, 1])
        return [qml.expval(qml.Z(0)), qml.expval(qml.Z(1))]

    return qml.qnn.TorchLayer(qml.QNode(circuit, qml.device("default.qubit")), {"theta": (2, 2)})


class Around(nn.Module):
    def __init__(self, forward):
        super().__init__()
        self.before, self.circuit, self.after = nn.Linear(4, 2), torch_layer(), nn.Linear(2, 3)
        self.run = forward

    def forward(self, x):
        return self.run(self, x)


FORMS = {
    "plain": lambda m, x: m.after(m.circuit(m.before(x)).tanh()),
    "loop over rows": lambda m, x: torch.stack([m.after(m.circuit(m.before(row))) for row in x]),
    "called twice": lambda m, x: m.after(m.circuit(m.circuit(m.before(x)))),
    "patches": lambda m, x: m.after(m.circuit(x.reshape(-1, 2, 2)).prod(dim=1)),
    "rows reversed": lambda m, x: m.after(m.circuit(m.before(x).flip(0)).flip(0)),
    "tied weights": lambda m, x: m.after(m.circuit(m.before(x)) @ m.circuit.theta),
}


def by_autograd(model, X, parameters, log_probabilities):
    """The definition: the expected outer product of the gradient of the log-likelihood."""
    total = 0
    for row in X.split(1):
        for log_p in log_probabilities(model(row).flatten()):
            slopes = torch.autograd.grad(
                log_p, parameters, retain_graph=True, materialize_grads=True
            )
            score = torch.cat([slope.flatten() for slope in slopes])
            total = total + log_p.exp().detach() * torch.outer(score, score)
    return total / len(X)


@pytest.mark.parametrize("scope", ["quantum", "model"])
@pytest.mark.parametrize("form", FORMS)
def test_any_module_around_a_torch_layer(form, scope):
    model, X = Around(FORMS[form]).double(), uniform(5, 4)
    measured = [model.circuit.theta] if scope == "quantum" else list(model.parameters())
    found = fisher_information_matrix(model, X, likelihood="categorical", scope=scope)
    assert_close(found.matrix, by_autograd(model, X, measured, lambda z: z.log_softmax(0)))


@pytest.mark.parametrize(
    ("n_outputs", "likelihood", "ending"),
    [
        (1, "bernoulli", nn.Sigmoid()),
        (3, "categorical", nn.Softmax(dim=1)),
        (3, "categorical", nn.LogSoftmax(dim=1)),
    ],
)
def test_a_final_sigmoid_or_softmax_is_not_read_as_logits(n_outputs, likelihood, ending):
    logits, X = nn.Sequential(torch_layer(), nn.Linear(2, n_outputs)).double(), uniform(5, 2)
    expected = fisher_information_matrix(logits, X, likelihood=likelihood).matrix
    model = nn.Sequential(logits, ending, nn.Flatten())
    assert_close(fisher_information_matrix(model, X, likelihood=likelihood).matrix, expected)


@pytest.mark.parametrize(
    "squash", [lambda z: 0.01 + 0.98 * z.sigmoid(), lambda z: 1 / (1 + (-z).exp())]
)
def test_a_disguised_sigmoid_is_refused(squash):
    model = Around(lambda m, x: squash(FORMS["plain"](m, x)[:, 0]))
    with pytest.raises(ValueError, match="reads logits"):
        fisher_information_matrix(model, uniform(5, 4), likelihood="bernoulli")


def test_probabilities_are_categorical():
    def circuit(inputs, a, b):
        for angle in (a, a, b):
            qml.RY(angle, 0)
        return qml.probs()

    qnode = qml.QNode(circuit, qml.device("default.qubit", wires=2))
    start = {"a": torch.tensor(0.3), "b": torch.tensor(0.4)}
    result = fisher_information_matrix(qml.qnn.TorchLayer(qnode, {"a": 1, "b": 1}, start), [[0]])
    assert_close(result.matrix, torch.tensor([[4.0, 2], [2, 1]], dtype=torch.float64))
    assert (result.likelihood, result.rank) == ("categorical", 1)


def test_a_classical_model_in_closed_form():
    X = uniform(80, 3)
    model = nn.Linear(3, 1, bias=False).double()
    options = {"likelihood": "gaussian", "scope": "model"}
    assert_close(fisher_information_matrix(model, X, **options).matrix, X.T @ X / 80)
    spectrum = torch.linalg.eigvalsh(X.T @ X)
    kappa = 80 / (2 * math.pi * math.log(80))
    expected = (1 + kappa * spectrum / spectrum.mean()).log().sum() / math.log(kappa)
    found = effective_dimension(model, X, n_theta_samples=2, **options)
    assert found.effective_dimension == pytest.approx(float(expected))


def test_the_local_dimension_tends_to_that_of_the_current_weights():
    layer, X = QuantumEncodingLayer(3, 2), uniform(80, 3)
    here = effective_dimension_from_spectra([fisher_information_spectrum(layer, X)], 80)
    near, far = (effective_dimension(layer, X, radius=radius) for radius in (1e-7, 3))
    assert near.effective_dimension == pytest.approx(here, abs=1e-5)
    assert abs(far.effective_dimension - here) > 1e-2
    assert near.init == "local"


def test_blocks_subsets_and_frozen_tensors():
    layer, X = DataReuploadingLayer(3, 2, trainable_input_scaling=True), grid(3)
    whole = fisher_information_matrix(layer, X)
    assert whole.parameter_slices == {"weights": slice(0, 18), "input_scaling": slice(18, 24)}
    assert list(whole.to_dict())[3:] == ["n_data", "trace", "rank", "eigenvalues"]
    assert float(whole.normalized_eigenvalues.sum()) == pytest.approx(24)
    with pytest.raises(KeyError, match="bias"):
        whole.block("bias")

    layer.qlayer.input_scaling.requires_grad_(False)
    assert_close(fisher_information_matrix(layer, X).matrix, whole.block("weights"))
    swapped = fisher_information_matrix(layer, X, parameters=["input_scaling", "weights"])
    assert_close(swapped.matrix, whole.matrix.roll((6, 6), (0, 1)))
    layer.requires_grad_(False)
    assert_close(fisher_information_matrix(layer, X.numpy()).matrix, whole.matrix)


def test_small_blocks_of_rows_change_nothing(monkeypatch):
    model, X = HybridBinaryClassifier(5, 3, 2).double(), uniform(80, 5)
    expected = effective_dimension(model, X, n_theta_samples=3)
    monkeypatch.setattr("hqnn_forge._engine.blocks.row_blocks.__defaults__", (20_000,))
    found = effective_dimension(model, X, n_theta_samples=3)
    assert_close(found.mean_normalized_spectrum, expected.mean_normalized_spectrum)


@given(st.integers(1, 12), st.integers(0, 5), st.integers(74, 10**15), st.floats(1e-100, 1e100))
def test_a_flat_spectrum_in_closed_form(rank, n_zeros, n_data, scale):
    d, kappa = rank + n_zeros, n_data / (2 * math.pi * math.log(n_data))
    spectra = np.tile([scale] * rank + [0] * n_zeros, (3, 1))
    expected = rank * math.log1p(kappa * d / rank) / math.log(kappa)
    assert effective_dimension_from_spectra(spectra, n_data) == pytest.approx(expected)


def test_zero_spectra_have_no_dimension():
    assert effective_dimension_from_spectra(torch.zeros(3, 4), 100) == 0


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (fisher_information_matrix, {"data_sample": torch.zeros(3)}, r"data_sample.*\(3,\)"),
        (fisher_information_matrix, {"data_sample": torch.zeros(0, 3)}, r"data_sample.*\(0, 3\)"),
        (fisher_information_matrix, {"data_sample": torch.zeros(2, 4)}, "data_sample.*3 .*4"),
        (fisher_information_matrix, {"data_sample": [[0, 1, math.inf]]}, "data_sample.*inf"),
        (fisher_information_matrix, {"parameters": []}, r"parameters.*\[\]"),
        (fisher_information_matrix, {"parameters": ["weights"] * 2}, "each once"),
        (fisher_information_matrix, {"parameters": ["bias"]}, "parameters.*bias"),
        (fisher_information_matrix, {"likelihood": "bernoulli"}, "one logit.*3"),
        (fisher_information_matrix, {"model": nn.Sequential(torch_layer())}, "likelihood="),
        (fisher_information_matrix, {"scope": "all"}, "scope.*all"),
        (effective_dimension, {}, "n_data=4"),
        (effective_dimension, {"n_data": 73}, "n_data=73"),
        (effective_dimension, {"n_data": 1}, "n_data.*1"),
        (effective_dimension, {"n_data": 100, "gamma": 1.5}, "gamma.*1.5"),
        (effective_dimension, {"n_data": 100, "n_theta_samples": 0}, "n_theta_samples.*0"),
        (effective_dimension, {"n_data": 100, "radius": -1}, "radius.*-1"),
    ],
)
def test_bad_arguments(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(**{"model": QuantumEncodingLayer(3, 2), "data_sample": grid(3)} | arguments)


@pytest.mark.parametrize(
    "spectra", [[], torch.ones(3), torch.ones(0, 3), [[1, 2], [1]], [[math.nan]]]
)
def test_bad_spectra(spectra):
    with pytest.raises(ValueError, match="spectra"):
        effective_dimension_from_spectra(spectra, 100)


def test_an_ansatz_ignores_the_data():
    def circuit(angle):
        qml.RY(angle, 0)
        return qml.expval(qml.Z(0))

    layer = as_layer(qml.QNode(circuit, qml.device("default.qubit")), {"angle": 1})
    found = fisher_information_matrix(layer, torch.empty(3, 0))
    assert found.trace == pytest.approx(math.sin(layer.angle.item()) ** 2)


@pytest.mark.parametrize("n_rows", [2, 5, 40])
def test_the_spectrum_is_the_same_with_fewer_rows_than_weights(n_rows):
    layer, X = QuantumEncodingLayer(3, 2).double(), torch.rand(n_rows, 3, dtype=torch.float64)
    plain = qml.QNode(layer.qlayer.qnode.func, qml.device("default.qubit"), diff_method="backprop")
    J = torch.autograd.functional.jacobian(
        lambda w: torch.stack([torch.stack(plain(x, w)) for x in X]),
        layer.qlayer.weights.detach(),
    ).reshape(-1, 18)
    expected = np.linalg.eigvalsh(J.T @ J)[::-1]
    found = effective_dimension(layer, X, n_data=100, n_theta_samples=2, radius=0)
    np.testing.assert_allclose(
        found.mean_normalized_spectrum, expected / expected.mean(), atol=1e-9
    )


@pytest.mark.parametrize("width", range(16, 32))
def test_rows_that_mix_only_in_their_gradients_are_taken_alone(width):
    class Mixing(torch.nn.Linear):
        def forward(self, x):
            h = super().forward(x)
            return (h + h.mean(0) - h.mean(0).detach()).tanh()

    model, X = Mixing(width, 1, bias=False).double(), torch.rand(2, width, dtype=torch.float64)
    J = 2 * (1 - model(X).detach() ** 2) * X
    found = fisher_information_matrix(model, X, likelihood="gaussian", scope="model")
    torch.testing.assert_close(found.matrix, J.T @ J / 2)
