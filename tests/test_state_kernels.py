import numpy as np
import pandas as pd
import pennylane as qml
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.autograd import forward_ad

from hqnn_forge import as_layer, encoding
from hqnn_forge.kernels import (
    encoded_density_matrices,
    encoded_states,
    kernel_from_density_matrices,
    kernel_from_states,
    kernel_target_alignment,
    quantum_kernel_matrix,
)
from hqnn_forge.models import HybridBinaryClassifier
from hqnn_forge.noise import apply_depolarizing_noise

X = torch.linspace(-1, 2, 15, dtype=torch.float64).reshape(5, 3)
LAYERS = {
    "angle": lambda: encoding.QuantumEncodingLayer(3),
    "iqp": lambda: encoding.IQPEncodingLayer(3),
    "amplitude": lambda: encoding.AmplitudeEncodingLayer(3, 2, 3),
    "reuploading": lambda: encoding.DataReuploadingLayer(3, trainable_input_scaling=True),
    "ising": lambda: encoding.IsingEncodingLayer(3, 2),
}


def replayed(layer, rows, device="default.qubit", transform=lambda qnode: qnode):
    """The layer's gates on one of PennyLane's own simulators, a row at a time."""
    weights = {name: value.double() for name, value in layer.qlayer.named_parameters()}

    @transform
    @qml.qnode(qml.device(device, wires=3))
    def circuit(row):
        for op in qml.tape.make_qscript(layer.qlayer.qnode.func)(row, **weights).operations:
            qml.apply(op)
        return qml.state()

    return torch.stack([circuit(row) for row in layer.prepare_inputs(rows)])


@pytest.mark.parametrize("name", LAYERS)
def test_states_match_default_qubit(name):
    layer = LAYERS[name]()
    expected = replayed(layer, X)
    states = encoded_states(X, layer)

    assert not states.requires_grad
    torch.testing.assert_close(states, expected, rtol=0, atol=1e-13)
    torch.testing.assert_close(encoded_states(X, layer, batch_size=2), states, rtol=0, atol=1e-13)
    outer = torch.einsum("ia,ib->iab", expected, expected.conj())
    torch.testing.assert_close(encoded_density_matrices(X, layer), outer)


@pytest.mark.parametrize("name", ["amplitude", "reuploading"])
@pytest.mark.parametrize("position", ["all", "end"])
def test_noisy_states_and_their_kernel_match_default_mixed(name, position):
    layer = LAYERS[name]()
    noise = {"noise_level": 0.1, "noise_position": position}
    rho = replayed(
        layer,
        X,
        "default.mixed",
        lambda q: qml.noise.insert(q, qml.DepolarizingChannel, 0.1, position),
    )
    traces = torch.einsum("iab,jba->ij", rho, rho).real

    torch.testing.assert_close(encoded_density_matrices(X, layer, **noise, batch_size=4), rho)
    torch.testing.assert_close(quantum_kernel_matrix(X, layer, **noise), traces)
    with apply_depolarizing_noise(layer, 0.1, position=position):
        torch.testing.assert_close(quantum_kernel_matrix(X[:2], layer, X), traces[:2])
        with pytest.raises(RuntimeError, match="pure"):
            encoded_states(X, layer)
        with pytest.raises(RuntimeError, match="already"):
            quantum_kernel_matrix(X, layer, **noise)


def test_the_angle_kernel_has_its_closed_form_whatever_the_shots_and_training_noise():
    layer = encoding.QuantumEncodingLayer(3, shots=3, noise_level=0.3, noise_method="trajectories")
    expected = ((X[:, None] - X) / 2).cos().square().prod(dim=2)
    state = torch.get_rng_state()

    for rows in (X, X.numpy(), X.tolist(), pd.DataFrame(X.numpy())):
        torch.testing.assert_close(quantum_kernel_matrix(rows, layer), expected, rtol=0, atol=1e-13)
    torch.testing.assert_close(quantum_kernel_matrix(X, layer, X[:2]), expected[:, :2])
    torch.testing.assert_close(
        quantum_kernel_matrix(X, layer, noise_level=0.75), torch.full_like(expected, 1 / 8)
    )
    assert layer.training
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("noise_level", [0, 0.05])
def test_the_kernel_is_differentiable_in_the_weights_alone(noise_level):
    layer = LAYERS["reuploading"]().double()
    rows = X.clone().requires_grad_()

    def total(**options):
        return quantum_kernel_matrix(rows, layer, noise_level=noise_level, **options).sum()

    total(differentiable=True, batch_size=3).backward()
    assert rows.grad is None
    for tensor in layer.parameters():
        start, step = tensor.detach().clone(), 1e-6 * torch.randn_like(tensor)
        sides = []
        for value in (start + step, start - step, start):
            tensor.data.copy_(value)
            sides.append(total().item())
        assert (sides[0] - sides[1]) / 2 == pytest.approx(
            (tensor.grad * step).sum().item(), abs=1e-13
        )


def test_a_classifier_gives_the_states_behind_its_encoder():
    model = HybridBinaryClassifier(3, 2)
    angles = torch.pi * model.classical_encoder(X.float())
    kernel = quantum_kernel_matrix(X, model, differentiable=True)
    kernel.sum().backward()

    torch.testing.assert_close(kernel, quantum_kernel_matrix(angles, model.quantum_layer))
    assert model.classical_encoder[0].weight.grad.abs().max() > 1e-3


