"""Models for the tangent-kernel tests, and plain PennyLane and torch as their oracle."""

import copy
from functools import partial

import pennylane as qml
import torch
from torch import nn


def torch_layer(circuit, shapes, n_wires, device="default.qubit"):
    qnode = qml.QNode(circuit, qml.device(device, wires=n_wires), diff_method="backprop")
    return qml.qnn.TorchLayer(qnode, shapes).double()


def two_outputs(inputs, weights, bias):
    qml.AngleEmbedding(inputs, wires=range(3), rotation="Y")
    qml.BasicEntanglerLayers(weights, wires=range(3))
    qml.RY(bias, 1)
    qml.CNOT([1, 0])
    return [qml.expval(qml.Z(0)), qml.expval(qml.Z(1))]


def own_layer():
    return torch_layer(two_outputs, {"weights": (2, 3), "bias": ()}, 3)


def on_default_qubit(model, noise=None):
    """A float64 copy whose circuit runs a row at a time, by backpropagation."""
    twin = copy.deepcopy(model).double().eval()

    def forward(layer, qnode, inputs):
        weights = {name: getattr(layer, name) for name in layer.qnode_weights}
        rows = [qnode(row, **weights) for row in inputs.reshape(-1, inputs.shape[-1])]
        outputs = torch.stack(
            [torch.hstack(r if isinstance(r, list | tuple) else [r]) for r in rows]
        )
        return outputs.reshape(*inputs.shape[:-1], -1)

    for layer in twin.modules():
        if isinstance(layer, qml.qnn.TorchLayer):
            name = "default.mixed" if noise else "default.qubit"
            device = qml.device(name, wires=layer.qnode.device.wires)
            qnode = qml.QNode(layer.qnode.func, device, diff_method="backprop")
            layer.forward = partial(forward, layer, noise(qnode) if noise else qnode)
    return twin


def trainable(model):
    return [parameter for parameter in model.parameters() if parameter.requires_grad]


def flat(model):
    return nn.utils.parameters_to_vector(trainable(model)).detach().double()


def jacobians(twin, X, weights=None):
    """(rows, outputs * parameters), by one backward pass for each entry."""
    if weights is not None:
        nn.utils.vector_to_parameters(weights.clone(), trainable(twin))
    rows = []
    for row in X:
        slopes = [
            torch.autograd.grad(output, trainable(twin), retain_graph=True, materialize_grads=True)
            for output in twin(row[None]).flatten()
        ]
        rows.append(torch.cat([part.flatten() for slope in slopes for part in slope]))
    return torch.stack(rows)


def assert_close(found, expected, tolerance=1e-10):
    expected = torch.as_tensor(expected, dtype=torch.float64)
    torch.testing.assert_close(found, expected, rtol=0, atol=tolerance)
