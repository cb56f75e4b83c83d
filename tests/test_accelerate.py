"""`accelerate` changes where circuits run, and nothing else."""

import copy
import inspect
import pickle
import threading

import numpy as np
import pennylane as qml
import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import CheckpointFunction, checkpoint

from circuits import N_FEATURES, N_WEIGHTS, random_qnode, uniform
from hqnn_forge import accelerate, as_layer
from hqnn_forge.encoding import QuantumEncodingLayer
from modules import Net, Squashing, angles, gates, joined, qnode, torch_layer

X = uniform(5, 2).float()
W = torch.tensor([0.3, 1.1, -0.7])


@pytest.fixture
def executions(monkeypatch):
    """One entry for each time that default.qubit runs."""
    found, execute = [], qml.devices.DefaultQubit.execute
    monkeypatch.setattr(
        qml.devices.DefaultQubit, "execute", lambda *a, **k: found.append(1) or execute(*a, **k)
    )
    return found


def assert_same(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, dict | list | tuple):
        for key in expected if isinstance(expected, dict) else range(len(expected)):
            assert_same(found[key], expected[key])
    else:
        assert_close(found, expected, rtol=1e-5, atol=1e-6)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.w, self.node = torch_layer(Squashing), angles(3), qnode(gates)

    def forward(self, x, scale=1.0):
        return scale * joined(self.node(self.layer(x), self.w))

    @accelerate
    def predict(self, x):
        return self.layer(x).argmax(dim=1)


def test_every_circuit_of_a_module_leaves_pennylane(executions):
    model = Model()
    expected, signature = model(X, scale=2), inspect.signature(model.forward)
    executions.clear()
    assert accelerate(accelerate(model)) is model
    assert_same(model(X, scale=2), expected)
    assert_same(model.forward(X, 2), expected)
    assert model.predict(X).shape == (5,)
    assert (type(model), inspect.signature(model.forward), executions) == (Model, signature, [])


def test_a_module_copies_and_pickles_and_stays_accelerated(executions):
    model = accelerate(Model())
    expected = model(X)
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert_close(twin(X), expected)
        twin.w.data += 1
        assert not torch.allclose(twin(X), expected)
    assert_close(model(X), expected)
    assert not executions


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_nothing_stays_patched(error):
    def state():
        owners = qml.QNode, qml.qnn.TorchLayer, qml.StatePrep, CheckpointFunction
        return [dict(vars(owner)) for owner in (*owners, torch.utils.checkpoint)]

    def circuit():
        raise error

    before = state()
    with pytest.raises(error):
        accelerate(Net(lambda m: qnode(circuit)()))()
    assert state() == before


def test_another_thread_is_not_intercepted(executions):
    def run(m, x):
        other = threading.Thread(target=lambda: qnode(gates)(x, W))
        other.start()
        other.join()
        return m.layer(x)

    accelerate(Net(run, layer=torch_layer()))(X)
    assert len(executions) == 1


def ending_in(measure, first=lambda x: qml.AngleEmbedding(x, [0, 1]), device="default.qubit"):
    def circuit(x, w):
        first(x)
        qml.RY(w[0], 0)
        qml.CRX(w[1], [0, 1])
        return measure()

    return qml.QNode(circuit, qml.device(device, wires=2))


RETURNS = [
    lambda: qml.expval(qml.Z(0)),
    lambda: (qml.expval(qml.Z(0)), qml.probs([1])),
    lambda: [qml.var(qml.X(1)), (qml.probs(), qml.expval(qml.Z(0) @ qml.Y(1)))],
    lambda: {"a": qml.expval(qml.Z(0)), "b": qml.purity(1)},
    lambda: qml.expval(qml.Hermitian(np.diag([1.0, 3.0]), 0)),
    qml.state,
    lambda: qml.density_matrix(0),
]


@pytest.mark.parametrize("measure", RETURNS)
@pytest.mark.parametrize("x", [X, X[:1], X[0], X.double(), X.numpy(), X[0].tolist()])
@pytest.mark.parametrize("w", [W, W.numpy()])
def test_results_have_pennylanes_types_and_shapes(measure, x, w):
    node = ending_in(measure)
    assert_same(accelerate(node)(x, w), node(x, w))


