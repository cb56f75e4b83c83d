"""Derivatives of every order and mode run on the engine, and agree with `default.qubit`."""

import pennylane as qml
import pytest
import torch
from torch.autograd import forward_ad, functional
from torch.func import grad, hessian, jacfwd, jacrev, vmap
from torch.testing import assert_close

from circuits import N_FEATURES, N_WEIGHTS, oracle, random_qnode, uniform
from hqnn_forge import accelerate, as_layer

CLOSE = {"rtol": 1e-8, "atol": 1e-9}


@pytest.fixture
def forbid_pennylanes_gates(monkeypatch):
    def refuse(*_arguments, **_options):
        raise AssertionError("PennyLane ran a circuit")

    def forbid():
        monkeypatch.setattr(qml.devices.qubit, "apply_operation", refuse)
        for device in (qml.devices.DefaultQubit, qml.devices.DefaultMixed):
            monkeypatch.setattr(device, "execute", refuse)

    return forbid


def third_derivatives(forward, leaves):
    """Each order is differentiated through a function of the last, and by all the leaves."""
    found, value = [], forward().sin().sum()
    for _ in range(3):
        found += torch.autograd.grad(value, leaves, create_graph=True, materialize_grads=True)
        value = sum((slope + 0.3).cos().sum() for slope in found[-len(leaves) :])
    return found


@pytest.mark.parametrize("seed", range(300, 316))
def test_third_derivatives_of_generated_circuits(seed, forbid_pennylanes_gates):
    qnode = random_qnode(seed, n_wires=1 + seed % 4)
    layer = as_layer(qnode, {"weights": N_WEIGHTS}).double()
    X = uniform(2, N_FEATURES, seed=seed).requires_grad_()
    leaves = [X, layer.weights]
    rows = lambda: torch.stack([oracle(qnode)(x, layer.weights) for x in X])  # noqa: E731
    expected = third_derivatives(rows, leaves)
    forbid_pennylanes_gates()
    assert_close(third_derivatives(lambda: layer(X), leaves), expected, **CLOSE)


def angles(z):
    qml.RY(z[0], 0)
    qml.Rot(z[1], z[2], z[0] * z[3], 1)
    qml.CRX(z[3], [0, 1])
    qml.IsingXY(z[1], [1, 0])


def loaded(z):
    qml.StatePrep(z / z.square().sum().sqrt(), [0, 1])
    angles(z.flip(0))


def noisy(z):
    angles(z)
    qml.AmplitudeDamping(0.2, 0)
    qml.RX(z[2], 0)


def paulis():
    return qml.expval(qml.Z(0) @ qml.X(1) + 0.5 * qml.Y(0) + qml.I(1))


CIRCUITS = {
    "expectation": ("default.qubit", angles, paulis),
    "probabilities": ("default.qubit", angles, lambda: qml.probs([1])),
    "state": ("default.qubit", loaded, qml.state),
    "loaded state": ("default.qubit", loaded, paulis),
    "noise": ("default.mixed", noisy, paulis),
}
V = torch.tensor([0.3, -0.8, 0.5, 1.1], dtype=torch.float64)


def forward_over_reverse(f):
    def run(z):
        with forward_ad.dual_level():
            dual = forward_ad.make_dual(z.clone().requires_grad_(), V)
            return forward_ad.unpack_dual(torch.autograd.grad(f(dual), dual)[0]).tangent

    return run


def hessian_by_autograd(f, z):
    return functional.hessian(f, z, create_graph=True)


def third_by_autograd(f, z):
    return functional.jacobian(lambda z: hessian_by_autograd(f, z), z)


def vectorised(f, **options):
    return lambda z: functional.hessian(f, z, vectorize=True, **options)


# A way to differentiate, and the same by plain backward passes.
MODES = {
    "hessian": (hessian, hessian_by_autograd),
    "jacrev of jacrev": (lambda f: jacrev(jacrev(f)), hessian_by_autograd),
    "jacrev of jacfwd": (lambda f: jacrev(jacfwd(f)), hessian_by_autograd),
    "jacfwd of jacfwd": (lambda f: jacfwd(jacfwd(f)), hessian_by_autograd),
    "three forward": (lambda f: jacfwd(jacfwd(jacfwd(f))), third_by_autograd),
    "forward, forward, reverse": (lambda f: jacfwd(jacfwd(grad(f))), third_by_autograd),
    "reverse, forward, reverse": (lambda f: jacrev(hessian(f)), third_by_autograd),
    "hessian of rows": (
        lambda f: lambda z: vmap(hessian(f))(torch.stack([V, z]))[1],
        hessian_by_autograd,
    ),
    "dual numbers": (forward_over_reverse, lambda f, z: hessian_by_autograd(f, z) @ V),
    "vectorised": (vectorised, hessian_by_autograd),
    "vectorised forward": (
        lambda f: vectorised(f, outer_jacobian_strategy="forward-mode"),
        hessian_by_autograd,
    ),
    "through a vectorised one": (
        lambda f: lambda z: functional.jacobian(vectorised(f, create_graph=True), z),
        third_by_autograd,
    ),
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", CIRCUITS)
def test_every_mode_of_differentiation(name, mode, forbid_pennylanes_gates):
    (device, gates, measure), (ours, by_autograd) = CIRCUITS[name], MODES[mode]

    @qml.qnode(qml.device(device, wires=2))
    def circuit(z):
        gates(z)
        return measure()

    def cost(qnode):
        return lambda z: (qnode(z) * (1 + 2j)).real.flatten().cumsum(0).sin().sum()

    z, fast = uniform(4), cost(accelerate(circuit))
    expected = by_autograd(cost(circuit), z)
    forbid_pennylanes_gates()
    assert_close(ours(fast)(z), expected, **CLOSE)


def test_a_sixth_derivative_has_its_closed_form():
    @accelerate
    @qml.qnode(qml.device("default.qubit", wires=1))
    def cosine(angle):
        qml.RX(angle, 0)
        qml.RX(angle, 0)
        return qml.expval(qml.Z(0))

    angle = torch.tensor(0.4, dtype=torch.float64, requires_grad=True)
    value = cosine(angle)
    for _ in range(6):
        (value,) = torch.autograd.grad(value, angle, create_graph=True)
    assert_close(value, -(2**6) * (2 * angle).cos())
