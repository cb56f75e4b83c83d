"""Modules as strangers write them, generated at random, and plain PennyLane as their oracle."""

import numpy as np
import pennylane as qml
import torch
from torch import nn
from torch.nn.utils import parametrize, prune
from torch.utils.checkpoint import checkpoint

WIDTH = 2
NAMES = ["qlayer", "layer", "circuit", "qnode", "weights", "q", "model", "module", "net"]


class Net(nn.Module):
    """A module of named parts, whose forward is ``run(self, ...)``."""

    def __init__(self, run, **parts):
        super().__init__()
        self.run = run
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, *args):
        return self.run(self, *args)


def gates(x, w):
    qml.AngleEmbedding(x, [0, 1], rotation="Y")
    qml.RX(w[0], 0)
    qml.CRY(w[1], [0, 1])
    qml.RY(w[2], 1)
    return [qml.expval(qml.Z(0)), qml.expval(qml.Z(1))]


def qnode(function, wires=2, **options):
    return qml.QNode(function, qml.device("default.qubit", wires=wires), **options)


def layer_circuit(inputs, weights):
    return gates(inputs, weights)


def torch_layer(kind=qml.qnn.TorchLayer):
    return kind(qnode(layer_circuit), {"weights": 3})


def angles(*shape):
    return nn.Parameter(3 * torch.rand(*shape))


def joined(results):
    return torch.stack(results, dim=-1)


class Squashing(qml.qnn.TorchLayer):
    def forward(self, inputs):
        return 2 * super().forward(inputs.tanh())


def hooked_layer(name):
    layer = torch_layer()
    layer.register_forward_pre_hook(lambda _, args: (2 * args[0],))
    layer.register_forward_hook(lambda _, args, outputs: outputs + args[0])
    return layer


def named_layer(name):
    return Net(lambda m, x: getattr(m, name)(x).sin(), **{name: torch_layer()}, n_qubits=2)


def weights_first(name):
    node = qnode(lambda w, scale, row=None: gates(scale * row, w))
    return Net(lambda m, x: joined(node(getattr(m, name), 0.5, row=x)), **{name: angles(3)})


def reads_itself(name):
    net = Net(lambda m, x: joined(m.node(x)), **{name: angles(3)})
    net.node = qnode(lambda x: gates(x, getattr(net, name).tanh()))
    return net


def made_in_forward(name):
    def run(m, x):
        return joined(qnode(lambda: gates(x, getattr(m, name)))())

    return Net(run, **{name: angles(3)})


def row_loop(name):
    node = qnode(gates)
    return Net(lambda m, x: torch.stack([joined(node(row, m.w)) for row in x]), w=angles(3))


def filled_in_place(name):
    def run(m, x):
        outputs = torch.zeros(len(x), WIDTH, dtype=x.dtype)
        for number, row in enumerate(x):
            outputs[number] = m.layer(row)
        return outputs

    return Net(run, layer=torch_layer())


def transposed(name):
    def circuit(x, w):
        qml.RY(x[0], 0)
        qml.RY(x[1] * w[0], 1)
        qml.IsingXX(w[1], [0, 1])
        return qml.probs(wires=1)

    node = qnode(circuit)
    return Net(lambda m, x: node(x.T, m.w), w=angles(2))


def recurrent(name):
    def run(m, x):
        state = torch.zeros_like(x)
        for step in range(3):
            state = m.cell(state + x / (1 + step))
        return state

    return Net(run, cell=torch_layer())


def slices_of_one_tensor(name):
    node = qnode(gates)
    return Net(lambda m, x: joined(node(joined(node(x, m.w[-1])), m.w[-2])), w=angles(2, 3))


def tied(name):
    first, second = torch_layer(), torch_layer()
    second.weights = second.qnode_weights["weights"] = first.weights
    return nn.Sequential(first, second)


def pruned(name):
    return prune.custom_from_mask(weights_first("w"), "w", torch.tensor([1, 0, 1]))


def parametrised(name):
    return parametrize.register_parametrization(reads_itself("w"), "w", nn.Softsign())


def aliased(name):
    net, node = Net(lambda m, x: joined(node(x, m.held[0])), w=angles(3)), qnode(gates)
    net.held = [net.w]
    return net


def checkpointed(name):
    node = qnode(gates)

    def run(m, x):
        return checkpoint(lambda x: joined(node(x, m.w)), x, use_reentrant=False)

    return Net(run, w=angles(3))


def branching(name):
    def run(m, x):
        return torch.stack([m.layer(row if row[0] > 0 else -2 * row) for row in x])

    return Net(run, layer=torch_layer())


QUANTUM = {
    "layer": lambda name: torch_layer(),
    "subclass": lambda name: torch_layer(Squashing),
    "parallel": lambda name: nn.DataParallel(torch_layer()),
} | {
    build.__name__: build
    for build in (
        hooked_layer, named_layer, weights_first, reads_itself, made_in_forward, row_loop,
        filled_in_place, transposed, recurrent, slices_of_one_tensor, tied, pruned, parametrised,
        aliased, checkpointed, branching,
    )
}  # fmt: skip
CLASSICAL = [
    lambda: nn.Linear(WIDTH, WIDTH),
    lambda: nn.Linear(WIDTH, WIDTH).requires_grad_(False),
    lambda: nn.utils.parametrizations.weight_norm(nn.Linear(WIDTH, WIDTH)),
    lambda: nn.BatchNorm1d(WIDTH),
    nn.Dropout,
    nn.Tanh,
]


def random_module(seed, names=NAMES):
    """The same seed gives the same function, whatever the attributes' `names`."""
    rng, parts = np.random.default_rng(seed), []
    torch.manual_seed(seed)
    for _ in range(rng.integers(1, 4)):
        parts.append(CLASSICAL[rng.integers(len(CLASSICAL))]())
        part = QUANTUM[rng.choice(list(QUANTUM))](names[rng.integers(len(names))])
        is_skipped = rng.random() < 0.3
        parts.append(Net(lambda m, x: x + m.inner(x), inner=part) if is_skipped else part)
    return nn.Sequential(*parts).double().eval()


def row_jacobians(model, X, parameters=None, run=None):
    """(rows, outputs, parameters), by autograd through the model itself, a row at a time."""
    parameters = parameters or [p for p in model.parameters() if p.requires_grad]

    def gradient(output):
        parts = torch.autograd.grad(output, parameters, retain_graph=True, materialize_grads=True)
        return torch.cat([part.flatten() for part in parts])

    rows = [(run or model)(row[None]).flatten() for row in X]
    return torch.stack([torch.stack(list(map(gradient, outputs))) for outputs in rows]).double()


def plain_kernel(model, X, **options):
    jacobians = row_jacobians(model, X, **options).flatten(1)
    return jacobians @ jacobians.T
