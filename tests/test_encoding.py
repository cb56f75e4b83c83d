import copy
import inspect
import pickle
import warnings

import numpy as np
import pennylane as qml
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hqnn_forge.encoding import (
    AmplitudeEncodingLayer,
    DataReuploadingLayer,
    IQPEncodingLayer,
    IsingEncodingLayer,
    QuantumEncodingLayer,
    backend,
)

ENCODINGS = [QuantumEncodingLayer, IQPEncodingLayer, AmplitudeEncodingLayer, DataReuploadingLayer]
ALL_LAYERS = [*ENCODINGS, IsingEncodingLayer]
ENTANGLERS = ["ring", "strongly_entangling", "brickwork", "hardware_efficient"]


def ramp(width):
    return torch.linspace(-1, 1, 4 * width).reshape(4, width)


def gates(layer):
    row = layer.prepare_inputs(ramp(layer.n_features)[0])
    return qml.tape.make_qscript(layer.qlayer.qnode.func)(row, **layer.qlayer.qnode_weights)


def plain_twin(layer):
    """The same circuit and weights in PennyLane's own TorchLayer, on default.qubit."""
    qnode = qml.QNode(layer.qlayer.qnode.func, qml.device("default.qubit"), diff_method="backprop")
    weights = {name: w.detach().clone() for name, w in layer.qlayer.named_parameters()}
    return qml.qnn.TorchLayer(qnode, {name: w.shape for name, w in weights.items()}, weights)


@pytest.mark.parametrize(
    ("cls", "options", "expected"),
    [
        (QuantumEncodingLayer, {}, [-0.292542, -0.547715, -0.409028]),
        (QuantumEncodingLayer, {"entangler": ENTANGLERS[1]}, [0.097458, -0.695009, 0.252670]),
        (QuantumEncodingLayer, {"entangler": ENTANGLERS[2]}, [-0.006525, -0.743218, -0.164493]),
        (QuantumEncodingLayer, {"entangler": ENTANGLERS[3]}, [-0.106199, -0.639442, -0.403222]),
        (QuantumEncodingLayer, {"readout": "first"}, [-0.292542]),
        (IQPEncodingLayer, {"n_repeats": 2}, [-0.497557, -0.410624, -0.194595]),
        (AmplitudeEncodingLayer, {"n_features": 5}, [0.160495, 0.074013, 0.039369]),
        (
            DataReuploadingLayer,
            {"trainable_input_scaling": True},
            [-0.596558, -0.560173, -0.217202],
        ),
    ],
)
def test_reference_outputs(cls, options, expected):
    torch.manual_seed(1234)
    layer = cls(3, 2, **options)
    assert layer(ramp(layer.n_features))[0].tolist() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("cls", "options", "depth", "counts"),
    [
        (QuantumEncodingLayer, {}, 11, {"CNOT": 8, "RX": 4, "Rot": 8}),
        (QuantumEncodingLayer, {"entangler": ENTANGLERS[1]}, 9, {"CNOT": 8, "RX": 4, "Rot": 8}),
        (QuantumEncodingLayer, {"entangler": ENTANGLERS[2]}, 7, {"CNOT": 6, "RX": 4, "Rot": 8}),
        (QuantumEncodingLayer, {"entangler": ENTANGLERS[3]}, 8, {"CZ": 6, "RX": 4, "RY": 8}),
        (IQPEncodingLayer, {}, 26, {"CNOT": 20, "Hadamard": 4, "RZ": 10, "Rot": 8}),
        (DataReuploadingLayer, {}, 12, {"CNOT": 8, "RX": 8, "Rot": 8}),
    ],
)
def test_reference_gate_counts(cls, options, depth, counts):
    resources = gates(cls(4, 2, **options)).specs["resources"]
    assert (resources.depth, dict(resources.gate_types)) == (depth, counts)


@pytest.mark.parametrize(
    ("entangler", "pairs"),
    list(zip(ENTANGLERS, [[[0, 1], [1, 0]]] * 2 + [[[0, 1]]] * 2, strict=True)),
)
def test_two_qubit_blocks(entangler, pairs):
    tape = gates(QuantumEncodingLayer(2, 1, entangler=entangler))
    assert [op.wires.tolist() for op in tape.operations if len(op.wires) == 2] == pairs


