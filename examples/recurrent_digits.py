"""A recurrent model of three circuits reads handwritten digits, one line of pixels at a time.

The model is plain PennyLane and torch. `accelerate` makes it train faster, and `diagnose` finds
its circuits by running it. The data are the UCI optical digits, as scikit-learn ships them.
"""

import timeit

import pennylane as qml
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from hqnn_forge import accelerate, diagnose

WIRES = range(5)
EPOCHS = 12


@qml.qnode(qml.device("default.qubit", wires=WIRES))
def gate(angles, weights):
    qml.AngleEmbedding(angles, WIRES, rotation="Y")
    for wire in WIRES[:-1]:
        qml.CRX(weights[0, wire], [wire, wire + 1])
    qml.CRX(weights[0, -1], [WIRES[-1], 0])
    for wire in WIRES:
        qml.RY(weights[1, wire], wire)
    return [qml.expval(qml.X(wire)) for wire in WIRES]


class QuantumGRU(nn.Module):
    """A gated recurrent unit whose reset, update and candidate gates are circuits."""

    def __init__(self, line_width=8, n_classes=10):
        super().__init__()
        n = len(WIRES)
        self.mix = nn.ModuleList(nn.Linear(line_width + n, n) for _ in range(3))
        self.reset, self.update, self.candidate = (
            nn.Parameter(0.3 * torch.randn(2, n)) for _ in range(3)
        )
        self.head = nn.Linear(n, n_classes)

    def forward(self, images):
        def measured(mix, weights, *parts):
            return torch.stack(gate(mix(torch.cat(parts, dim=1)), weights), dim=1).float()

        state = images.new_zeros(len(images), len(WIRES))
        for line in images.unbind(dim=1):
            reset = (1 + measured(self.mix[0], self.reset, line, state)) / 2
            update = (1 + measured(self.mix[1], self.update, line, state)) / 2
            candidate = measured(self.mix[2], self.candidate, line, reset * state)
            state = torch.lerp(state, candidate, update)
        return self.head(4 * state)  # the state lies in [-1, 1], too narrow for confident logits


def backward(images, labels):
    model.zero_grad()
    nn.functional.cross_entropy(model(images), labels).backward()


def milliseconds_per_step():
    return 1000 * min(timeit.repeat(lambda: backward(X_train[:64], y_train[:64]), number=1))


digits = load_digits()
X, y = torch.tensor(digits.images / 8 - 1, dtype=torch.float32), torch.tensor(digits.target)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
loader = DataLoader(TensorDataset(X_train, y_train), batch_size=64, shuffle=True)

torch.manual_seed(0)
model = QuantumGRU()
plain = milliseconds_per_step()
accelerate(model)
print(f"A training step: {plain:.0f} ms in PennyLane, {milliseconds_per_step():.0f} ms accelerated")

optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
for _ in range(EPOCHS):
    for images, labels in loader:
        backward(images, labels)
        optimizer.step()

accuracy = (model(X_test).argmax(dim=1) == y_test).float().mean()
print(f"Held-out accuracy: {accuracy:.1%} of {len(X_test)} digits\n")
print(diagnose(model, loader, likelihood="categorical"))
