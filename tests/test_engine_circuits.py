"""Forms of circuit that people write, each held to a closed form or to plain PennyLane."""

import copy
import math
import pickle
import random
import tracemalloc

import numpy as np
import pennylane as qml
import pytest
import torch
from torch.autograd import forward_ad
from torch.autograd.functional import jacobian
from torch.testing import assert_close

from circuits import uniform
from hqnn_forge import as_layer
from hqnn_forge._engine import NotApplicableError, circuit_of

EXACT = {"rtol": 0, "atol": 1e-10}
SCALE = torch.tensor([[0.5, 1.0], [2.0, 0.25]])


def layer_of(circuit, device="default.qubit", wires=2, shape=3, **options):
    qnode = qml.QNode(circuit, qml.device(device, wires=wires, seed=0), **options)
    return as_layer(qnode, {"weights": shape}).double()


def entangled(inputs, weights):
    qml.RY(inputs[0], 0)
    qml.RX(inputs[1] * weights[0], 1)
    qml.CRY(weights[1], [0, 1])
    qml.RX(weights[2], 0)


def plain(inputs, weights):
    entangled(inputs, weights)
    return [qml.expval(qml.Z(0)), qml.expval(qml.X(1))]


def branching(inputs, weights):
    (qml.RX if inputs[0] > 0 else qml.RY)(weights[0], 0)
    return plain(inputs, weights)


def through_python_floats(inputs, weights):
    qml.RY(math.sin(float(inputs[0].detach())), 1)
    return plain(inputs.detach(), weights)


def detached(inputs, weights):
    qml.RY(weights[1].detach(), 0)
    return plain(inputs, weights)


def clamped(inputs, weights):
    return plain(inputs.clamp(-1, 1), weights.relu())


def writing_to_a_copy(inputs, weights):
    inputs = inputs.clone()
    inputs[0] *= 2
    return plain(inputs, weights)


def trainable_observable(inputs, weights):
    entangled(inputs, weights)
    return [qml.expval(weights[0] * qml.Z(0) + inputs[0] * qml.X(1))]


def trainable_unitary(inputs, weights):
    generator = torch.tensor([[0, 1], [1, 0.5]], dtype=torch.complex128)
    qml.QubitUnitary(torch.linalg.matrix_exp(1j * weights[0] * generator), 1)
    return plain(inputs, weights)


def diagonal_between(inputs, weights):
    """Lightning's own adjoint method gives zeros here."""
    entangled(inputs, weights)
    qml.DiagonalQubitUnitary(np.exp(1j * np.arange(4)), [0, 1])
    return plain(inputs, weights)


def basis_embedding(inputs, weights):
    qml.BasisEmbedding((inputs > 0).long(), [0, 1])
    return plain(inputs, weights)


def trainable_state(inputs, weights):
    qml.AmplitudeEmbedding(weights * inputs[0], [0, 1], pad_with=0)
    return plain(inputs, weights)


def measured_midway(inputs, weights):
    entangled(inputs, weights)
    qml.cond(qml.measure(0, reset=True), qml.RY)(weights[0], 1)
    qml.RY(weights[1], 0)
    return [qml.expval(qml.Z(0)), qml.expval(qml.Z(1))]


def noisy(inputs, weights):
    entangled(inputs, weights)
    qml.AmplitudeDamping(0.3, 0)
    qml.IsingXY(weights[0], [0, 1])
    return [qml.expval(qml.Z(0)), qml.probs([1])]


def trainable_noise(inputs, weights):
    entangled(inputs, weights)
    qml.BitFlip(weights[0].sigmoid(), 0)
    return [qml.expval(qml.Z(0))]


def purity(inputs, weights):
    entangled(inputs, weights)
    return [qml.purity(0)]


