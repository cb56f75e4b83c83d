import copy
import math
import tracemalloc

import numpy as np
import pandas as pd
import pennylane as qml
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from torch import nn

from hqnn_forge._engine import Jacobians
from hqnn_forge.diagnostics import fisher_information_matrix
from hqnn_forge.encoding import IsingEncodingLayer
from hqnn_forge.kernels import WeightPath, alignment_weights, path_kernel, tangent, tangent_kernel
from hqnn_forge.models import HybridBinaryClassifier, ParallelHybridClassifier
from hqnn_forge.noise import apply_depolarizing_noise
from path_oracle import assert_close, flat, jacobians, on_default_qubit, own_layer, torch_layer


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def points(n_rows, width=3):
    return torch.randn(n_rows, width, dtype=torch.float64)


def random_path(model, n_steps):
    return WeightPath(flat(model) + 0.3 * points(n_steps, len(flat(model))))


class Around(nn.Module):
    """`function(self, x)`, with a circuit and some classical parameters at hand."""

    def __init__(self, function):
        super().__init__()
        self.function, self.before, self.circuit = function, nn.Linear(3, 3), own_layer()
        self.scale, self.after = nn.Parameter(torch.rand(3)), nn.Linear(2, 2)
        self.double()

    def forward(self, x):
        return self.function(self, x)


def frozen(model, name):
    model.get_parameter(name).requires_grad_(False)
    return model


def probabilities(inputs, weights):
    qml.RY(inputs[0] * weights[0], 0)
    qml.CRX(torch.sin(weights[1]) + inputs[1] * inputs[2], [0, 1])
    return qml.probs()


BATCHED = {
    "ising": lambda: IsingEncodingLayer(3, 2),
    "own layer": own_layer,
    "frozen tensor": lambda: frozen(own_layer(), "weights"),
    "computed angles, probs": lambda: torch_layer(probabilities, {"weights": 2}, 2),
    "classifier": lambda: HybridBinaryClassifier(3, 3, 2, dropout_p=0.5),
    "amplitudes": lambda: HybridBinaryClassifier(3, 3, 2, encoding_type="amplitude"),
    "parallel classifier": lambda: ParallelHybridClassifier(3, 3, 2),
    "frozen circuit": lambda: frozen(
        HybridBinaryClassifier(3, 3, 2), "quantum_layer.qlayer.weights"
    ),
    "norms and a sigmoid": lambda: nn.Sequential(
        nn.BatchNorm1d(3), nn.LayerNorm(3), own_layer(), nn.Linear(2, 1), nn.Sigmoid()
    ),
    "convolution": lambda: nn.Sequential(
        nn.Unflatten(1, (1, 3)), nn.Conv1d(1, 3, 3), nn.Flatten(), own_layer()
    ),
    "loose parameters": lambda: Around(
        lambda m, x: m.circuit(m.scale.exp() * x @ m.before.weight.T)
    ),
    "weights used twice": lambda: Around(
        lambda m, x: m.circuit(x * m.circuit.weights[0]) * m.circuit.bias
    ),
    "skip connection": lambda: Around(lambda m, x: m.after(m.circuit(h := m.before(x)) + h[:, :2])),
}
ROW_BY_ROW = {
    "mixes inputs": lambda: Around(lambda m, x: m.circuit(m.before(x - x.mean(0) / 2))),
    "mixes outputs": lambda: Around(lambda m, x: m.after(m.circuit(x).cumsum(0))),
    "mixes only gradients": lambda: Around(
        lambda m, x: (h := m.circuit(x)) + (h - h.detach()).sum(0)
    ),
    "loops over rows": lambda: Around(
        lambda m, x: torch.stack([m.circuit(m.before(r)) for r in x])
    ),
    "calls twice": lambda: Around(lambda m, x: m.circuit(x) * m.circuit(m.before(x))),
    "branches on a row": lambda: Around(lambda m, x: m.circuit(m.before(x) if x[:, 0] > 0 else x)),
}


@pytest.mark.parametrize("name", BATCHED | ROW_BY_ROW)
def test_kernels_match_default_qubit(name, monkeypatch):
    if name in BATCHED:
        monkeypatch.delattr(Jacobians, "_by_autograd")
    model, X = (BATCHED | ROW_BY_ROW)[name](), points(4)
    twin, path = on_default_qubit(model), random_path(model, 2)
    now, first, second = (jacobians(twin, X, w) for w in (flat(model), *path.weights))
    mean = (first @ first.T + second @ second.T) / 2

    assert_close(tangent_kernel(model, X), now @ now.T)
    assert_close(kernel := path_kernel(model, path, X), mean)
    assert torch.equal(kernel, kernel.T)
    assert_close(path_kernel(model, path, X[:1], X[1:]), mean[:1, 1:])