@pytest.mark.parametrize("cls", [QuantumEncodingLayer, IQPEncodingLayer, AmplitudeEncodingLayer])
def test_layers_match_pennylanes_templates(cls):
    layer = cls(4, 5, entangler="strongly_entangling")
    x = ramp(layer.n_features).double()

    @qml.qnode(qml.device("default.qubit"))
    def oracle():
        if cls is AmplitudeEncodingLayer:
            qml.AmplitudeEmbedding(x, range(4), normalize=True)
        else:
            (qml.IQPEmbedding if cls is IQPEncodingLayer else qml.AngleEmbedding)(x, range(4))
        qml.StronglyEntanglingLayers(layer.qlayer.weights.double(), range(4))
        return [qml.expval(qml.Z(wire)) for wire in range(4)]

    torch.testing.assert_close(layer(x), torch.stack(oracle(), dim=1))


@pytest.mark.parametrize(("rotation", "n_rows"), [("X", 3), ("Y", 3), ("Z", 2)])
def test_each_upload_takes_its_own_row_of_scales(rotation, n_rows):
    layer = DataReuploadingLayer(2, 3, rotation, trainable_input_scaling=True)
    assert list(layer.state_dict()) == ["qlayer.weights", "qlayer.input_scaling"]
    assert layer.qlayer.input_scaling.tolist() == [[1, 1]] * n_rows

    scales = torch.nn.init.uniform_(layer.qlayer.input_scaling).detach()
    angles = [op.data[0] for op in gates(layer).operations if op.name == f"R{rotation}"]
    expected = torch.cat([torch.ones(3 - n_rows, 2), scales]) * ramp(2)[0]
    torch.testing.assert_close(torch.stack(angles), expected.flatten())


@pytest.mark.parametrize("n_qubits", [2, 3, 5])
def test_one_ising_layer_has_its_closed_form(n_qubits):
    layer = IsingEncodingLayer(n_qubits, 1)
    x = ramp(n_qubits).double()
    a, b = layer.qlayer.weights[0].double()
    neighbours = x[:, 1].cos() + x[:, -1].cos()
    expected = b.cos() * x[:, 0].cos() + b.sin() * x[:, 0].sin() * a.sin() * a.cos() * neighbours
    torch.testing.assert_close(layer(x), expected[:, None])


def test_only_unshared_ising_weights_break_the_mirror_symmetry():
    torch.manual_seed(0)
    normal = torch.randn(3, 2)
    torch.manual_seed(0)
    shared, own = IsingEncodingLayer(4, 3), IsingEncodingLayer(4, 3, shared_weights=False)
    x = ramp(4)
    mirrored = x[:, [0, 3, 2, 1]]

    assert torch.equal(shared.qlayer.weights, normal)
    torch.testing.assert_close(shared(x), shared(mirrored))
    assert not torch.allclose(own(x), own(mirrored), atol=1e-3)
    own.load_state_dict({"qlayer.weights": normal[:, :, None].expand(3, 2, 4)})
    torch.testing.assert_close(own(x), shared(x))


@given(
    st.sampled_from(ENCODINGS),
    st.integers(2, 4),
    st.integers(1, 3),
    st.sampled_from(ENTANGLERS),
    st.sampled_from(["all", "first"]),
    st.integers(1, 5),
)
def test_outputs_and_gradients_match_default_qubit(
    cls, n_qubits, n_layers, entangler, readout, n_rows
):
    torch.manual_seed(n_rows)
    options = {
        AmplitudeEncodingLayer: {"diff_method": "backprop"},
        DataReuploadingLayer: {"trainable_input_scaling": True},
    }.get(cls, {})
    layer = cls(n_qubits, n_layers, entangler=entangler, readout=readout, **options).double()
    twin = plain_twin(layer)
    x = torch.randn(n_rows, layer.n_features, dtype=torch.float64, requires_grad=True)
    ours, theirs = layer(x), twin(layer.prepare_inputs(x))
    direction = torch.randn_like(ours)

    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(
        torch.autograd.grad(ours, [x, *layer.parameters()], direction),
        torch.autograd.grad(theirs, [x, *twin.parameters()], direction),
    )


@pytest.mark.parametrize("cls", ALL_LAYERS)
def test_shapes_and_dtypes_follow_the_input(cls):
    layer = cls(2, 1)
    x = ramp(layer.n_features)
    flat = layer(x)

    assert (flat.shape, flat.dtype) == ((4, layer.n_outputs), torch.float32)
    assert torch.equal(flat, layer.qlayer(layer.prepare_inputs(x)))
    torch.testing.assert_close(layer(x.half()), flat.half(), rtol=0, atol=0.005)
    torch.testing.assert_close(layer(x[1]), flat[1])
    torch.testing.assert_close(layer(x.reshape(2, 2, -1)), flat.reshape(2, 2, -1))
    torch.testing.assert_close(layer(x.tolist()), flat.double(), rtol=0, atol=1e-6)
    whole = torch.arange(1, layer.n_features + 1)
    torch.testing.assert_close(layer(whole), layer(whole.float()))


