import copy
import math
import pickle

import numpy as np
import pennylane as qml
import pytest
import torch

from hqnn_forge._engine.model import layer as engine_layer
from hqnn_forge.encoding import (
    AmplitudeEncodingLayer,
    DataReuploadingLayer,
    IQPEncodingLayer,
    QuantumEncodingLayer,
)
from hqnn_forge.models import HybridBinaryClassifier
from hqnn_forge.noise import apply_depolarizing_noise

X = torch.linspace(-1, 1, 12).reshape(4, 3)
PAULI_CHANNELS = ["depolarizing", "bit_flip", "phase_damping", "phase_flip"]


def make(cls=QuantumEncodingLayer, **options):
    torch.manual_seed(1234)
    extra = {
        AmplitudeEncodingLayer: {"n_features": 3},
        DataReuploadingLayer: {"trainable_input_scaling": True},
    }
    return cls(3, 2, **extra.get(cls, {}), **options)


def gradient(outputs, layer):
    return torch.autograd.grad(outputs.sum(), layer.qlayer.weights)[0]


def test_reference_value():
    layer = make()
    with apply_depolarizing_noise(layer, torch.tensor(0.05)) as yielded:
        assert yielded is layer
        assert layer(X)[0].tolist() == pytest.approx([-0.129316, -0.209608, -0.163293], abs=1e-5)


@pytest.mark.parametrize(
    ("channel", "slope", "shift"),
    [
        ("depolarizing", 0.6, 0),
        ("amplitude_damping", 0.7, 0.3),
        ("bit_flip", 0.4, 0),
        ("phase_damping", 1, 0),
        ("phase_flip", 1, 0),
    ],
)
def test_a_final_channel_has_its_closed_form(channel, slope, shift):
    layer = make()
    clean = layer(X)
    with apply_depolarizing_noise(layer, 0.3, position="end", channel=channel):
        noisy = layer(X)
    torch.testing.assert_close(noisy, slope * clean + shift)
    torch.testing.assert_close(gradient(noisy, layer), slope * gradient(clean, layer))


@pytest.mark.parametrize("cls", [IQPEncodingLayer, AmplitudeEncodingLayer, DataReuploadingLayer])
@pytest.mark.parametrize("n_rows", [1, 4])
def test_each_gate_but_the_state_preparation_gets_its_channels(cls, n_rows):
    layer = make(cls)

    @qml.qnode(qml.device("default.mixed", wires=3))
    def oracle(row):
        tape = qml.tape.make_qscript(layer.qlayer.qnode.func)(row, **layer.qlayer.qnode_weights)
        for op in tape.operations:
            qml.apply(op)
            for wire in [] if op.name == "AmplitudeEmbedding" else op.wires:
                qml.AmplitudeDamping(0.1, wire)
        return [qml.expval(qml.Z(wire)) for wire in range(3)]

    expected = torch.stack([torch.stack(oracle(row)) for row in layer.prepare_inputs(X[:n_rows])])
    with apply_depolarizing_noise(layer, 0.1, channel="amplitude_damping"):
        torch.testing.assert_close(layer(X[:n_rows]), expected.float())


def test_any_model_takes_noise_and_keeps_its_own_transforms():
    @qml.qnode(qml.device("default.mixed", wires=["a", "b"]))
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs * weights, wires=["a", "b"])
        return qml.expval(qml.Z("a"))

    flipped = qml.noise.insert(circuit, qml.BitFlip, 0.1, "end")
    layer = qml.qnn.TorchLayer(flipped, {"weights": 2}, torch.nn.init.ones_)
    with apply_depolarizing_noise(torch.nn.Sequential(layer), 0.3, position="end") as model:
        torch.testing.assert_close(model(X[:, :2]), 0.8 * 0.6 * X[:, 0].cos())