@pytest.mark.parametrize("wrap", [qml.qnn.TorchLayer, as_layer])
def test_own_circuits_keep_their_idle_wires_and_channels(wrap):
    @qml.qnode(qml.device("default.mixed", wires=2))
    def circuit(inputs, weights):
        qml.RY(inputs[2] + weights, 0)
        qml.DepolarizingChannel(0.3, 0)
        return qml.expval(qml.Z(0))

    layer = wrap(circuit, {"weights": ()})
    expected = (1 + 0.6**2 * (X[:, 2, None] - X[:, 2]).cos()) / 2
    assert encoded_density_matrices(X, layer).shape == (5, 4, 4)
    torch.testing.assert_close(quantum_kernel_matrix(X, layer), expected)


@given(st.sampled_from([1, 7, 256, 600]), st.sampled_from([1, 2, 5]))
def test_kernels_of_given_states_are_exactly_symmetric_and_not_normalised(n_rows, size):
    states = np.random.default_rng(size).normal(size=(n_rows, size, 2)) @ [1, 1j]
    rho = np.einsum("ia,ib->iab", states, states.conj())
    expected = np.abs(states.conj() @ states.T) ** 2

    for kernel_of, given_states in (
        (kernel_from_states, states),
        (kernel_from_density_matrices, rho),
    ):
        kernel = kernel_of(given_states)
        assert kernel.dtype == torch.float64
        assert torch.equal(kernel, kernel.T)
        np.testing.assert_allclose(kernel, expected, atol=1e-12)
        np.testing.assert_allclose(
            kernel_of(given_states, given_states[:3]), expected[:, :3], atol=1e-12
        )


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda m: encoded_states(X[0], m), ValueError, "X must have shape"),
        (lambda m: encoded_states(X[:0], m), ValueError, "X must have shape"),
        (lambda m: encoded_states(X[:, :2], m), ValueError, "shape"),
        (lambda m: encoded_states(X / 0, m), ValueError, "finite"),
        (lambda m: encoded_states("X", m), TypeError, "numbers"),
        (lambda m: encoded_states(X, m, batch_size=0), ValueError, "batch_size"),
        (lambda m: encoded_states(X, m, batch_size=True), ValueError, "batch_size"),
        (lambda m: encoded_states(X, torch.nn.ReLU()), TypeError, "ReLU"),
        (lambda m: quantum_kernel_matrix(X, m, X[0]), ValueError, "Y must"),
        (lambda m: quantum_kernel_matrix(X, m, noise_level=0.8), ValueError, "noise_level"),
        (lambda m: quantum_kernel_matrix(X, m, noise_position="x"), ValueError, "noise_position"),
        (lambda m: kernel_from_states(X, X.T), ValueError, "one size"),
        (lambda m: kernel_from_states(X[0]), ValueError, "states_x"),
        (lambda m: kernel_from_density_matrices(X[None]), ValueError, r"\(M, N, N\)"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(LAYERS["angle"]())


def test_results_too_large_for_memory_are_refused():
    with pytest.raises(MemoryError, match="2,000,000 x 2,000,000"):
        quantum_kernel_matrix(X[:1].expand(2_000_000, 3), LAYERS["angle"]())
    with pytest.raises(MemoryError, match="density matrices of 22 qubits"):
        encoded_density_matrices(torch.ones(1, 22), encoding.QuantumEncodingLayer(22))
    with pytest.raises(MemoryError, match="states of 40 qubits"):
        encoded_states(torch.ones(1, 40), encoding.QuantumEncodingLayer(40))


@pytest.mark.parametrize("asymmetry", [0, 1e-9, 1])
def test_matrices_that_are_not_hermitian_keep_their_inner_product(asymmetry):
    A = np.random.default_rng(0).normal(size=(9, 4, 8)).view(complex)
    rho = A @ A.conj().mT
    rho[5] += asymmetry * A[0]
    expected = np.einsum("mij,nij->mn", rho, rho.conj()).real
    np.testing.assert_allclose(kernel_from_density_matrices(rho), expected, rtol=1e-13)


@pytest.mark.parametrize(
    "function",
    [
        kernel_from_states,
        lambda A: kernel_from_density_matrices(A[:, :, None] * A[:, None]),
        lambda A: kernel_target_alignment(A @ A.T, [0, 1, 1]),
    ],
)
def test_every_mode_of_differentiation_agrees(function):
    A, direction = torch.rand(2, 3, 2, dtype=torch.float64)
    expected = (function(A + 1e-6 * direction) - function(A - 1e-6 * direction)) / 2e-6
    with forward_ad.dual_level():
        tangent = forward_ad.unpack_dual(function(forward_ad.make_dual(A, direction))).tangent
    slope = torch.func.grad(lambda A: function(A).sum())(A)
    torch.testing.assert_close(tangent, expected)
    torch.testing.assert_close(torch.func.jvp(function, (A,), (direction,))[1], expected)
    torch.testing.assert_close((slope * direction).sum(), expected.sum())