def test_a_model_that_insists_on_float32_keeps_it():
    model = Around(lambda m, x: m.after(m.circuit(m.before(x.float())))).float()
    twin, X = on_default_qubit(model), points(4)
    twin.function = lambda m, x: m.after(m.circuit(m.before(x)))
    expected = jacobians(twin, X)
    assert_close(tangent_kernel(model, X), expected @ expected.T, 1e-5)


def test_a_torch_layer_with_its_own_forward_is_measured_with_it():
    class Doubled(qml.qnn.TorchLayer):
        def forward(self, inputs):
            return 2 * super().forward(inputs)

    plain, X = own_layer(), points(2)
    doubled = Doubled(plain.qnode, {"weights": (2, 3), "bias": ()}).double()
    doubled.load_state_dict(plain.state_dict())
    assert_close(tangent_kernel(doubled, X), 4 * tangent_kernel(plain, X))


def test_fisher_matrix_of_a_whole_model_is_batched(monkeypatch):
    monkeypatch.delattr(Jacobians, "_by_autograd")
    model, X = HybridBinaryClassifier(3, 3, 2), points(5)
    expected = jacobians(on_default_qubit(model), X)
    found = fisher_information_matrix(model, X, scope="model", likelihood="gaussian")
    assert_close(found.matrix, expected.T @ expected / 5)


@pytest.mark.parametrize("name", ["ising", "classifier"])
def test_kernels_honour_a_noise_block(name):
    model, X = BATCHED[name](), points(3)
    path = random_path(model, 2)
    twin = on_default_qubit(model, lambda q: qml.noise.insert(q, qml.DepolarizingChannel, 0.1))
    steps = [jacobians(twin, X, row) for row in path.weights]
    with apply_depolarizing_noise(model, 0.1):
        kernel = path_kernel(model, path, X)
    # Under torch, default.mixed applies a single RZ or IsingZZ in complex64.
    assert_close(kernel, sum(J @ J.T for J in steps) / 2, 1e-6)


def test_one_qubit_closed_form():
    def circuit(inputs, theta):
        qml.RX(2 * inputs[0], 0)
        qml.RX(2 * theta, 0)
        return qml.expval(qml.Z(0))

    x, path = points(5, 1), WeightPath(points(7, 1))
    slopes = -2 * torch.sin(2 * (x + path.weights.T))
    assert_close(
        path_kernel(torch_layer(circuit, {"theta": ()}, 1), path, x), slopes @ slopes.T / 7
    )


@given(st.integers(2, 6), st.floats(-4, 4), st.floats(-4, 4))
def test_one_layer_closed_form(width, a, b):
    X = points(4, width)
    ring = X[:, 1].cos() if width == 2 else (X[:, 1].cos() + X[:, -1].cos()) / 2
    # f = cos b cos x₀ + sin b sin 2a · coupled
    coupled = X[:, 0].sin() * ring
    by_a = 2 * math.sin(b) * math.cos(2 * a) * coupled
    by_b = math.cos(b) * math.sin(2 * a) * coupled - math.sin(b) * X[:, 0].cos()
    kernel = path_kernel(IsingEncodingLayer(width, 1), WeightPath([[a, b]]), X)
    assert_close(kernel, by_a.outer(by_a) + by_b.outer(by_b))


def test_a_square_batch_is_read_by_rows():
    def circuit(inputs, w):
        for i in range(2):
            qml.RY(inputs[i], i)
            qml.RY(w[i], i)
        return qml.expval(qml.Z(0))

    layer = torch_layer(circuit, {"w": 2}, 2)
    nn.init.zeros_(layer.w)
    kernel = tangent_kernel(layer, [[0.3, 1.1], [0.7, 0.2]])
    assert_close(kernel, [[0.0873, 0.1904], [0.1904, 0.4150]], 5e-5)


def test_integer_inputs_do_not_round_the_weights():
    def circuit(inputs, w):
        qml.RY(inputs[0], 0)
        qml.RY(w, 0)
        return qml.expval(qml.Z(0))

    layer = torch_layer(circuit, {"w": ()}, 1).float()
    nn.init.constant_(layer.w, 0.5)
    assert_close(tangent_kernel(layer, torch.tensor([[1], [2]])).diag(), [0.9950, 0.3582], 5e-5)


@pytest.mark.parametrize("budget", [1, 700, 2**20])
def test_weighted_sum_does_not_depend_on_the_blocks(budget, monkeypatch):
    model, X = own_layer(), points(5)
    path, weights = random_path(model, 4), [0.5, 0.0, -1.0, 2.0]
    kernels = [tangent_kernel_at(model, row, X) for row in path.weights]
    expected = sum(w * kernel for w, kernel in zip(weights, kernels, strict=True))
    monkeypatch.setattr(tangent, "CALL_BYTES", budget)
    monkeypatch.setattr(tangent, "TILE_BYTES", budget)
    assert_close(kernel := path_kernel(model, path, X, weights=weights), expected)
    assert torch.equal(kernel, kernel.T)
    assert_close(path_kernel(model, path, X[:2], X, weights=weights), expected[:2])