def test_a_classifier_is_noisy_in_both_modes_and_recovers_after_an_error():
    model = HybridBinaryClassifier(3, 2)
    qnode, clean = model.quantum_layer.qlayer.qnode, model(X)
    with apply_depolarizing_noise(model, 0.75):
        torch.testing.assert_close(model(X), torch.zeros(4, 1))
        torch.testing.assert_close(model.predict_proba(X), torch.full([4], 0.5))
    with pytest.raises(KeyError), apply_depolarizing_noise(model, 0.1):
        raise KeyError
    assert model.quantum_layer.qlayer.qnode is qnode
    assert torch.equal(model(X), clean)


def test_only_blocks_without_noise_nest():
    layer = make()
    clean = layer(X)
    with apply_depolarizing_noise(layer, 0):
        assert torch.equal(layer(X), clean)
        with apply_depolarizing_noise(layer, 0.1):
            noisy = layer(X)
            with apply_depolarizing_noise(layer, 0):
                assert torch.equal(layer(X), noisy)
                with pytest.raises(RuntimeError, match="already"):
                    apply_depolarizing_noise(layer, 0.2).__enter__()
            assert torch.equal(layer(X), noisy)
        assert torch.equal(layer(X), clean)


@pytest.mark.parametrize(
    ("options", "p", "error", "message"),
    [
        ({}, 0.76, ValueError, "0.76"),
        ({}, -0.1, ValueError, "-0.1"),
        ({}, math.nan, ValueError, "nan"),
        ({"channel": "bit_flip"}, 1.1, ValueError, "1.1"),
        ({"channel": "thermal"}, 0, ValueError, "channel"),
        ({"position": "start"}, 0, ValueError, "position"),
        ({}, 0.1, RuntimeError, "shots"),
    ],
)
def test_bad_blocks(options, p, error, message):
    with pytest.raises(error, match=message), apply_depolarizing_noise(make(shots=5), p, **options):
        pass


def test_a_block_needs_a_quantum_layer():
    with pytest.raises(TypeError), apply_depolarizing_noise(torch.nn.Linear(1, 1), 0.1):
        pass


def test_density_training_noise_is_the_block_in_train_mode_only():
    layer, clean = make(noise_level=0.2, noise_channel="amplitude_damping"), make()
    with apply_depolarizing_noise(clean, 0.2, channel="amplitude_damping"):
        expected = clean(X)
    torch.testing.assert_close(layer(X), expected)
    torch.testing.assert_close(gradient(layer(X), layer), gradient(expected, clean))
    assert torch.equal(layer.eval()(X), clean(X))


@pytest.mark.parametrize("method", ["density", "trajectories"])
@pytest.mark.parametrize("p", [0, 0.1])
def test_a_block_replaces_all_training_noise(method, p):
    layer, clean = make(noise_level=0.3, noise_method=method, readout_error=(0.1, 0.2)), make()
    with apply_depolarizing_noise(layer, p), apply_depolarizing_noise(clean, p):
        assert torch.equal(layer(X), clean(X))
    assert not torch.allclose(layer(X), clean(X), atol=0.01)


def test_readout_error_follows_the_channel():
    layer, clean = make(readout_error=(0.1, 0.25), noise_position="end"), make()(X)
    torch.testing.assert_close(layer(X), 0.65 * clean + 0.15)
    layer.noise_level = 0.3
    torch.testing.assert_close(layer(X), 0.65 * 0.6 * clean + 0.15)
    assert torch.equal(layer.eval()(X), clean)


@pytest.mark.parametrize(
    ("cls", "channel", "position"),
    [
        *((QuantumEncodingLayer, channel, "all") for channel in PAULI_CHANNELS),
        (QuantumEncodingLayer, "depolarizing", "end"),
        (IQPEncodingLayer, "depolarizing", "all"),
        (AmplitudeEncodingLayer, "depolarizing", "all"),
        (DataReuploadingLayer, "depolarizing", "all"),
    ],
)
def test_trajectories_average_to_the_channel(cls, channel, position):
    level = 0.2 if position == "end" or channel == "phase_damping" else 0.04
    noise = {"noise_level": level, "noise_channel": channel, "noise_position": position}
    exact = make(cls, **noise)
    sampled = make(cls, **noise, noise_method="trajectories", noise_trajectories=20_000)
    ours, expected = sampled(X[:1]), exact(X[:1])

    # Runs lie in [-1, 1] and vary by about 0.4, so 0.012 is four standard errors.
    torch.testing.assert_close(ours, expected, rtol=0, atol=0.012)
    torch.testing.assert_close(
        gradient(ours, sampled), gradient(expected, exact), rtol=0, atol=0.03
    )
    assert not torch.allclose(expected, make(cls)(X[:1]), atol=0.024)