@pytest.mark.parametrize("device", ["default.qubit", "lightning.qubit", "default.mixed"])
@pytest.mark.parametrize("x", [X, X[0], X.double()])
def test_a_state_in_single_precision_keeps_pennylanes_dtype(device, x):
    node = ending_in(qml.probs, lambda x: qml.AmplitudeEmbedding(x, 0, normalize=True), device)
    for _ in range(2):
        assert_same(accelerate(node)(x, W), node(x, W))


@pytest.mark.parametrize("seed", range(300, 330))
def test_generated_circuits(seed):
    node = random_qnode(seed, n_wires=1 + seed % 5)
    leaves = uniform(N_FEATURES, seed=seed), uniform(N_WEIGHTS, seed=seed + 1)

    def step(circuit):
        outputs = torch.hstack(circuit(*(leaf.requires_grad_() for leaf in leaves)))
        return outputs, torch.autograd.grad(outputs.sin().sum(), leaves, materialize_grads=True)

    for leaf in (*leaves, leaves[0]):  # again, as other values must not meet a stale plan
        assert_close(step(accelerate(node)), step(node))
        leaf.data += 0.4


def test_a_template_may_hold_the_only_batch():
    def circuit(x, w):
        qml.BasicEntanglerLayers(x[:, None] * w[:, None], [0, 1])
        return qml.expval(qml.Z(0))

    assert_same(accelerate(qnode(circuit))(X, W), qnode(circuit)(X, W))


def test_a_batch_means_what_it_means_in_pennylane():
    def circuit(inputs, weights):
        qml.RY(inputs[0] + weights, 0)  # the first row, not the first feature
        return qml.expval(qml.Z(0))

    layer, square = qml.qnn.TorchLayer(qnode(circuit), {"weights": ()}), X[:2]
    expected = (square[0] + layer.weights).cos()
    assert_close(accelerate(layer)(square), expected)


@pytest.mark.parametrize("midway", [False, True])
def test_the_function_is_called_once_for_each_call(midway):
    calls = []

    def circuit(x):
        calls.append(x)
        qml.RY(x, 0)
        if midway:
            qml.cond(qml.measure(0), qml.X)(1)
        return qml.expval(qml.Z(0))

    assert_close(accelerate(qnode(circuit, None))(W[0]), W[0].double().cos())
    assert len(calls) == 1


def test_shots_and_a_tracker_are_left_to_pennylane():
    def sampled():
        return qml.QNode(gates, qml.device("default.qubit", seed=0), shots=50)

    assert_same(accelerate(sampled())(X, W), sampled()(X, W))
    node = qnode(gates)
    with qml.Tracker(node.device) as tracker:
        accelerate(node)(X, W)
    assert tracker.totals["batches"] == 1


def test_an_accelerated_qnode_is_still_a_qnode(executions):
    node, w = accelerate(qnode(gates)), W.clone().requires_grad_()
    assert "CRY" in qml.specs(node)(X[0], W).resources.gate_types
    assert_same(qml.transforms.cancel_inverses(node)(X, W), node(X, W))
    assert not executions
    plain = qnode(lambda w: gates(X[0], w), 3)
    assert_close(qml.metric_tensor(accelerate(plain))(w), qml.metric_tensor(plain)(w))


def test_autograd_of_numpy_is_left_to_pennylane():
    node = qnode(lambda x: (qml.RY(x, 0), qml.expval(qml.Z(0)))[1])
    slope = qml.grad(accelerate(node))(qml.numpy.array(0.4, requires_grad=True))
    assert slope == pytest.approx(-np.sin(0.4))


def test_pennylanes_errors_stay():
    def noisy(x):
        qml.BitFlip(0.1, 0)
        return qml.expval(qml.Z(0))

    with pytest.raises(qml.exceptions.DeviceError):
        accelerate(qnode(noisy))(W)
    with pytest.raises(qml.exceptions.WireError):
        accelerate(qnode(gates, 1))(X, W)
    with pytest.raises(TypeError, match="module, a QNode or a function"):
        accelerate("model")


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("measure", [qml.probs, lambda: qml.expval(qml.Z(1))])
def test_a_checkpoint_repeats_its_circuit_on_the_engine(reentrant, measure, executions):
    node = ending_in(measure, lambda x: qml.IQPEmbedding(x, [0, 1]))
    model = Net(lambda m, x: checkpoint(node, x, m.w, use_reentrant=reentrant), w=angles(2))
    (expected,) = torch.autograd.grad(node(X, model.w).sin().sum(), model.w)
    executions.clear()
    accelerate(model)(X).sin().sum().backward()
    assert_close(model.w.grad, expected)
    assert not executions