@pytest.mark.parametrize(
    ("circuit", "device", "path"),
    [
        (plain, "lightning.qubit", "fast"),
        (branching, "lightning.qubit", "a row at a time"),
        (through_python_floats, "default.qubit", "a row at a time"),
        (detached, "default.qubit", "fast"),
        (clamped, "default.qubit", "fast"),
        (writing_to_a_copy, "default.qubit", "fast"),
        (trainable_observable, "lightning.qubit", "an observable depends on"),
        (trainable_unitary, "lightning.qubit", ""),
        (diagonal_between, "lightning.qubit", "fast"),
        (basis_embedding, "default.qubit", ""),
        (trainable_state, "lightning.qubit", "fast"),
        (measured_midway, "default.qubit", "general"),
        (noisy, "default.mixed", "density matrices"),
        (trainable_noise, "default.mixed", "general"),
        (purity, "default.qubit", "fast"),
    ],
)
def test_outputs_and_derivatives_match_backpropagation(circuit, device, path):
    layer, X = layer_of(circuit, device), uniform(5, 2)
    W = uniform(5, 3, seed=1)
    backprop = qml.QNode(circuit, qml.device(device.replace("lightning", "default")))

    def expected(x, w):
        return torch.hstack(backprop(x, w))

    batch = circuit_of(layer).bind(X, {"weights": W}, wrt=["weights"])
    outputs, derivatives = batch.jacobian()
    assert path in str(batch.backend)
    for x, w, output, derivative in zip(X, W, outputs, derivatives, strict=True):
        assert_close(output, expected(x, w), **EXACT)
        assert_close(derivative, jacobian(lambda w, x=x: expected(x, w), w), **EXACT)

    slopes = [
        torch.autograd.grad(result.sum(), layer.weights)
        for result in (layer(X), torch.stack([expected(x, layer.weights) for x in X]))
    ]
    assert_close(*slopes, **EXACT)


@pytest.mark.parametrize("where", ["qnode", "device"])
def test_inserted_noise_is_honoured(where):
    def circuit(inputs, weights):
        qml.RY(inputs[0] + weights[0], 0)
        return qml.expval(qml.Z(0))

    device = qml.device("default.mixed", wires=1)
    if where == "device":
        qnode = qml.QNode(circuit, qml.noise.insert(device, qml.BitFlip, 0.1))
    else:
        qnode = qml.noise.insert(qml.QNode(circuit, device), qml.BitFlip, 0.1)
    layer, X = as_layer(qnode, {"weights": (1,)}).double(), uniform(4, 1)
    assert_close(layer(X), 0.8 * torch.cos(X[:, 0] + layer.weights), **EXACT)
    with pytest.raises(NotApplicableError, match="pure states"):
        circuit_of(layer).bind(X).states()


def test_a_gate_inserted_by_lightnings_transform_is_honoured():
    def circuit(inputs, weights):
        qml.RY(inputs[0] + weights[0], 0)
        return qml.expval(qml.Z(0))

    device = qml.noise.insert(qml.device("lightning.qubit", wires=1), qml.RY, 0.2)
    layer, X = as_layer(qml.QNode(circuit, device), {"weights": (1,)}).double(), uniform(4, 1)
    _, slopes = circuit_of(layer).bind(X, wrt=["weights"]).jacobian()
    assert_close(slopes[:, 0], -torch.sin(X + layer.weights + 0.2))  # the shift rule is float32


@pytest.mark.parametrize("gate", [qml.RX, qml.RY, qml.RZ])
def test_a_rotation_with_two_controls_is_traced(gate):
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, range(3), rotation="Y")
        qml.ctrl(gate(inputs[0] * weights[0], 0), [1, 2], [0, 1])
        return qml.expval(qml.X(0) + qml.Y(0) @ qml.X(2))

    layer, X = layer_of(circuit, wires=3), uniform(4, 3)
    assert "row at a time" not in str(circuit_of(layer).bind(X).backend)
    assert_close(layer(X), torch.stack([layer.qnode(x, layer.weights) for x in X]), **EXACT)


