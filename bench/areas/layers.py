"""The encoding layers, trajectory noise and the state kernel, beside plain PennyLane."""

import math
from functools import partial

import pennylane as qml
import torch

from bench.harness import Case, Rival
from hqnn_forge import encoding
from hqnn_forge.kernels import quantum_kernel_matrix

LAYERS = {
    "angle": encoding.QuantumEncodingLayer,
    "IQP": encoding.IQPEncodingLayer,
    "amplitude": encoding.AmplitudeEncodingLayer,
    "re-uploading": partial(encoding.DataReuploadingLayer, trainable_input_scaling=True),
    "Ising": encoding.IsingEncodingLayer,
}
SIZES = [(4, 32), (4, 256), (8, 32), (8, 256), (12, 32)]  # qubits, rows
DEVICES = {"default.qubit": "backprop", "lightning.qubit": "adjoint"}
NOISE_LEVEL = 0.05


def setup(make_layer, n_qubits, n_rows):
    torch.manual_seed(0)
    layer = make_layer(n_qubits, 2).double()
    return layer, torch.rand(n_rows, layer.n_features, dtype=torch.float64)


def plain_layer(layer, circuit, device):
    """PennyLane's own TorchLayer of `circuit`, with the layer's weights."""
    qnode = qml.QNode(circuit, qml.device(device, layer.n_qubits), diff_method=DEVICES[device])
    if device == "lightning.qubit":
        qnode = qml.transforms.broadcast_expand(qnode)
    weights = {name: value.detach() for name, value in layer.qlayer.named_parameters()}
    return qml.qnn.TorchLayer(qnode, {name: w.shape for name, w in weights.items()}, weights)


def step(module, prepare, x):
    """A forward and a backward pass: the outputs, then the gradients."""
    torch.default_generator.manual_seed(1)  # both sides draw the same noise
    outputs = module(prepare(x))
    gradients = torch.autograd.grad(outputs.square().sum(), list(module.parameters()))
    return torch.cat([part.detach().flatten() for part in (outputs, *gradients)])


def training_case(work, layer, x, circuit, prepare, goal):
    ways = {
        f"TorchLayer on {device}": partial(step, plain_layer(layer, circuit, device), prepare, x)
        for device in DEVICES
    }
    # PennyLane hands Lightning's results to torch in single precision.
    tolerance = {"rtol": 1e-5, "atol": 1e-5}
    return Case(work, partial(step, layer, lambda x: x, x), [Rival(ways, goal)], tolerance)


def layer_case(name, n_qubits, n_rows):
    layer, x = setup(LAYERS[name], n_qubits, n_rows)
    work = f"{name} layer, forward and backward, {n_qubits} qubits, {n_rows} rows"
    return training_case(work, layer, x, layer.qlayer.qnode.func, layer.prepare_inputs, goal=3)


def trajectory_case(n_qubits, n_rows):
    """The rival also takes its Paulis as input columns, which lets it broadcast the batch."""
    noisy = partial(LAYERS["angle"], noise_level=NOISE_LEVEL, noise_method="trajectories")
    layer, x = setup(noisy, n_qubits, n_rows)
    n_sites = 7 * n_qubits  # the embedding, and in each of two blocks a CNOT ring and rotations

    def with_paulis(x):
        draws = torch.rand(n_rows, n_sites, dtype=torch.float64) / NOISE_LEVEL * 3
        flips = torch.stack([draws < 2, (draws >= 1) & (draws < 3)], dim=-1)
        return torch.cat([x, math.pi * flips.flatten(1).double()], dim=1)

    def circuit(inputs, weights):
        angles = iter(inputs[..., n_qubits:].unbind(-1))
        for op in qml.tape.make_qscript(layer.qlayer.qnode.func)(inputs, weights).operations:
            qml.apply(op)
            for wire in op.wires:
                qml.RX(next(angles), wire)
                qml.RZ(next(angles), wire)
        return [qml.expval(qml.Z(wire)) for wire in range(n_qubits)]

    work = f"trajectory noise, forward and backward, {n_qubits} qubits, {n_rows} rows"
    return training_case(work, layer, x, circuit, with_paulis, goal=2)


def kernel_case(n_qubits, n_rows):
    """The rival simulates each row once too; `qml.kernels` would run a circuit for each pair."""
    layer, x = setup(LAYERS["re-uploading"], n_qubits, n_rows)
    weights = {name: value.detach() for name, value in layer.qlayer.named_parameters()}

    def from_states(array):
        @qml.qnode(qml.device("default.qubit", n_qubits), diff_method=None)
        def states(inputs, **weights):
            tape = qml.tape.make_qscript(layer.qlayer.qnode.func)(inputs, **weights)
            for op in tape.operations:
                qml.apply(op)
            return qml.state()

        psi = states(array(x), **{name: array(value) for name, value in weights.items()})
        overlaps = psi.conj() @ psi.T
        return overlaps.real**2 + overlaps.imag**2

    ways = {
        "broadcast default.qubit states, NumPy": partial(from_states, torch.Tensor.numpy),
        "broadcast default.qubit states, torch": partial(from_states, torch.as_tensor),
    }
    work = f"quantum_kernel_matrix, {n_qubits} qubits, {n_rows:,} rows"
    return Case(work, partial(quantum_kernel_matrix, x, layer), [Rival(ways, goal=2)])


def cases():
    for name in LAYERS:
        for n_qubits, n_rows in SIZES:
            yield layer_case(name, n_qubits, n_rows)
    yield layer_case("angle", 12, 256)
    for n_qubits, n_rows in (4, 32), (8, 64):
        yield trajectory_case(n_qubits, n_rows)
    for n_qubits, n_rows in (4, 200), (8, 1000), (12, 200):
        yield kernel_case(n_qubits, n_rows)