@pytest.mark.parametrize("cls", ALL_LAYERS)
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_used_layer_copies_into_an_independent_one(cls, clone):
    layer = cls(2, 1)
    x = ramp(layer.n_features)
    before = layer(x)
    before.sum().backward()
    twin = clone(layer)

    torch.testing.assert_close(twin(x), before)
    torch.nn.init.zeros_(twin.qlayer.weights)
    assert not torch.allclose(twin(x), before)
    assert torch.equal(layer(x), before)
    assert "n_qubits=2" in repr(twin)


def test_an_empty_batch_gives_an_empty_result():
    assert QuantumEncodingLayer(2)(torch.empty(0, 2)).shape == (0, 2)


def test_a_layer_that_has_sampled_on_lightning_pickles():
    layer = QuantumEncodingLayer(2, 1, device_name="lightning.qubit", shots=50, seed=1)
    layer(ramp(2))
    twin = pickle.loads(pickle.dumps(layer))
    assert qml.transforms.broadcast_expand in twin.qlayer.qnode.compile_pipeline
    assert torch.equal(twin(ramp(2)), layer(ramp(2)))


def test_too_many_amplitudes_are_refused():
    with pytest.raises(MemoryError, match="amplitudes"):
        AmplitudeEncodingLayer(40, 1, 3)(ramp(3))


@pytest.mark.parametrize("scale", [1e-42, 1.0, 7e37])
def test_amplitudes_do_not_depend_on_the_scale(scale):
    prepared = AmplitudeEncodingLayer(2, 1, 3).prepare_inputs(torch.tensor([3.0, 0, 4]) * scale)
    assert prepared.tolist() == pytest.approx([0.6, 0, 0.8, 0], abs=1e-3 if scale < 1 else 1e-6)


def test_amplitude_input_gradients_need_backprop():
    layer, x = AmplitudeEncodingLayer(2, 1), ramp(4).requires_grad_()
    with pytest.raises(RuntimeError, match="backprop"):
        layer(x)
    with torch.no_grad():
        assert layer(x).shape == (4, 2)


@pytest.mark.parametrize(
    ("options", "device", "method"),
    [
        ({}, "lightning.qubit", "adjoint"),
        ({"device_name": "default.qubit"}, "default.qubit", "adjoint"),
        ({"diff_method": "finite-diff"}, "lightning.qubit", "finite-diff"),
        ({"diff_method": "backprop", "n_qubits": 13}, "default.qubit", "backprop"),
        ({"diff_method": "auto", "n_qubits": 12}, "default.qubit", "backprop"),
        ({"device_name": "auto", "n_qubits": 13}, "lightning.qubit", "adjoint"),
        ({"device_name": "auto", "diff_method": "adjoint"}, "lightning.qubit", "adjoint"),
        ({"device_name": "lightning.qubit", "diff_method": "auto"}, "lightning.qubit", "adjoint"),
        ({"device_name": "default.mixed"}, "default.mixed", "backprop"),
        ({"shots": 10}, "default.qubit", "parameter-shift"),
        ({"shots": 10, "device_name": "lightning.qubit"}, "lightning.qubit", "parameter-shift"),
    ],
)
def test_device_and_method(options, device, method):
    qnode = QuantumEncodingLayer(**options).qlayer.qnode
    assert (qnode.device.name, qnode.diff_method) == (device, method)
    assert len(qnode.compile_pipeline) == (method != "backprop")


def break_lightning(monkeypatch, error):
    def device(name, make=qml.device, **options):
        if name.startswith("lightning"):
            raise error
        return make(name, **options)

    monkeypatch.setattr(qml, "device", device)
    monkeypatch.setattr(backend, "_reported_missing", set())


def test_a_missing_lightning_device_falls_back_and_says_so_once(monkeypatch):
    break_lightning(monkeypatch, ImportError("no binaries"))
    with warnings.catch_warnings(record=True, action="always") as caught:
        layers = [QuantumEncodingLayer(2, device_name="lightning.gpu") for _ in range(2)]

    assert [w.category for w in caught] == [RuntimeWarning] * 2  # lightning.gpu, lightning.qubit
    assert {(m.qlayer.qnode.device.name, m.diff_method) for m in layers} == {
        ("default.qubit", "adjoint")
    }


