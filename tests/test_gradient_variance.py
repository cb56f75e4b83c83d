import dataclasses
import math

import pennylane as qml
import pytest
import torch
from torch.testing import assert_close

from hqnn_forge import as_layer
from hqnn_forge.diagnostics import format_sweep, gradient_variance, gradient_variance_sweep
from hqnn_forge.encoding import AmplitudeEncodingLayer, DataReuploadingLayer, QuantumEncodingLayer
from hqnn_forge.initializers import block_local_init_, restricted_normal_init_
from hqnn_forge.models import HybridBinaryClassifier
from hqnn_forge.noise import apply_depolarizing_noise


@pytest.mark.parametrize(("init", "expected"), [("uniform", 0.762538), ("restricted", 0.582270)])
def test_reference_values(init, expected):
    result = gradient_variance(QuantumEncodingLayer(3, 2), 20, init=init)
    assert result.total_variance == pytest.approx(expected, abs=1e-5)
    assert result.mean_variance == pytest.approx(expected / 18, abs=1e-6)
    assert list(result.to_dict().values())[:6] == ["QuantumEncodingLayer", 3, 2, init, math.pi, 20]


def looped(layer, n_samples, init, cost, input_scale):
    """The documented procedure, a draw at a time, on `default.qubit`."""
    qnode = qml.QNode(layer.qlayer.qnode.func, qml.device("default.qubit", wires=3))
    generator, gradients = torch.Generator().manual_seed(0), []
    tensors = [value.detach().clone() for value in layer.qlayer.qnode_weights.values()]
    for _ in range(n_samples):
        if init == "uniform":
            like = tensors[0]
            tensors[0] = 2 * math.pi * torch.rand(like.shape, dtype=like.dtype, generator=generator)
        else:
            torch.manual_seed(int(torch.randint(0, 2**62, (1,), generator=generator)))
            if init == "restricted":
                restricted_normal_init_(tensors[0], 3, 2)
            else:
                block_local_init_(tensors[0], 3)
        x = (2 * torch.rand(1, layer.n_features, generator=generator) - 1) * input_scale
        leaves = [tensor.double().clone().requires_grad_() for tensor in tensors]
        outputs = torch.stack(qnode(layer.prepare_inputs(x.double())[0], *leaves))[None]
        gradients.append(
            torch.cat([g.flatten() for g in torch.autograd.grad(cost(outputs), leaves)])
        )
    return torch.stack(gradients).var(dim=0)


@pytest.mark.parametrize(
    ("layer", "init", "cost"),
    [
        (QuantumEncodingLayer(3, 2).double(), "uniform", lambda out: out.prod()),
        (AmplitudeEncodingLayer(3, 2, n_features=5), "block_local", lambda out: out[0, 2] ** 2),
        (
            DataReuploadingLayer(3, 2, trainable_input_scaling=True),
            "restricted",
            lambda out: out[0, 0] if out[0, 1] > 0 else out[0, 2],
        ),
    ],
)
def test_matches_a_loop_over_draws(layer, init, cost):
    result = gradient_variance(layer, 6, init=init, cost_fn=cost, input_scale=1.5)
    expected = looped(layer, 6, init, cost, 1.5)
    assert_close(result.per_parameter.flatten(), expected, rtol=0, atol=1e-6)
    assert {name: value.shape for name, value in result.per_tensor.items()} == {
        name: value.shape for name, value in layer.qlayer.qnode_weights.items()
    }


def product_layer(n_qubits, _n_layers=1):
    def circuit(angles):
        for wire in range(n_qubits):
            qml.RY(angles[wire], wire)
        return qml.expval(qml.prod(*map(qml.Z, range(n_qubits))))

    return as_layer(qml.QNode(circuit, qml.device("default.qubit")), {"angles": (n_qubits,)})


def test_a_global_cost_has_variance_two_to_the_minus_n():
    results = gradient_variance_sweep(product_layer, [1, 2, 4], iter([1]), n_samples=20_000)
    assert [r.mean_variance for r in results] == pytest.approx([1 / 2, 1 / 4, 1 / 16], rel=0.05)


def test_a_callable_init_and_zero_inputs_give_no_variance():
    result = gradient_variance(
        QuantumEncodingLayer(3, 2), 3, init=lambda w: w.fill_(0.5), input_scale=0
    )
    assert result.init == "custom"
    assert result.total_variance < 1e-30


def test_a_classifier_is_measured_on_its_layer():
    model = HybridBinaryClassifier(5, 3, 2)
    assert gradient_variance(model, 5) == gradient_variance(model.quantum_layer, 5)


def test_a_layers_own_forward_is_honoured():
    class Doubled(QuantumEncodingLayer):
        def forward(self, x):
            return 2 * super().forward(x)

    doubled, plain = (gradient_variance(kind(3, 2), 5) for kind in (Doubled, QuantumEncodingLayer))
    assert_close(doubled.per_parameter, 4 * plain.per_parameter)


def test_noise_at_the_end_scales_the_variance():
    layer = QuantumEncodingLayer(3, 2)
    with apply_depolarizing_noise(layer, 0.3, position="end"):
        noisy = gradient_variance(layer, 5)
    assert_close(noisy.per_parameter, 0.6**2 * gradient_variance(layer, 5).per_parameter)


def test_format_sweep():
    base = gradient_variance(QuantumEncodingLayer(2, 2), 2)
    rows = [
        dataclasses.replace(base, n_qubits=n, total_variance=total, mean_variance=total / (6 * n))
        for n, total in [(2, 0.5), (4, 0.25), (6, 0.0), (8, 0.0)]
    ]
    assert format_sweep(rows).split("\n") == [
        "init         qubits layers    total var     mean var   ratio",
        "-" * 60,
        "uniform           2      2   5.0000e-01   4.1667e-02        ",
        "uniform           4      2   2.5000e-01   1.0417e-02   0.500",
        "uniform           6      2   0.0000e+00   0.0000e+00   0.000",
        "uniform           8      2   0.0000e+00   0.0000e+00     n/a",
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_samples": 1}, "n_samples.*1"),
        ({"input_scale": -1.0}, "input_scale.*-1"),
        ({"input_scale": math.nan}, "input_scale.*nan"),
        ({"init": "xavier"}, "init.*xavier"),
        ({"cost_fn": lambda out: out[0]}, r"cost_fn.*\(3,\)"),
        ({"cost_fn": lambda out: 1.0}, "cost_fn.*1.0"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        gradient_variance(QuantumEncodingLayer(3, 2), **arguments)