def test_a_square_batch_is_read_by_rows():
    X = torch.tensor([[0.3, 1.1], [0.7, 0.2]], dtype=torch.float64)

    def circuit(inputs, weights):
        for i in range(2):
            qml.RY(inputs[i], i)
        return qml.expval(qml.Z(0))

    assert_close(layer_of(circuit)(X), X[:, 0].cos(), **EXACT)


@pytest.mark.parametrize(
    "measure",
    [
        lambda: qml.expval(qml.Z(0)),
        qml.probs,
        lambda: [qml.expval(qml.Z(0))],
        lambda: [qml.probs([1]), qml.var(qml.Z(0))],
        lambda: (qml.expval(qml.Z(0)), qml.expval(qml.Z(1))),
        lambda: ([qml.expval(qml.Z(0)), qml.expval(qml.X(0))], [qml.probs([1])]),
    ],
)
@pytest.mark.parametrize("shape", [(2,), (1, 2), (3, 2), (2, 3, 2)])
def test_shapes_and_dtypes_are_those_of_torch_layer(measure, shape):
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, [0, 1])
        qml.BasicEntanglerLayers(weights, [0, 1])
        return measure()

    qnode = qml.QNode(circuit, qml.device("default.qubit", wires=2))
    original, X = qml.qnn.TorchLayer(qnode, {"weights": (2, 2)}), uniform(*shape).float()
    layer = as_layer(original)
    assert layer.weights is original.weights
    assert_close(layer(X), original(X))


def amplitudes(inputs, weights):
    qml.AmplitudeEmbedding(inputs, [0])
    return [qml.expval(qml.Z(0)), qml.expval(qml.X(0))]


@pytest.mark.parametrize("circuit", [plain, amplitudes])
def test_an_empty_batch_gives_no_rows(circuit):
    assert layer_of(circuit)(torch.empty(0, 2)).shape == (0, 2)


def test_a_change_to_the_circuit_shows_at_once():
    settings = {"gate": qml.RY, "factor": 1.0}

    def circuit(inputs, weights):
        settings["gate"](settings["factor"] * inputs[0], 0)
        return qml.expval(qml.Z(0))

    layer, X = layer_of(circuit), uniform(4, 1)
    assert_close(layer(X), X[:, 0].cos())
    settings["factor"] = 2.0
    assert_close(layer(X), (2 * X[:, 0]).cos())
    settings["gate"] = qml.RZ
    assert_close(layer(X), torch.ones(4, dtype=torch.float64))


@pytest.mark.parametrize(
    "draw", [random.random, np.random.default_rng(0).random, lambda: torch.rand(())]
)
def test_a_random_circuit_is_drawn_for_each_row(draw):
    def circuit(inputs, weights):
        qml.RY(3 * draw(), 0)
        return qml.expval(qml.Z(0))

    assert len(layer_of(circuit)(uniform(6, 2)).unique()) == 6


def test_a_circuit_cannot_write_to_the_callers_tensors():
    def circuit(inputs, weights):
        inputs *= 2
        qml.RY(inputs[0], 0)
        return qml.expval(qml.Z(0))

    X = uniform(3, 2).requires_grad_()
    (slope,) = torch.autograd.grad(layer_of(circuit)(X).sum(), X)
    assert_close(X, uniform(3, 2))
    assert_close(slope[:, 0], -2 * (2 * X[:, 0]).sin())


def test_float32_matrices_in_the_circuit():
    layer, X = layer_of(lambda inputs, weights: plain(SCALE @ inputs, weights)), uniform(3, 2)
    expected = circuit_of(layer_of(plain)).bind(
        X @ SCALE.double().T, {"weights": layer.weights[None]}
    )
    assert_close(layer(X), expected.outputs(), rtol=0, atol=1e-5)


def test_a_captured_parameter_gets_its_gradient():
    shift = torch.tensor(0.4, dtype=torch.float64, requires_grad=True)

    def circuit(inputs, weights):
        qml.RY(inputs[0], 0)
        qml.RY(shift, 0)
        return qml.expval(qml.Z(0))

    X = uniform(3, 1)
    layer_of(circuit)(X).sum().backward()
    assert_close(shift.grad, -(X + 0.4).sin().sum())


