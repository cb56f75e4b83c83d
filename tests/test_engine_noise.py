"""Density matrices on Lightning, held to `default.mixed` on generated circuits."""

import numpy as np
import pennylane as qml
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from circuits import N_FEATURES, N_WEIGHTS, random_qnode, uniform
from hqnn_forge import as_layer
from hqnn_forge._engine import circuit_of

CHANNELS = [
    (qml.DepolarizingChannel, 0.05),
    (qml.AmplitudeDamping, 0.1),
    (qml.GeneralizedAmplitudeDamping, (0.1, 0.3)),
    (qml.PhaseFlip, 0.5),  # has no inverse
    (qml.ResetError, (0.05, 0.02)),
]


def noisy_qnode(seed):
    plain = random_qnode(seed, n_wires=1 + seed % 4, device="default.mixed")
    channel, strength = CHANNELS[seed % len(CHANNELS)]
    return qml.noise.insert(plain, channel, strength, position="all" if seed % 3 else "end")


@pytest.mark.parametrize("seed", range(400, 416))
def test_outputs_matrices_and_derivatives(isa, seed):
    qnode = noisy_qnode(seed)
    layer = as_layer(qnode, {"weights": N_WEIGHTS})
    X, W = uniform(5, N_FEATURES, seed=seed), uniform(1 + seed % 2 * 4, N_WEIGHTS, seed=seed + 1)
    batch = circuit_of(layer).bind(X, {"weights": W}, wrt=["inputs", "weights"])
    assert "density matrices" in str(batch.backend)
    outputs, derivatives = batch.jacobian()
    matrices, tangents = batch.tangents()

    def in_numpy(point, measurements=None):
        """Under torch, `default.mixed` computes some gates in single precision."""
        tape = qml.tape.make_qscript(qnode.func)(
            *torch.tensor(point).split([N_FEATURES, N_WEIGHTS])
        )
        (tape,), _ = qnode.compile_pipeline([tape])
        (tape,), _ = qml.transforms.convert_to_numpy_parameters(tape)
        tape = tape.copy(measurements=measurements or tape.measurements)
        (results,) = qml.execute([tape], qnode.device)
        return np.hstack([np.ravel(r) for r in qml.pytrees.flatten(results)[0]])

    def matrix(point):
        return in_numpy(point, [qml.state()])

    point, direction = np.hstack([X[-1], W[-1]]), uniform(N_FEATURES + N_WEIGHTS, seed=seed).numpy()
    found = outputs[-1], matrices[-1].flatten()
    slopes = derivatives[-1].numpy(), tangents[-1].flatten(1).T.numpy()
    for function, value, slope in zip((in_numpy, matrix), found, slopes, strict=True):
        np.testing.assert_allclose(value, function(point), atol=1e-12)
        change = function(point + 1e-6 * direction) - function(point - 1e-6 * direction)
        np.testing.assert_allclose(slope @ direction, change / 2e-6, atol=1e-7)


@pytest.mark.parametrize("gate", [qml.PhaseShift, qml.U1, qml.U2, qml.U3, qml.IsingXY, qml.PSWAP])
def test_gates_whose_batched_gradient_default_mixed_loses(gate):
    def circuit(inputs, weights):
        qml.RY(0.7, 0)
        qml.RX(0.4, 1)
        gate(*inputs[: gate.num_params], wires=range(gate.num_wires))
        qml.BitFlip(weights.sigmoid(), 1)  # a trainable channel takes the general path
        return qml.expval(qml.X(0) + qml.Y(0))

    qnode = qml.QNode(circuit, qml.device("default.mixed", wires=2))
    layer = as_layer(qnode, {"weights": 1}).double()
    assert torch.autograd.gradcheck(layer, uniform(3, 3).requires_grad_(), eps=1e-3, atol=1e-3)


@pytest.mark.parametrize("seed", range(420, 428))
def test_backward_pass_and_second_derivatives(seed):
    layer = as_layer(noisy_qnode(seed), {"weights": N_WEIGHTS}).double()
    X, direction = uniform(3, N_FEATURES, seed=seed).requires_grad_(), uniform(3, N_FEATURES)

    def slope(X, **options):
        leaves = X, layer.weights
        return torch.autograd.grad(layer(X).sin().sum(), leaves, materialize_grads=True, **options)

    with_graph = slope(X, create_graph=True)
    assert_close(slope(X), with_graph, rtol=0, atol=1e-10)
    (curvature,) = torch.autograd.grad(with_graph[1].sum(), X, materialize_grads=True)
    change = slope(X + 1e-6 * direction)[1] - slope(X - 1e-6 * direction)[1]
    assert_close((curvature * direction).sum(), change.sum() / 2e-6, rtol=1e-5, atol=1e-5)


@given(
    st.sampled_from([qml.DepolarizingChannel, qml.AmplitudeDamping, qml.BitFlip, qml.PhaseDamping]),
    st.floats(0, 1) | st.sampled_from([0.5, 0.75, 0.75 - 1e-9, 1 - 1e-12, 1e-12]),
)
def test_a_channel_of_any_strength_is_its_kraus_sum(channel, strength):
    @qml.qnode(qml.device("default.mixed", wires=1))
    def circuit(inputs):
        qml.Rot(*inputs, 0)
        channel(strength, 0)
        return qml.expval(qml.Z(0))

    X = uniform(3, 3, seed=0)
    states = np.array([qml.Rot.compute_matrix(*row)[:, 0] for row in X.numpy()])
    turned = np.einsum("kab,mb->mka", channel.compute_kraus_matrices(strength), states)
    found = circuit_of(as_layer(circuit)).bind(X).density_matrices()
    np.testing.assert_allclose(found, np.einsum("mka,mkb->mab", turned, turned.conj()), atol=1e-14)


@pytest.mark.parametrize("trains_the_channel", [False, True])
@pytest.mark.parametrize(
    ("measure", "of_p"),
    [
        (lambda: qml.probs([1, 0]), lambda p: 1 - p),
        (lambda: qml.expval(qml.Z(0)), lambda p: 1 - 2 * p),
        (lambda: qml.var(qml.Z(0)), lambda p: 4 * p * (1 - p)),
        (lambda: qml.expval(qml.Projector([0, 0], [0, 1])), lambda p: 1 - p),
    ],
)
def test_derivatives_where_a_probability_is_zero(measure, of_p, trains_the_channel):
    @qml.qnode(qml.device("default.mixed", wires=3))
    def circuit(inputs, weights):
        qml.RX(inputs[0] + weights[0], 0)
        qml.CNOT([1, 2])
        qml.AmplitudeDamping(weights[1] if trains_the_channel else 0.25, 0)
        return measure()

    layer, X = as_layer(circuit, {"weights": 2}).double(), uniform(3, 1)
    layer.weights.data = torch.tensor([0.7, 0.25], dtype=torch.float64)

    def derivatives(total):
        (first,) = torch.autograd.grad(total(), layer.weights)
        (again,) = torch.autograd.grad(total(), layer.weights, create_graph=True)
        return first[0], torch.autograd.grad(again[0], layer.weights)[0][0]

    assert_close(
        derivatives(lambda: layer(X).reshape(3, -1)[:, 0].sum()),
        derivatives(lambda: of_p(0.75 * ((X + layer.weights[0]) / 2).sin() ** 2).sum()),
    )
