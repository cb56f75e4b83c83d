"""A training step, forward and backward, beside PennyLane's own `TorchLayer` and beside JAX."""

import copy
from functools import partial

import numpy as np
import pennylane as qml
import torch

from bench.harness import SMALL_CALL, Case, Rival
from bench.rivals import in_chunks, jax, on_jax, torch_layer
from bench.subjects import N_CIRCUITS, subject, weights_of
from hqnn_forge.models import HybridBinaryClassifier, ParallelHybridClassifier

LAYERS = {
    "angle": "`QuantumEncodingLayer`",
    "IQP": "`IQPEncodingLayer`",
    "amplitude": "`AmplitudeEncodingLayer`",
    "re-uploading": "`DataReuploadingLayer`",
    "Ising": "`IsingEncodingLayer`",
    "CRX": "`as_layer`, CRX",
}
DEVICES = {"default.qubit": "backprop", "lightning.qubit": "adjoint"}
# PennyLane hands Lightning's results to torch in single precision.
TOLERANCE = {"rtol": 1e-5, "atol": 1e-5}


def plain_layer(layer, circuit, device):
    """PennyLane's own TorchLayer of `circuit`, with the layer's weights."""
    wires = torch_layer(layer).qnode.device.wires
    qnode = qml.QNode(circuit, qml.device(device, wires), diff_method=DEVICES[device])
    if device == "lightning.qubit":
        qnode = qml.transforms.broadcast_expand(qnode)
    weights = {name: value.detach() for name, value in torch_layer(layer).named_parameters()}
    return qml.qnn.TorchLayer(qnode, {name: w.shape for name, w in weights.items()}, weights)


def step(module, x, prepare=torch.as_tensor):
    """A forward and a backward pass: the outputs, then the gradients."""
    torch.default_generator.manual_seed(1)  # both sides draw the same noise
    outputs = module(prepare(x))
    gradients = torch.autograd.grad(outputs.square().sum(), list(module.parameters()))
    return torch.cat([part.detach().flatten() for part in (outputs, *gradients)])


def training_case(work, layer, x, circuit, prepare, goal):
    """Lightning takes one row at a time, which pays only for few rows or wide circuits."""
    is_wide = len(torch_layer(layer).qnode.device.wires) > 8
    ways = {
        f"TorchLayer, {device}": partial(step, plain_layer(layer, circuit, device), x, prepare)
        for device in DEVICES
        if device == "default.qubit" or is_wide or len(x) < 8
    }
    limit = SMALL_CALL if len(x) < 8 else None
    return Case(work, partial(step, layer, x), [Rival(ways, goal)], TOLERANCE, limit)


def jax_step(layer, x):
    circuit, weights = on_jax(layer), weights_of(layer)

    def one(row, weights):
        outputs, pull_back = jax.vjp(partial(circuit, row), weights)
        return outputs, *pull_back(2 * outputs)

    @jax.jit
    def run(x, weights):
        outputs, slopes = in_chunks(partial(one, weights=weights), layer.n_qubits)(x)
        return jax.numpy.concatenate([outputs.ravel(), slopes.sum(axis=0).ravel()])

    return lambda: np.asarray(run(x.numpy(), weights))


def layer_case(kind, n_qubits, n_rows):
    layer = subject(kind, n_qubits, 2)[0].double()
    x = torch.rand(n_rows, layer.n_features, dtype=torch.float64)
    work = f"{LAYERS[kind]} {n_qubits}×2, {n_rows:,} rows"
    prepare = getattr(layer, "prepare_inputs", torch.as_tensor)
    case = training_case(work, layer, x, torch_layer(layer).qnode.func, prepare, goal=3)
    if n_rows >= N_CIRCUITS:
        case.rivals.append(Rival({"JAX": jax_step(layer, x)}, 2))
    return case


def model_case(model_type, n_qubits, n_rows):
    model = model_type(30, n_qubits, 2, init_seed=0).double()
    plain, layer = copy.deepcopy(model), model.quantum_layer
    plain.quantum_layer = plain_layer(layer, layer.qlayer.qnode.func, "default.qubit")
    x = torch.randn(n_rows, 30, dtype=torch.float64)
    rival = Rival({"TorchLayer, default.qubit": partial(step, plain, x)}, 3)
    work = f"`{model_type.__name__}` {n_qubits}×2, {n_rows} rows"
    return Case(work, partial(step, model, x), [rival])


def cases():
    for size in (4, 2), (4, 256), (4, N_CIRCUITS), (8, N_CIRCUITS), (12, 32):
        yield layer_case("angle", *size)
    for kind in list(LAYERS)[1:]:
        yield layer_case(kind, 5, 32)
        yield layer_case(kind, 8, 256)
    yield model_case(HybridBinaryClassifier, 8, 32)
    yield model_case(ParallelHybridClassifier, 5, 256)