@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("CUDA: out of memory")])
def test_running_out_of_memory_is_no_reason_to_fall_back(monkeypatch, error):
    break_lightning(monkeypatch, error)
    with pytest.raises(type(error)):
        QuantumEncodingLayer(2)


def test_an_unknown_device_gets_pennylanes_error():
    with pytest.raises(qml.exceptions.DeviceError):
        QuantumEncodingLayer(2, device_name="abacus")


def test_the_seed_governs_the_shots_alone():
    def sampled(seed):
        torch.manual_seed(0)
        return QuantumEncodingLayer(2, 1, shots=2000, seed=seed)(ramp(2))

    numpy_state = pickle.dumps(np.random.get_state())  # noqa: NPY002
    torch.manual_seed(0)
    exact = QuantumEncodingLayer(2, 1)(ramp(2))

    assert torch.equal(sampled(np.int64(1)), sampled(1))
    assert not torch.equal(sampled(1), sampled(2))
    torch.testing.assert_close(sampled(1), exact, rtol=0, atol=0.1)  # 4.5 standard errors
    assert pickle.dumps(np.random.get_state()) == numpy_state  # noqa: NPY002


@pytest.mark.parametrize("cls", ENCODINGS)
def test_the_shared_options_are_positional_and_kept_by_name(cls):
    shared = {
        "entangler": "brickwork",
        "readout": "first",
        "noise_level": 0.1,
        "noise_position": "end",
        "noise_method": "trajectories",
        "noise_trajectories": 3,
        "shots": 7,
        "noise_channel": "bit_flip",
        "seed": 5,
        "readout_error": (0.1, 0.2),
    }
    leading = list(inspect.signature(cls).parameters.values())[: -len(shared)]
    layer = cls(*(parameter.default for parameter in leading), *shared.values())
    assert {name: getattr(layer, name) for name in shared} == shared


@pytest.mark.parametrize("cls", ENCODINGS)
@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"n_qubits": 1}, ValueError),
        ({"n_layers": 0}, ValueError),
        ({"entangler": "star"}, ValueError),
        ({"readout": "last"}, ValueError),
        ({"diff_method": "magic"}, ValueError),
        ({"shots": 0}, ValueError),
        ({"shots": 1.5}, ValueError),
        ({"shots": True}, ValueError),
        ({"shots": 10, "diff_method": "adjoint"}, ValueError),
        ({"seed": -1}, ValueError),
        ({"seed": True}, TypeError),
        ({"seed": 1.0}, TypeError),
    ],
)
def test_bad_shared_arguments_are_named(cls, options, error):
    with pytest.raises(error, match=next(iter(options))):
        cls(**options)


@pytest.mark.parametrize(
    ("cls", "options"),
    [
        (QuantumEncodingLayer, {"rotation": "Z"}),
        (QuantumEncodingLayer, {"rotation": "W"}),
        (DataReuploadingLayer, {"rotation": "Z", "n_layers": 1}),
        (DataReuploadingLayer, {"rotation": "x"}),
        (IQPEncodingLayer, {"n_repeats": 0}),
        (AmplitudeEncodingLayer, {"n_features": 0}),
        (AmplitudeEncodingLayer, {"n_features": 5, "n_qubits": 2}),
        (IsingEncodingLayer, {"n_qubits": 1, "n_layers": 1}),
    ],
)
def test_bad_own_arguments_are_named(cls, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        cls(**options)


@pytest.mark.parametrize(
    ("x", "error", "message"),
    [
        (torch.ones(4, 3), ValueError, r"\(\.\.\., 2\), got \(4, 3\)"),
        (torch.tensor(1.0), ValueError, "shape"),
        ([[1, 1], [1, np.nan]], ValueError, r"nan at \[1, 1\]"),
        ([np.inf, 1], ValueError, "inf"),
        ([[1, 1], [0, 0]], ValueError, "zeros"),
        ([1j, 1], TypeError, "real"),
        (["a", "b"], TypeError, "numbers"),
    ],
)
def test_bad_inputs_are_refused(x, error, message):
    with pytest.raises(error, match=message):
        AmplitudeEncodingLayer(2, 1, 2)(x)


def test_a_layer_is_built_on_a_device_that_takes_no_seed(monkeypatch):
    monkeypatch.setattr(qml, "device", lambda name, wires: qml.devices.DefaultQubit(wires, seed=0))
    layer = QuantumEncodingLayer(2, device_name="default.tensor", diff_method="parameter-shift")
    assert layer(ramp(2)).shape == (4, 2)
