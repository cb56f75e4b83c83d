import copy
import math
import pickle
from functools import partial

import numpy as np
import pennylane as qml
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

from circuits import PLAIN
from hqnn_forge._training import objectives
from hqnn_forge.encoding import AmplitudeEncodingLayer, IsingEncodingLayer, QuantumEncodingLayer
from hqnn_forge.kernels import DivergenceError, PathRecorder, WeightPath, train_path
from hqnn_forge.models import HybridBinaryClassifier
from hqnn_forge.noise import apply_depolarizing_noise
from path_oracle import assert_close, flat, on_default_qubit, own_layer, torch_layer, trainable

X = torch.randn(5, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(1))
Y = torch.tensor([0.0, 1, 1, 0, 1], dtype=torch.float64)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def bce(outputs, y):
    return functional.binary_cross_entropy((outputs[:, 0] + 1) / 2, y)


def mse(outputs, y):
    return functional.mse_loss(outputs[:, 0], 2 * y - 1)


def torch_training(twin, loss, make_optimizer, epochs, batch_size=None, generator=None):
    optimizer = make_optimizer(trainable(twin))

    def closure(rows):
        optimizer.zero_grad()
        value = loss(twin(X[rows]), Y[rows])
        value.backward()
        return value

    rows, losses = [flat(twin)], [loss(twin(X), Y).item()]
    for _ in range(epochs):
        for batch in torch.randperm(len(X), generator=generator).split(batch_size or len(X)):
            optimizer.step(partial(closure, batch))
        rows.append(flat(twin))
        losses.append(loss(twin(X), Y).item())
    return WeightPath(torch.stack(rows), losses)


def assert_same_path(found, expected, tolerance=1e-10):
    assert_close(found.weights, expected.weights, tolerance)
    assert_close(found.losses, expected.losses, tolerance)


def with_angle(angle):
    def circuit(inputs, w):
        qml.RY(inputs[0], 0)
        qml.RX(w[0], 0)
        qml.RY(angle(inputs, w), 0)
        qml.RX(w[1], 0)
        return qml.expval(0.6 * qml.Z(0) + 0.4 * qml.X(0))

    layer = torch_layer(circuit, {"w": 2}, 1)
    nn.init.constant_(layer.w, 0.05)
    return layer


def with_gate(gate):
    def circuit(inputs, w):
        qml.AngleEmbedding(inputs[:2], [0, 1], rotation="Y")
        gate(*w[: gate.num_params], wires=range(gate.num_wires))
        return qml.expval(qml.X(0))

    return torch_layer(circuit, {"w": 3}, 2)


def with_frozen_weights():
    layer = own_layer()
    layer.weights.requires_grad_(False)
    return layer


def with_hook():
    layer = own_layer()
    layer.register_forward_hook(lambda _layer, _inputs, outputs: outputs / 2)
    return layer


REPLAYED = {
    "ising": lambda: IsingEncodingLayer(3, 2),
    "amplitudes": lambda: AmplitudeEncodingLayer(2, 1, n_features=3),
    "two tensors": own_layer,
    "frozen tensor": with_frozen_weights,
    "decomposed gate": lambda: with_gate(qml.PSWAP),
    "computed from inputs": lambda: with_angle(lambda x, w: x[1] * x[2]),
}
THROUGH_TORCH = {
    "computed from weights": lambda: with_angle(lambda x, w: x[1] * w[0]),
    "gate with computed parts": lambda: with_gate(qml.CRot),
    "detached weight": lambda: with_angle(lambda x, w: 2 * w[0].detach()),
    "branch on a weight": lambda: with_angle(lambda x, w: x[1] if abs(w[0]) < 0.1 else x[2]),
    "forward hook": with_hook,
}


@pytest.mark.parametrize("name", REPLAYED | THROUGH_TORCH)
def test_steps_equal_torchs_adam(name, monkeypatch):
    if name in REPLAYED:
        monkeypatch.delattr(objectives, "_ThroughTorch")
    model = (REPLAYED | THROUGH_TORCH)[name]().double()
    twin = on_default_qubit(model)
    expected = torch_training(twin, bce, partial(torch.optim.Adam, lr=0.1), 3)
    path = train_path(model, X, Y, epochs=3)
    # Adam divides a dead weight's rounding error by its epsilon of 1e-8.
    assert_same_path(path, expected, 1e-10 if name == "ising" else 1e-7)
    assert torch.equal(flat(model), path.weights[-1])
    assert all(parameter.grad is None for parameter in model.parameters())


