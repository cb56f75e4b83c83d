import math

import numpy as np
import pennylane as qml
import pytest
import torch

from hqnn_forge import as_layer
from hqnn_forge.diagnostics import fourier_spectrum
from hqnn_forge.encoding import (
    AmplitudeEncodingLayer,
    DataReuploadingLayer,
    IQPEncodingLayer,
    QuantumEncodingLayer,
)
from hqnn_forge.noise import apply_depolarizing_noise


def layer_of(gates, measure=lambda: qml.expval(qml.Z(0))):
    def circuit(inputs, weights):
        gates(inputs[0], weights)
        return measure()

    qnode = qml.QNode(circuit, qml.device("default.qubit", wires=2))
    return as_layer(qnode, {"weights": 1}, n_features=1)


def product(a, b):
    """⟨Z0⟩ = cos(ax + w) cos(bx)."""
    return lambda x, w: (qml.RY(a * x + w, 0), qml.RY(b * x, 1), qml.CNOT([1, 0]))


@pytest.mark.parametrize(
    ("layer", "expected"),
    [
        (layer_of(product(1, 0)), {1: 0.5}),
        (layer_of(product(40, 3)), {37: 0.25, 43: 0.25}),
        (layer_of(product(0.5, 1.75)), {1.25: 0.25, 2.25: 0.25}),
        (layer_of(product(1, math.pi)), {math.pi - 1: 0.25, math.pi + 1: 0.25}),
        (layer_of(product(1, 0), lambda: qml.var(qml.Z(0))), {0: 0.5, 2: 0.25}),
        (layer_of(product(1, 0), lambda: qml.probs([0])), {0: 0.5, 1: 0.25}),
        (layer_of(lambda x, w: qml.RZ(x, 0)), {0: 1}),
        (
            layer_of(lambda x, w: (qml.H(0), qml.CRX(x, [0, 1]), qml.H(0))),
            {0.5: 0.5},
        ),
    ],
)
def test_closed_forms(layer, expected):
    result = fourier_spectrum(layer, n_samples=5)
    assert result.frequencies.tolist() == pytest.approx(list(expected))
    assert result.mean_magnitudes.tolist() == pytest.approx(list(expected.values()))
    assert result.to_dict()["degree"] == pytest.approx(max(expected))


def test_against_pennylanes_coefficients():
    layer, others = DataReuploadingLayer(2, 3), [0.4, 0.0]
    qnode = qml.QNode(layer.qlayer.qnode.func, qml.device("default.qubit", wires=2))
    table = torch.rand(3, 18 + 2, generator=torch.Generator().manual_seed(0))
    expected = [
        qml.fourier.coefficients(lambda x, w=w: qnode(np.array([0.4, x[0]]), w)[0], 1, 3)[:4]
        for w in (2 * math.pi * table[:, :18]).double().reshape(3, 3, 2, 3).numpy()
    ]
    result = fourier_spectrum(layer, 1, n_samples=3, inputs=others)
    np.testing.assert_allclose(result.mean_magnitudes, np.abs(expected).mean(axis=0), atol=1e-12)


def test_input_scaling_sets_the_frequencies():
    layer = DataReuploadingLayer(2, 2, "Y", trainable_input_scaling=True)
    with torch.no_grad():
        layer.qlayer.input_scaling[:, 0] = torch.tensor([0.3, 1.1])
    assert fourier_spectrum(layer).degree == pytest.approx(1.4)


def test_noise_damps_every_frequency():
    layer = DataReuploadingLayer(2, 2)
    with apply_depolarizing_noise(layer, 0.3, position="end"):
        noisy = fourier_spectrum(layer, n_samples=4)
    clean = fourier_spectrum(layer, n_samples=4)
    torch.testing.assert_close(noisy.mean_magnitudes, 0.6 * clean.mean_magnitudes)


def test_fixing_the_other_inputs_makes_a_product_linear():
    assert fourier_spectrum(IQPEncodingLayer(2, 2), inputs=[0, 0.5]).degree == 1.5


@pytest.mark.parametrize(
    "layer",
    [
        layer_of(lambda x, w: qml.RY(x**2, 0)),
        layer_of(lambda x, w: qml.RY(x.arccos(), 0)),
        layer_of(lambda x, w: qml.RY(x.clamp(-10, 10), 0)),
        layer_of(lambda x, w: qml.RY(x * w, 0)),
        layer_of(lambda x, w: (qml.RY if x > 0 else qml.RX)(x, 0)),
        IQPEncodingLayer(2, 1),
        AmplitudeEncodingLayer(2, 1),
    ],
)
def test_an_input_that_is_not_linear_is_named(layer):
    with pytest.raises(ValueError, match="input 0 does not enter the circuit linearly"):
        fourier_spectrum(layer)


@pytest.mark.parametrize("feature", [-1, 2, 0.0])
def test_a_feature_that_is_not_there(feature):
    with pytest.raises(ValueError, match=f"feature.*{feature}"):
        fourier_spectrum(QuantumEncodingLayer(2, 1), feature)