def tangent_kernel_at(model, weights, X):
    model = copy.deepcopy(model)
    nn.utils.vector_to_parameters(weights.clone(), model.parameters())
    return tangent_kernel(model, X)


def test_memory_does_not_follow_the_length_of_the_path(monkeypatch):
    monkeypatch.setattr(tangent, "CALL_BYTES", 2**18)
    model, X = IsingEncodingLayer(3, 2), points(100)
    path = random_path(model, 2000)
    tangent_kernel(model, X)
    tracemalloc.start()
    path_kernel(model, path, X)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8 * 100 * path.weights.numel() / 3


def test_the_model_is_left_as_it_was():
    model, X = HybridBinaryClassifier(3, 3, 2, dropout_p=0.5), points(4)
    model(X).sum().backward()
    path, before = random_path(model, 3), copy.deepcopy(model)
    gradients, state = [p.grad.clone() for p in model.parameters()], torch.get_rng_state()
    expected = path_kernel(model, path, X)
    with torch.inference_mode():
        assert_close(path_kernel(model, path, pd.DataFrame(X.numpy())), expected)
    alignment_weights(model, path, X, [0, 1, 0, 1])
    assert model.training
    assert torch.equal(state, torch.get_rng_state())
    assert torch.equal(flat(model), flat(before))
    assert all(p.grad.equal(g) for p, g in zip(model.parameters(), gradients, strict=True))


@pytest.mark.parametrize("budget", [1, 2**20])
def test_alignment_weights_are_the_best_on_the_simplex(budget, monkeypatch):
    model, X = IsingEncodingLayer(3, 2).double(), points(12)
    y, path = (X[:, 0] * X[:, 1]).sign().numpy(), WeightPath(points(6, 4))
    centre = np.eye(12) - 1 / 12
    kernels = np.array(
        [centre @ tangent_kernel_at(model, w, X).numpy() @ centre for w in path.weights]
    )

    def misalignment(weights):
        mixture = np.tensordot(weights, kernels, 1)
        return -(y @ mixture @ y) / np.linalg.norm(mixture)

    best = minimize(misalignment, np.ones(6), bounds=[(0, None)] * 6, tol=1e-14)
    monkeypatch.setattr(tangent, "TILE_BYTES", budget)
    weights = alignment_weights(model, path, X, y)
    assert weights.min() >= 0
    assert_close(weights, best.x / best.x.sum(), 1e-5)
    assert misalignment(weights.numpy()) <= best.fun + 1e-10


def test_alignment_weights_of_degenerate_paths():
    model, y = IsingEncodingLayer(3, 2), [0, 1, 1]
    repeated = WeightPath(points(1, 4).expand(5, -1))
    assert alignment_weights(model, repeated, points(3), y).sum() == pytest.approx(1)
    assert_close(alignment_weights(model, repeated, torch.ones(3, 3), y), [0.2] * 5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, p, X: path_kernel(m, WeightPath(points(2, 5)), X), "5 weights.* has 4"),
        (lambda m, p, X: path_kernel(m, p.weights, X), "must be a WeightPath"),
        (lambda m, p, X: path_kernel(m, p, X, weights=[1.0]), "each of the path's 2 rows"),
        (lambda m, p, X: path_kernel(m, p, X, weights=[1, math.nan]), "weights must be finite"),
        (lambda m, p, X: path_kernel(m, p, X, X[:, :2]), "Y must have 3 features"),
        (lambda m, p, X: tangent_kernel(m, X / 0), "X must be finite"),
        (lambda m, p, X: tangent_kernel(m, X[0]), "X must have shape"),
        (lambda m, p, X: tangent_kernel(m, torch.zeros(10**6, 3)), "kernel would take"),
        (lambda m, p, X: tangent_kernel(nn.Linear(3, 1), X), "expected a TorchLayer"),
        (lambda m, p, X: alignment_weights(m, p, X, [1, 1, 1]), "both classes"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises((ValueError, TypeError, MemoryError), match=message):
        call(IsingEncodingLayer(3, 2), WeightPath(points(2, 4)), points(3))


def test_a_circuit_that_gains_outputs_between_calls():
    wires = [0]

    def circuit(inputs, weights):
        for wire in (0, 1):
            qml.RY(inputs[0] + weights[0], wire)
        return [qml.expval(qml.Z(wire)) for wire in wires]

    layer = qml.qnn.TorchLayer(qml.QNode(circuit, qml.device("default.qubit")), {"weights": (1,)})
    before = tangent_kernel(layer, [[0.3], [0.9]])
    wires.append(1)
    torch.testing.assert_close(tangent_kernel(layer, [[0.3], [0.9]]), 2 * before)