def test_third_derivatives():
    def derivative(circuit):
        x = X.double().requires_grad_()
        value = circuit(x, W.double())[1]
        for _ in range(3):
            (value,) = torch.autograd.grad(value.square().sum(), x, create_graph=True)
        return value

    assert_close(derivative(accelerate(qnode(gates))), derivative(qnode(gates)))


def test_torch_func():
    def hessians(circuit):
        hessian = torch.func.hessian(lambda x: circuit(x, W.double())[1])
        return torch.vmap(hessian)(X.double()), torch.func.grad(lambda w: circuit(X, w)[0].sum())(W)

    assert_close(hessians(accelerate(qnode(gates))), hessians(qnode(gates)))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "build",
    [
        lambda: accelerate(nn.Sequential(nn.Linear(2, 2), torch_layer())),
        lambda: as_layer(torch_layer()),
        lambda: as_layer(torch_layer(), static=True),
        lambda: as_layer(torch_layer(Squashing)),
        lambda: QuantumEncodingLayer(2, 2),
    ],
)
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad])
def test_a_traced_module_follows_its_inputs_and_weights(build, mode):
    model = build()
    with mode():
        traced = torch.jit.trace(model, X)
    for parameter in model.parameters():
        parameter.data += 0.3
    assert_close(traced(-2 * X), model(-2 * X))
    slopes = [torch.autograd.grad(m(X).sum(), list(model.parameters())) for m in (traced, model)]
    assert_close(*slopes)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("wrap", [accelerate, as_layer])
def test_torch_compile(wrap):
    model = nn.Sequential(nn.Linear(2, 2), wrap(torch_layer()))
    compiled = torch.compile(model, backend="eager")
    for rows in (X, -X):
        assert_close(compiled(rows), model(rows))


@pytest.mark.filterwarnings("ignore")
def test_torch_export():
    model = accelerate(nn.Sequential(nn.Linear(2, 2), torch_layer()))
    assert_close(torch.export.export(model, (X,)).module()(-X), model(-X))
    with pytest.raises(RuntimeError, match="export a plain TorchLayer"):
        torch.export.export(as_layer(torch_layer()), (X,))


@pytest.mark.parametrize("device", ["default.qubit", "lightning.qubit", "default.mixed"])
@pytest.mark.parametrize("method", ["best", "parameter-shift"])
@pytest.mark.parametrize("rows", [X, X[0], X.double()])
def test_results_have_the_dtype_that_the_device_gives(device, method, rows):
    node = qml.QNode(gates, qml.device(device, wires=2), diff_method=method)
    assert_same(accelerate(node)(rows, W), node(rows, W))


@pytest.mark.parametrize("measure", [qml.probs, lambda: qml.expval(qml.Z(1))])
@pytest.mark.parametrize("wrap", [accelerate, as_layer])
def test_results_may_be_changed_in_place(measure, wrap):
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, [0, 1])
        qml.BasicEntanglerLayers(weights, [0, 1])
        return measure()

    def gradient(run):
        outputs = run(X.double())
        kept = outputs[:2]
        kept /= outputs.sum()
        return torch.autograd.grad(outputs.relu_().square().sum(), layer.weights)

    layer = qml.qnn.TorchLayer(qnode(circuit), {"weights": (2, 2)}).double()
    expected = gradient(layer)
    assert_close(gradient(accelerate(lambda x: layer.qnode(x, layer.weights))), expected)
    assert_close(gradient(wrap(layer)), expected)


@pytest.mark.parametrize("measure", [lambda: qml.density_matrix(0), lambda: qml.expval(qml.Z(0))])
def test_a_transform_that_empties_its_tape_loses_no_gate(measure):
    node = qml.transforms.merge_rotations(
        qnode(lambda w: (qml.RY(w[0], 0), qml.RY(w[1], 0), measure())[-1])
    )
    assert_same(accelerate(node)(W), node(W))