def in_forward_mode(function, X):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(function(forward_ad.make_dual(X, torch.ones_like(X)))).tangent


@pytest.mark.parametrize("n_earlier_calls", [0, 3])
@pytest.mark.parametrize(
    ("transformed", "expected"),
    [
        (lambda f, X: jacobian(f, X, vectorize=True), jacobian),
        (lambda f, X: torch.func.jacrev(f)(X), jacobian),
        (in_forward_mode, lambda f, X: jacobian(f, X).sum(dim=(2, 3))),
        (lambda f, X: torch.vmap(f)(X), lambda f, X: f(X)),
        (lambda f, X: torch.vmap(f)(torch.stack([X, -X]))[1], lambda f, X: f(-X)),
    ],
)
def test_torch_func_and_vectorised_jacobians(transformed, expected, n_earlier_calls):
    layer, X = layer_of(plain), uniform(3, 2)
    for _ in range(n_earlier_calls):
        layer(X)
    assert_close(transformed(layer, X), expected(layer, X), **EXACT)


@pytest.mark.parametrize("size", [1e3, 9e5, 1e9, 1e300])
def test_large_angles(isa, size):
    def circuit(inputs, weights):
        qml.RY(inputs[0], 0)
        return [qml.expval(qml.Z(0)), qml.expval(qml.X(0))]

    X = size * uniform(200, 1) / 3
    assert_close(layer_of(circuit)(X), torch.hstack([X.cos(), X.sin()]), rtol=0, atol=2e-15)


def test_a_nan_stays_in_its_own_row():
    layer, X = layer_of(plain), uniform(9, 2)
    expected = layer(X)
    X[4, 0] = expected[4] = math.nan
    assert_close(layer(X), expected, equal_nan=True)


@pytest.mark.parametrize("n_wires", [10, 14])
def test_wide_circuits(n_wires):
    def circuit(inputs, weights):
        for wire in range(n_wires):
            qml.RY(inputs[wire] + weights[wire], wire)
        for wire in range(n_wires - 1):
            qml.CNOT([wire, wire + 1])
        return [qml.expval(qml.Z(wire)) for wire in (0, 1, n_wires - 1)]

    layer, X = layer_of(circuit, wires=n_wires, shape=n_wires), uniform(3, n_wires) / 9

    def closed_form(weights):
        return (X + weights).cos().cumprod(dim=1)[:, [0, 1, -1]]

    outputs, derivatives = circuit_of(layer).bind(X, wrt=["weights"]).jacobian()
    assert_close(outputs, closed_form(layer.weights), **EXACT)
    states = circuit_of(layer).bind(X).states()
    assert_close(states[:, 0].real, ((X + layer.weights) / 2).cos().prod(dim=1), **EXACT)
    assert_close(derivatives, jacobian(closed_form, layer.weights), **EXACT)


def test_shots_sample_in_the_layer_and_not_in_a_diagnostic():
    sampled, X = layer_of(plain, shots=4000, diff_method="parameter-shift"), uniform(3, 2)
    exact = circuit_of(layer_of(plain)).bind(X, {"weights": sampled.weights[None]}).outputs()
    assert_close(circuit_of(sampled).bind(X).outputs(), exact, **EXACT)
    outputs = sampled(X)
    assert 0 < (outputs - exact).abs().max() < 0.08
    slopes = [torch.autograd.grad(result.sum(), sampled.weights) for result in (outputs, exact)]
    assert_close(*slopes, rtol=0, atol=0.3)