@given(st.sampled_from(PLAIN).map(lambda name: getattr(qml, name)))
def test_a_step_through_any_gate(gate):
    assume(gate.num_params and gate.num_wires <= 2)
    model = with_gate(gate)
    expected = torch_training(on_default_qubit(model), mse, partial(torch.optim.SGD, lr=0.1), 1)
    assert_same_path(train_path(model, X, Y, epochs=1, loss="mse", optimizer="sgd"), expected)


@pytest.mark.parametrize("loss", ["mse", mse])
@pytest.mark.parametrize("batch_size", [None, 2])
def test_sgd_and_mini_batches(loss, batch_size):
    model = IsingEncodingLayer(3, 1).double()
    sgd, seed = partial(torch.optim.SGD, lr=0.3), partial(torch.Generator().manual_seed, 3)
    expected = torch_training(on_default_qubit(model), mse, sgd, 2, batch_size, seed())
    options = {"lr": 0.3, "optimizer": "sgd", "batch_size": batch_size, "generator": seed()}
    assert_same_path(train_path(model, X, Y, epochs=2, loss=loss, **options), expected)


@pytest.mark.parametrize(
    "optimizer",
    [partial(torch.optim.SGD, lr=0.2, momentum=0.9), partial(torch.optim.LBFGS, max_iter=3)],
)
def test_own_optimizer(optimizer):
    model = IsingEncodingLayer(3, 1).double()
    expected = torch_training(on_default_qubit(model), bce, optimizer, 2)
    assert_same_path(train_path(model, X, 2 * Y - 1, epochs=2, optimizer=optimizer), expected)


@pytest.mark.parametrize(
    ("name", "loss"),
    [
        ("bce", lambda logits, y: functional.binary_cross_entropy_with_logits(logits[:, 0], y)),
        ("mse", lambda logits, y: mse(2 * logits.sigmoid() - 1, y)),
    ],
)
def test_a_classifier_gives_logits(name, loss):
    model = HybridBinaryClassifier(3, 3, 2).double()
    expected = torch_training(on_default_qubit(model), loss, partial(torch.optim.SGD, lr=0.1), 2)
    assert_same_path(train_path(model, X, Y, epochs=2, loss=name, optimizer="sgd"), expected)


def test_a_plain_module_needs_its_own_loss_and_updates_its_buffers_once_an_epoch():
    model = nn.Sequential(nn.BatchNorm1d(3), own_layer(), nn.Linear(2, 3)).float()
    with pytest.raises(ValueError, match="loss must be a function"):
        train_path(model, X, Y)
    path = train_path(model, X, [0, 1, 2, 0, 1], epochs=9, loss=functional.cross_entropy)
    assert path.losses[-1] < path.losses[0]
    assert model[0].num_batches_tracked == 9


@pytest.mark.parametrize("own_noise", [False, True])
def test_noise_is_honoured(own_noise):
    model = QuantumEncodingLayer(3, 1, noise_level=0.1 * own_noise).double()
    twin = on_default_qubit(model, lambda q: qml.noise.insert(q, qml.DepolarizingChannel, 0.1))
    expected = torch_training(twin, bce, partial(torch.optim.SGD, lr=0.1), 1)
    if own_noise:
        path = train_path(model, X, Y, epochs=1, optimizer="sgd")
    else:
        with apply_depolarizing_noise(model, 0.1):
            path = train_path(model, X, Y, epochs=1, optimizer="sgd")
    assert_same_path(path, expected, 1e-6)  # default.mixed rounds RZ to complex64


def test_a_float32_model_holds_the_last_row():
    model = IsingEncodingLayer(3, 2)
    exact = train_path(copy.deepcopy(model).double(), X, Y, epochs=20)
    with torch.no_grad():
        path = train_path(model, X.numpy(), Y.tolist(), epochs=20)
    assert torch.equal(flat(model), path.weights[-1])
    assert_same_path(path, exact, 1e-5)


@pytest.mark.parametrize("loss", ["bce", "mse"])
def test_named_losses_are_finite_at_certain_outputs(loss):
    model = IsingEncodingLayer(3, 1)
    nn.init.zeros_(model.qlayer.weights)
    path = train_path(model, torch.zeros(2, 3), [0, 1], epochs=3, loss=loss)
    assert path.losses.isfinite().all()


def test_a_loss_that_is_not_finite_names_the_epoch_and_keeps_the_path():
    model, factors = IsingEncodingLayer(3, 1), iter([1, 1, 1, math.inf])
    expected = train_path(copy.deepcopy(model), X, Y, epochs=2, loss=mse)
    with pytest.raises(DivergenceError, match="at epoch 3") as caught:
        train_path(model, X, Y, loss=lambda outputs, y: next(factors) * mse(outputs, y))
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.epoch == 3
    assert_same_path(error.path, expected)
    assert torch.equal(flat(model), expected.weights[-1])