@pytest.mark.parametrize("method", ["adjoint", "backprop", "parameter-shift"])
def test_certain_flips_make_trajectories_exact_down_to_the_input_gradient(method):
    noise = {"noise_level": 1, "noise_channel": "bit_flip"}
    layers = make(**noise, noise_method="trajectories", diff_method=method), make(**noise)
    x = X.double().requires_grad_()
    ours, expected = (layer(x) for layer in layers)
    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), x) for y in (ours, expected)))


def test_each_sample_draws_its_own_paulis_from_the_torch_generator():
    layer = make(noise_level=0.3, noise_method="trajectories")
    same_rows = X[0].expand(2, 10, 3)

    def run(module):
        torch.manual_seed(0)
        return module(same_rows)

    outputs = run(layer)
    assert (outputs.shape, outputs.dtype) == ((2, 10, 3), torch.float32)
    assert len(outputs[..., 0].round(decimals=4).unique()) > 5
    assert torch.equal(run(copy.deepcopy(layer)), outputs)
    assert torch.equal(run(pickle.loads(pickle.dumps(layer))), outputs)
    assert (layer(X[0]).shape, layer(X[:0]).shape) == ((3,), (0, 3))


@pytest.mark.parametrize("cls", [QuantumEncodingLayer, IQPEncodingLayer, AmplitudeEncodingLayer])
def test_trajectories_stay_on_the_fast_path(cls, monkeypatch):
    batches = []

    def spy(request, bind=engine_layer.bind):
        batches.append(bind(request))
        return batches[-1]

    monkeypatch.setattr(engine_layer, "bind", spy)
    make(cls)(X)
    make(cls, noise_level=0.1, noise_method="trajectories", noise_trajectories=3)(X)
    assert [type(batch).__name__ for batch in batches] == ["LightningBatch"] * 2


def test_trajectories_combine_with_shots():
    noise = {"noise_level": 1, "noise_channel": "bit_flip", "noise_position": "end"}
    layer = make(**noise, noise_method="trajectories", shots=2000, seed=0)
    outputs, exact = layer(X[:2]), make()
    assert not torch.allclose(outputs, -exact(X[:2]), atol=1e-4)
    torch.testing.assert_close(outputs, -exact(X[:2]), rtol=0, atol=0.1)
    torch.testing.assert_close(
        gradient(outputs, layer), -gradient(exact(X[:2]), exact), rtol=0, atol=0.2
    )


def test_wide_density_training_warns():
    with pytest.warns(RuntimeWarning, match="trajectories") as caught:
        QuantumEncodingLayer(7, noise_level=0.1)
    assert caught[0].filename == __file__


@pytest.mark.filterwarnings("error")
def test_cheap_noise_does_not_warn():
    assert QuantumEncodingLayer(6, noise_level=np.float32(0.1)).training
    assert QuantumEncodingLayer(7, noise_level=0.1, noise_method="trajectories").training


@pytest.mark.parametrize(
    "options",
    [
        {"noise_level": 0.8},
        {"noise_level": math.nan},
        {"noise_level": "0.1"},
        {"noise_position": "start"},
        {"noise_channel": "thermal"},
        {"noise_method": "exact"},
        {"noise_trajectories": 2},
        {"noise_trajectories": 0, "noise_method": "trajectories"},
        {"noise_channel": "amplitude_damping", "noise_method": "trajectories"},
        {"shots": 10, "noise_level": 0.1},
        {"readout_error": 0.1},
        {"readout_error": (0.1,)},
        {"readout_error": (0.1, (0.1, 0.2))},
        {"readout_error": (0.1, 1.1)},
        {"readout_error": (math.nan, 0)},
    ],
)
def test_bad_training_noise_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        make(**options)