@pytest.mark.parametrize("name", ["lightning.kokkos", "lightning.gpu"])
def test_lightnings_other_devices_are_measured_on_the_engine_and_train_on_their_own(
    name, monkeypatch
):
    device, X = qml.device("lightning.qubit", wires=2), uniform(3, 2)
    monkeypatch.setattr(type(device), "name", name)
    reference = layer_of(plain)
    layer = as_layer(qml.QNode(plain, device), {"weights": reference.weights.shape}).double()
    layer.load_state_dict(reference.state_dict())
    with qml.Tracker(device) as tracker:
        batch = circuit_of(layer).bind(X)
        assert str(batch.backend).startswith("fast")
        assert_close(batch.outputs().flatten(), reference(X).flatten(), **EXACT)
        assert not tracker.totals
        assert_close(layer(X), reference(X), rtol=0, atol=1e-6)
        assert tracker.totals


def test_a_wire_outside_the_device_is_an_error():
    with pytest.raises(qml.exceptions.WireError):
        layer_of(plain, wires=1)(uniform(3, 2))


def test_a_state_that_is_not_normalised_is_an_error():
    with pytest.raises(ValueError, match="norm 1"):
        layer_of(amplitudes)(uniform(3, 2))


def test_too_many_qubits_are_refused_at_once():
    with pytest.raises(MemoryError, match="45 qubits"):
        circuit_of(layer_of(plain, wires=45)).bind(uniform(3, 2)).states()


def test_a_diagnostic_refuses_a_remote_device_of_qutrits():
    class Remote(qml.devices.DefaultQubit):
        name = "vendor.qutrit"

    layer = as_layer(qml.QNode(plain, Remote(wires=2)), {"weights": 3})
    with pytest.raises(ValueError, match=r"vendor\.qutrit"):
        circuit_of(layer).bind(uniform(3, 2))


def test_qiskits_simulator_is_measured_unless_it_has_noise():
    pytest.importorskip("pennylane_qiskit")
    from qiskit_aer.noise import NoiseModel

    def outputs(name, **options):
        layer = as_layer(qml.QNode(plain, qml.device(name, wires=2, **options)), {"weights": 3})
        return circuit_of(layer).bind(uniform(3, 2), {"weights": uniform(1, 3)}).outputs()

    assert_close(outputs("qiskit.aer"), outputs("default.qubit"), **EXACT)
    with pytest.raises(ValueError, match="noise model"):
        outputs("qiskit.aer", noise_model=NoiseModel())


def test_copies_and_pickles_after_lightning_has_run():
    layer, X = layer_of(plain, "lightning.qubit"), uniform(3, 2)
    layer.qnode(X[0], layer.weights)
    for clone in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert clone.weights is not layer.weights
        assert_close(clone(X), layer(X))


def test_an_ansatz_has_no_features():
    def circuit(angle):
        qml.RY(angle, "only")
        return qml.expval(qml.Z("only"))

    layer = as_layer(qml.QNode(circuit, qml.device("default.qubit")), {"angle": 1})
    assert layer.n_features == 0
    assert_close(layer(), layer.angle.cos())


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((plain, {"weights": 3}), TypeError, "QNode or a TorchLayer, got function"),
        ((qml.QNode(plain, qml.device("default.qubit")),), ValueError, "weights"),
        ((layer_of(plain), {"weights": 3}), ValueError, "its own weights"),
    ],
)
def test_as_layer_refuses(arguments, error, message):
    with pytest.raises(error, match=message):
        as_layer(*arguments)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_inputs_in_a_gate_that_lightning_lacks_run_as_one_batch(mode):
    def circuit(inputs, weights):
        qml.U3(inputs[0], inputs[1], 0.3, 0)
        qml.U3(*[weights.flatten()[0]] * 3, 1)
        qml.ctrl(qml.RY(inputs[0], 2), [0, 1])
        return qml.expval(qml.Z(0))

    layer, X = layer_of(circuit, wires=3), uniform(3, 2)
    with mode():
        batch = circuit_of(layer).bind(X)
        assert "a row at a time" not in str(batch.backend)
        assert_close(batch.outputs()[:, 0], X[:, 0].cos())


