"""Wide circuits on their light cones, held to PennyLane and to the same circuit cut down."""

import numpy as np
import pennylane as qml
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

from bench.wide_circuits import brick_wall, z_of
from hqnn_forge import accelerate, as_layer, diagnose, diagnostics, kernels
from hqnn_forge._engine import circuit_of

GATES = [qml.RX, qml.RY, qml.RZ, qml.Rot, qml.CNOT, qml.CZ, qml.CRX, qml.IsingZZ, qml.IsingXY]
GATES += [qml.H, qml.T, qml.CY, qml.SWAP, qml.Toffoli, qml.ControlledPhaseShift, qml.PhaseShift]
CHANNELS = [qml.DepolarizingChannel, qml.AmplitudeDamping, qml.PhaseFlip]
MEASURES = [
    lambda n: [qml.expval(qml.Z(wire)) for wire in range(n)],
    lambda n: [qml.expval(0.5 * qml.X(0) @ qml.Y(1) + qml.Z(n - 1) + 2 * qml.I(3))],
    lambda n: [qml.probs([n - 1, 0]), qml.probs([2, 3])],
    lambda n: [qml.var(qml.X(n - 2)), qml.expval(qml.Hermitian(np.diag([1.0, 3.0]), 1))],
]


@given(st.integers(0, 2**31), st.booleans(), st.sampled_from(MEASURES))
def test_generated_circuits_agree_with_pennylane(seed, is_noisy, measure):
    rng, n = np.random.default_rng(seed), 6 if is_noisy else 13
    kinds = [GATES[i] for i in rng.integers(len(GATES), size=n + 4)]
    starts, channels = rng.integers(n - 2, size=len(kinds)), rng.integers(3, size=len(kinds))

    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, range(n), rotation="Y")
        for kind, start, channel, own in zip(
            kinds, starts.tolist(), channels, weights, strict=True
        ):
            kind(*own[: kind.num_params], wires=range(start, start + kind.num_wires))
            if is_noisy:
                CHANNELS[channel](0.1, start)
        return measure(n)

    qnode = qml.QNode(
        circuit, qml.device("default.mixed" if is_noisy else "default.qubit", wires=n)
    )
    layer, X = (
        as_layer(qnode, {"weights": (len(kinds), 3)}).double(),
        torch.tensor(rng.normal(size=(2, n))),
    )
    expected = torch.cat([r.reshape(2, -1) for r in qnode(X.requires_grad_(), layer.weights)], 1)
    assert_close(found := layer(X), expected, rtol=1e-6, atol=1e-6)
    slopes = [
        torch.autograd.grad(r.sin().sum(), [X, layer.weights], materialize_grads=True)
        for r in (found, expected)
    ]
    if slopes[1][0].isfinite().all():
        assert_close(*slopes, rtol=1e-6, atol=1e-6)


def cut_down(wide, n, *args, **options):
    narrow = brick_wall(n, *args, **options).double()
    narrow.weights.data = wide.double().weights.data[:, :n].clone()
    return narrow


@pytest.mark.parametrize("noise", [None, lambda wire: qml.AmplitudeDamping(0.1, wire)])
def test_measures_of_a_wide_circuit_are_those_of_its_cone(noise):
    wide = brick_wall(70, 2, z_of(0, 1), noise)
    narrow, X = cut_down(wide, 5, 2, z_of(0, 1), noise), torch.randn(4, 70).double()
    assert_close(wide(X), narrow(X[:, :5]))
    for measure in (
        lambda layer, X: diagnostics.fisher_information_matrix(layer, X).eigenvalues[:8],
        lambda layer, X: kernels.tangent_kernel(nn.Sequential(layer, nn.AvgPool1d(2)), X),
        lambda layer, X: torch.autograd.functional.hessian(lambda x: layer(x).sum(), X[0])[:3, :3],
        lambda layer, _: diagnostics.dead_weights(layer)["weights"][:, :5],
        lambda layer, _: diagnostics.fourier_spectrum(layer).frequencies,
    ):
        assert_close(measure(wide, X), measure(narrow, X[:, :5]))
    assert diagnostics.gradient_variance(wide).method == "simulate"


def test_every_output_of_a_wide_layer_has_its_own_jacobian():
    wide, X = brick_wall(60, 2).double(), torch.randn(2, 60).double()
    jacobian = torch.stack(
        [
            torch.autograd.grad(z, wide.weights, retain_graph=True)[0].flatten()
            for z in wide(X).flatten()
        ]
    )
    found = diagnostics.fisher_information_matrix(wide, X).matrix
    assert_close(found, jacobian.T @ jacobian / 2)


@pytest.mark.parametrize("device", ["default.qubit", "lightning.qubit"])
def test_an_unchanged_wide_model_trains(device):
    @qml.qnode(qml.device(device, wires=100))
    def circuit(x, w):
        for wire in range(100):
            qml.RY(x[:, wire] + w[wire], wire)
        for wire in range(99):
            qml.CZ([wire, wire + 1])
        return [qml.expval(qml.Z(wire)) for wire in range(100)]

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.w = nn.Parameter(torch.rand(100).double())

        def forward(self, x):
            return torch.stack(circuit(x, self.w), dim=1)

    model, X = accelerate(Model()), torch.randn(3, 100).double()
    model(X).sum().backward()
    assert_close(model.w.grad, -(X + model.w).sin().sum(0))


def test_entanglement_from_cones_is_that_of_the_states():
    layer, row = brick_wall(14, 2), torch.linspace(0, 1, 14)
    assert circuit_of(layer).extent("each wire").n_wires < 14
    found = diagnostics.entangling_capability(layer, 2, inputs=row)
    draws = 2 * np.pi * torch.rand(2, 2, 14, 2, dtype=torch.float64, generator=torch.manual_seed(0))
    layer.double().weights.data = draws[1]
    assert_close(
        found.values[1:], diagnostics.meyer_wallach(kernels.encoded_states(row[None], layer), 14)
    )


def test_a_cone_that_does_not_fit_is_refused():
    with pytest.raises(MemoryError, match=r"simulating 4. qubits"):
        brick_wall(100, 24, z_of(50))(torch.zeros(100))


def test_a_report_on_cones_finds_unused_inputs():
    report = diagnose(brick_wall(80, 2, z_of(0))).to_dict()
    assert report["usage"]["unused_inputs"] == list(range(2, 80))
    assert report["skipped"]["expressibility"] == "it is too wide to simulate"
