"""The layers that are timed, and the draws that the diagnostics make for them by default."""

import math
from functools import cache, partial

import pennylane as qml
import torch

from bench.rivals import n_wires, torch_layer
from hqnn_forge import as_layer, encoding

N_CIRCUITS = 2048  # a usual call; as a power of two, it leaves JAX no remainder to compile


def controlled_gates(n_qubits, n_layers):
    """Names and wires of RY inputs and circuit 19 of Sim et al. Each gate takes one angle."""
    wires = range(n_qubits)
    block = [(name, [wire]) for name in ("RX", "RZ") for wire in wires]
    block += [("CRX", [wire, (wire + 1) % n_qubits]) for wire in reversed(wires)]
    return [("RY", [wire]) for wire in wires] + n_layers * block


def controlled_layer(n_qubits, n_layers, measure=None):
    gates = controlled_gates(n_qubits, n_layers)

    @qml.qnode(qml.device("lightning.qubit", wires=n_qubits))
    def circuit(inputs, weights):
        for k, (name, wires) in enumerate(gates):
            getattr(qml, name)(inputs[..., k] if k < n_qubits else weights[k - n_qubits], wires)
        return measure() if measure else [qml.expval(qml.Z(0))]

    shapes = {"weights": (len(gates) - n_qubits,)}
    return as_layer(circuit, shapes, n_features=n_qubits, static=True)


KINDS = {
    "angle": encoding.QuantumEncodingLayer,
    "IQP": encoding.IQPEncodingLayer,
    "amplitude": encoding.AmplitudeEncodingLayer,
    "re-uploading": encoding.DataReuploadingLayer,
    "Ising": encoding.IsingEncodingLayer,
    "CRX": controlled_layer,
}


@cache
def subject(kind, n_qubits, n_layers):
    """A layer, and its name in the tables."""
    torch.manual_seed(0)
    return KINDS[kind](n_qubits, n_layers), f"{kind} {n_qubits}×{n_layers}"


def weights_of(layer):
    return torch_layer(layer).weights.detach().double().numpy()


def rows_for(layer, count):
    generator = torch.Generator().manual_seed(1)
    return 6 * torch.rand(count, n_wires(layer), generator=generator).double().numpy() - 3


def _prepared(layer, X):
    is_amplitude = isinstance(layer, encoding.AmplitudeEncodingLayer)
    return (layer.prepare_inputs(X) if is_amplitude else X).numpy()


def state_draws(layer, count):
    """The inputs and weights of `expressibility`, `entangling_capability` and `frame_potential`."""
    rand = partial(torch.rand, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    X = (2 * rand(count, layer.n_features) - 1) * math.pi
    return _prepared(layer, X), (2 * math.pi * rand(count, *weights_of(layer).shape)).numpy()


def angle_draws(layer, count, with_inputs=True):
    """Those of `gradient_variance` and `fourier_spectrum`, or those of `effective_dimension`."""
    weights, generator = weights_of(layer), torch.Generator().manual_seed(0)
    table = torch.rand(count, weights.size + with_inputs * layer.n_features, generator=generator)
    W, X = 2 * math.pi * table[:, : weights.size], (2 * table[:, weights.size :] - 1) * math.pi
    W = W.double().reshape(count, *weights.shape).numpy()
    return (_prepared(layer, X.double()), W) if with_inputs else W
