"""Hybrid models of the kinds that people publish, in plain PennyLane and torch."""

import math

import pennylane as qml
import torch
from torch import nn


def z_of(wires):
    return [qml.expval(qml.Z(wire)) for wire in wires]


def template_qnode(n_qubits, device="default.qubit"):
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, range(n_qubits), rotation="Y")
        qml.BasicEntanglerLayers(weights, range(n_qubits))
        return z_of(range(n_qubits))

    return qml.QNode(circuit, qml.device(device, wires=n_qubits))


def template_layer(n_qubits, depth, device="default.qubit"):
    return qml.qnn.TorchLayer(template_qnode(n_qubits, device), {"weights": (depth, n_qubits)})


def sandwich():
    circuit = template_layer(2, 3, "lightning.qubit")
    return nn.Sequential(nn.Linear(4, 2), circuit, nn.Linear(2, 2), nn.Softmax(dim=1))


class Convolutional(nn.Module):
    """Two rounds of convolution and pooling over the amplitudes of an image."""

    def __init__(self):
        super().__init__()
        qnode = qml.QNode(self.circuit, qml.device("default.qubit", wires=4))
        self.layer = qml.qnn.TorchLayer(qnode, {"filters": (2, 2, 3), "pooling": 2})

    @staticmethod
    def circuit(inputs, filters, pooling):
        qml.AmplitudeEmbedding(inputs, range(4), normalize=True)
        for level, stride in enumerate((1, 2)):
            for first in range(0, 4, 2 * stride):
                pair = [first, first + stride]
                for angles, wire in zip(filters[level], pair, strict=True):
                    qml.U3(*angles, wire)
                qml.CNOT(pair)
                qml.CRX(pooling[level], pair[::-1])
        return z_of(range(4))

    def forward(self, images):
        return self.layer(images.flatten(1))[:, :1]


class WithLoss(Convolutional):
    def forward(self, images):
        scores = self.layer(images.flatten(1))[:, ::2]
        return -scores.log_softmax(dim=1)[:, 0].mean()


class PhysicsInformed(nn.Module):
    """The residual of a harmonic oscillator, so that training takes third derivatives."""

    def __init__(self):
        super().__init__()
        self.field = nn.Sequential(
            nn.Linear(1, 3), nn.Tanh(), template_layer(3, 2), nn.Linear(3, 1)
        )

    def forward(self, times):
        times = times.detach().requires_grad_()
        position = derivative = self.field(times)
        for _ in range(2):
            (derivative,) = torch.autograd.grad(derivative.sum(), times, create_graph=True)
        return derivative + position


class Quanvolution(nn.Module):
    def __init__(self, side=4, n_classes=2):
        super().__init__()
        self.filter, self.head = template_layer(4, 1), nn.Linear(side**2, n_classes)

    def forward(self, images):
        patches = [patch for band in images.split(2, dim=1) for patch in band.split(2, dim=2)]
        return self.head(torch.hstack([self.filter(math.pi * p.flatten(1)) for p in patches]))


class Parallel(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder, self.head = nn.Linear(5, 4), nn.Linear(4, 2)
        self.left, self.right = template_layer(2, 2), template_layer(2, 2)

    def forward(self, rows):
        angles = self.encoder(rows)
        return self.head(torch.hstack([self.left(angles[:, :2]), self.right(angles[:, 2:])]))


class LSTM(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.mix, self.head = nn.Embedding(10, 2), nn.Linear(5, 3), nn.Linear(3, 2)
        self.gates = nn.ModuleList(template_layer(3, 1) for _ in range(4))

    def forward(self, tokens):
        hidden = cell = self.head.weight.new_zeros(len(tokens), 3)
        for word in self.words(tokens.T):
            angles = self.mix(torch.hstack([hidden, word]))
            keep, write, show, news = (gate(angles) for gate in self.gates)
            cell = keep.sigmoid() * cell + write.sigmoid() * news.tanh()
            hidden = show.sigmoid() * cell.tanh()
        return self.head(hidden)


class Dressed(nn.Module):
    """A bare QNode, called for one row after another."""

    def __init__(self):
        super().__init__()
        self.encoder, self.head = nn.Linear(6, 3), nn.Linear(3, 2)
        self.angles = nn.Parameter(0.01 * torch.randn(9))
        self.qnode = qml.QNode(self.circuit, qml.device("default.qubit", wires=3))

    @staticmethod
    def circuit(row, angles):
        for wire in range(3):
            qml.Hadamard(wire)
            qml.RY(row[wire], wire)
        for k, angle in enumerate(angles):
            qml.RY(angle, k % 3)
            if k % 3:
                qml.CZ([k % 3 - 1, k % 3])
        return z_of(range(3))

    def forward(self, rows):
        results = [self.qnode(row, self.angles) for row in self.encoder(rows).tanh()]
        return self.head(torch.stack([torch.stack(result) for result in results]))


class CircuitForEachClass(nn.Module):
    def __init__(self):
        super().__init__()
        self.angles = nn.ParameterList(torch.randn(2, 2, 3) / 10 for _ in range(3))
        self.qnode = qml.QNode(self.circuit, qml.device("default.qubit", wires=2))

    @staticmethod
    def circuit(angles, *, rows):
        qml.AmplitudeEmbedding(rows, [0, 1], normalize=True)
        qml.StronglyEntanglingLayers(angles, [0, 1])
        return qml.expval(qml.Z(0))

    def forward(self, rows):
        return torch.column_stack([self.qnode(angles, rows=rows) for angles in self.angles])


class ImageToImage(nn.Module):
    """The circuit is a method, and reads its weights from the module."""

    def __init__(self):
        super().__init__()
        self.unbounded = nn.Parameter(torch.randn(3, 4, 3) / 2)
        self.qnode = qml.QNode(self.circuit, qml.device("default.qubit", wires=4))

    def circuit(self, pixels):
        qml.AmplitudeEmbedding(pixels, range(4), normalize=True)
        qml.StronglyEntanglingLayers(math.pi * self.unbounded.tanh(), range(4))
        return qml.probs()

    def forward(self, images):
        return self.qnode(images.flatten(1)).reshape(images.shape)


# Each model with the shape of its rows.
ARCHITECTURES = {
    "linear, circuit, linear, on Lightning": (sandwich, (4,)),
    "convolutional circuit": (Convolutional, (4, 4)),
    "`forward` that returns the loss": (WithLoss, (4, 4)),
    "quanvolution": (Quanvolution, (4, 4)),
    "two circuits side by side": (Parallel, (5,)),
    "LSTM of four circuits": (LSTM, (3,)),
    "bare QNode in a loop over rows": (Dressed, (6,)),
    "a circuit for each class": (CircuitForEachClass, (4,)),
    "weights read from `self`": (ImageToImage, (4, 4)),
    "physics-informed": (PhysicsInformed, (1,)),
}


def example(name, n_rows):
    """A fresh model in float64, the same at each call, and rows for it."""
    build, shape = ARCHITECTURES[name]
    torch.manual_seed(0)
    model = build().double()
    if isinstance(model, LSTM):
        return model, torch.randint(10, (n_rows, *shape))
    return model, torch.rand(n_rows, *shape, dtype=torch.float64)