@pytest.mark.parametrize("batch_size", [None, 2])
def test_a_gradient_that_is_not_finite_does_not_reach_the_model(batch_size):
    model = HybridBinaryClassifier(3, 3, 2)
    before = flat(model)
    with pytest.raises(DivergenceError, match="at epoch 1"):
        train_path(model, X, Y, batch_size=batch_size, loss=lambda out, y: (0 * out).sum().sqrt())
    assert torch.equal(flat(model), before)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": [1] * 5}, "both classes"),
        ({"y": [0, 1]}, "each of the 5 rows"),
        ({"y": [0, 1], "loss": mse}, "each of the 5 rows"),
        ({"X": X[:, :2]}, "X must have 3 features"),
        ({"epochs": -1}, "epochs"),
        ({"epochs": 10**12}, "epochs must be at most"),
        ({"lr": math.nan}, "lr"),
        ({"batch_size": 0}, "batch_size"),
        ({"generator": 1}, "generator"),
        ({"loss": "hinge"}, "loss must be one of"),
        ({"loss": lambda outputs, y: outputs}, "one number"),
        ({"loss": lambda outputs, y: y.sum()}, "no gradient"),
        ({"optimizer": "lion"}, "optimizer must be one of"),
        ({"optimizer": list}, "torch optimiser"),
        ({"model": IsingEncodingLayer(3, 1).requires_grad_(False)}, "frozen"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises((ValueError, TypeError, MemoryError), match=message):
        train_path(**{"model": IsingEncodingLayer(3, 1), "X": X, "y": Y} | options)


def test_a_recorded_loop_gives_the_same_path():
    model = IsingEncodingLayer(3, 2).double()
    expected = train_path(copy.deepcopy(model), X, Y, epochs=4)
    optimizer, recorder = torch.optim.Adam(model.parameters(), lr=0.1), PathRecorder(model)
    assert recorder.path.losses is None
    for _ in range(4):
        optimizer.zero_grad()
        bce(model(X), Y).backward()
        optimizer.step()
        recorder.record(bce(model(X), Y))
    assert_close(recorder.path.weights, expected.weights)
    assert_close(recorder.path.losses[1:], expected.losses[1:])


def test_thinning_measures_from_the_last_row_kept():
    path = WeightPath([[0, 0], [3, 0], [3, 4], [0, 0.5], [-1, 1], [-1, 1]], range(6))
    assert_close(path.drift, [0, 3, 5, 0.5, 2**0.5, 2**0.5])
    assert path.thin(5).losses.tolist() == path.thin(5).steps.tolist() == [0, 2, 4, 5]
    assert [len(path.thin(step)) for step in (0, 99)] == [6, 2]
    assert len(WeightPath([[1.0]]).thin()) == 1


@given(st.integers(0, 999), st.floats(0, 3))
def test_thinning_twice_changes_nothing(seed, min_step):
    thinned = WeightPath(np.random.default_rng(seed).normal(size=(30, 2)).cumsum(0)).thin(min_step)
    assert (thinned.weights.diff(dim=0).norm(dim=1)[:-1] >= min_step).all()
    assert torch.equal(thinned.thin(min_step).steps, thinned.steps)


@pytest.mark.parametrize("losses", [None, Y])
def test_a_path_is_saved_exactly(losses, tmp_path):
    path = WeightPath(X, losses).thin(2.5)
    path.save(tmp_path / "run")
    torch.testing.assert_close(vars(WeightPath.load(tmp_path / "run")), vars(path), rtol=0, atol=0)


def test_a_damaged_file_is_refused_or_still_right(tmp_path):
    file = tmp_path / "path.npz"
    WeightPath(X, Y).save(file)
    whole, messages = file.read_bytes(), []
    for at in range(0, len(whole), 5):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x41]) + whole[at + 1 :]):
            file.write_bytes(damaged)
            try:
                assert_same_path(WeightPath.load(file), WeightPath(X, Y), 0)
            except ValueError as error:
                messages.append(str(error))
    assert all("path.npz is damaged" in message for message in messages)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 2}, "format_version is 2"),
        ({"weights": np.array([{}])}, "Object arrays"),
        ({"weights": [[math.nan]]}, "must be finite"),
        ({"losses": [1, 2]}, "each of the 1 rows"),
    ],
)
def test_other_files_are_refused(changes, message, tmp_path):
    WeightPath([[1.0]]).save(file := tmp_path / "path.npz")
    with np.load(file) as archive:
        arrays = dict(archive) | changes
    np.savez(file, **arrays)
    with pytest.raises(ValueError, match=message):
        WeightPath.load(file)