@pytest.mark.parametrize("angle", [0, math.pi / 2, math.pi, 0.3])
@pytest.mark.parametrize(
    "gate",
    [
        lambda U: qml.QubitUnitary(U, 0),
        lambda U: qml.adjoint(qml.QubitUnitary(U, 0)),
        lambda U: qml.pow(qml.QubitUnitary(U, 0), 2),
        lambda U: qml.ControlledQubitUnitary(U, [1, 0]),
        lambda U: qml.ctrl(qml.adjoint(qml.QubitUnitary(U, 0)), 1),
        lambda U: qml.QubitUnitary(torch.kron(U, U), [0, 1]),
    ],
)
def test_a_trainable_matrix_has_its_gradient_at_special_angles(gate, angle):
    @qml.qnode(qml.device("default.qubit", wires=2))
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, [0, 1], rotation="Y")
        cos, sin = (weights / 2).cos(), (weights / 2).sin()
        gate(torch.stack([cos, -sin, sin, cos]).reshape(2, 2).to(torch.complex128))
        return qml.expval(qml.Z(0) + 0.5 * qml.X(0))

    layer, X = as_layer(circuit, {"weights": ()}).double(), uniform(3, 2)
    weight = layer.weights.data.fill_(angle).clone()
    ends = [sum(circuit(row, weight + step) for row in X) for step in (1e-6, -1e-6)]
    for _ in range(3):
        (slope,) = torch.autograd.grad(layer(X).sum(), layer.weights)
        assert_close(slope, (ends[0] - ends[1]) / 2e-6, rtol=0, atol=1e-7)


def test_a_branch_in_a_loop_over_neighbouring_inputs_is_taken():
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, range(3), rotation="Y")
        for i in range(len(inputs) - 1):
            if inputs[i] > inputs[i + 1]:
                qml.CNOT([i, i + 1])
        return [qml.expval(qml.Z(i)) for i in range(3)]

    layer, X = layer_of(circuit, wires=3), uniform(6, 3)
    assert_close(layer(X), torch.stack([torch.stack(layer.qnode(x, None)) for x in X]), **EXACT)


def test_a_fault_in_such_a_loop_is_not_hidden_by_another_reading():
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, [0, 1])
        for i in range(len(inputs) - 1):
            qml.RY(weights[i + 5], 0)
        return qml.expval(qml.Z(0))

    with pytest.raises(IndexError):
        layer_of(circuit)(uniform(3, 2))


@pytest.mark.parametrize("n_rows", [1, 2, 3])
@pytest.mark.parametrize("start", [0.0, 1.0])
def test_a_circuit_written_for_batches_keeps_pennylanes_meaning(n_rows, start):
    def circuit(inputs, weights):
        qml.BasicEntanglerLayers(inputs[:, None] * weights[:, None], [0, 1])
        return [qml.expval(qml.Z(0)), qml.expval(qml.Z(1))]

    layer, X = layer_of(circuit, shape=2), uniform(n_rows, 2)
    layer(start * X)
    assert_close(layer(X), torch.stack(layer.qnode(X, layer.weights), dim=1), **EXACT)


def test_a_step_through_probabilities_holds_few_states_at_once(monkeypatch):
    def circuit(inputs, weights):
        qml.RY(inputs[0] * weights[0], 0)
        qml.CRY(weights[1], [0, 13])
        return qml.probs(wires=[13])

    layer, X = layer_of(circuit, wires=14), uniform(200, 1)
    monkeypatch.setattr("hqnn_forge._engine.blocks.row_blocks.__defaults__", (2**21,))
    tracemalloc.start()
    (slope,) = torch.autograd.grad(layer(X)[:, 1].sum(), layer.weights)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    w = layer.weights
    (expected,) = torch.autograd.grad(((X * w[0] / 2).sin() * (w[1] / 2).sin()).square().sum(), w)
    assert_close(slope, expected, **EXACT)
    assert peak < 200 * 16 * 2**14 / 4
