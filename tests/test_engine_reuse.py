"""No change to what a circuit reads goes unseen, and a static one is not called again."""

import functools
import math
import sys
import types

import numpy as np
import pennylane as qml
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from circuits import N_FEATURES, N_WEIGHTS, oracle, random_qnode, uniform
from hqnn_forge import as_layer, diagnostics, encoding, kernels
from hqnn_forge._engine import circuit_of
from hqnn_forge._engine.trace import functions, plans
from hqnn_forge.noise import apply_depolarizing_noise

X = torch.tensor([[0.3, -1.1], [0.9, 0.4], [-2.0, 0.7]], dtype=torch.float64)
TILT = 0.2
SETTINGS = types.ModuleType("settings")


def layer_of(function, static=False):
    torch.manual_seed(0)
    qnode = qml.QNode(function, qml.device("default.qubit", wires=2))
    return as_layer(qnode, {"weights": (2,)}, static=static).double()


def after_gates(more):
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, [0, 1])
        qml.RY(weights[0], 0)
        qml.CRX(weights[1], [0, 1])
        more()
        return qml.expval(qml.Z(0) @ qml.X(1) + 0.5 * qml.Z(1))

    return layer_of(circuit)


def assert_follows_pennylane(layer):
    """Often enough for a trace to be kept, and then used."""
    expected = torch.stack([layer.qnode(row, layer.weights) for row in X])
    (slope,) = torch.autograd.grad(expected.sum(), layer.weights)
    for _ in range(3):
        found = layer(X)
        torch.testing.assert_close(found, expected)
        torch.testing.assert_close(torch.autograd.grad(found.sum(), layer.weights)[0], slope)
    return expected


@pytest.fixture
def is_reused(monkeypatch):
    calls, record = [], functions.record
    monkeypatch.setattr(functions, "record", lambda *a, **k: calls.append(1) or record(*a, **k))

    def is_reused(run):
        run(), run(), calls.clear(), run()
        return not calls

    return is_reused


def closure_variable(patch):
    angle = 0.2

    def change():
        nonlocal angle
        angle = 1.3

    return lambda: qml.RY(angle, 1), change


def global_in_a_helper(patch):
    def helper():
        [qml.RY(TILT, wire) for wire in (0, 1)]

    return lambda: helper(), lambda: patch.setattr(sys.modules[__name__], "TILT", 1.3)


def nested_container(patch):
    plan = {"gates": [("RY", [1])]}

    def gates():
        for name, wires in plan["gates"]:
            getattr(qml, name)(0.4, wires)

    return gates, lambda: plan["gates"][0][1].__setitem__(0, 0)


def dictionary_method(patch):
    options = {}
    return lambda: qml.RY(options.get("angle", 0.2), 1), lambda: options.update(angle=1.3)


def array_entry(patch):
    matrix = np.eye(2)
    return lambda: qml.QubitUnitary(matrix, 1), lambda: np.copyto(matrix, [[0, 1], [1, 0]])


def module_attribute(patch):
    patch.setattr(SETTINGS, "angle", 0.2, raising=False)
    return lambda: qml.RY(SETTINGS.angle, 1), lambda: patch.setattr(SETTINGS, "angle", 1.3)


class Owner(torch.nn.Module):
    depth = 1

    @property
    def angle(self):
        return math.pi / (2 + self.depth)

    def gate(self):
        qml.RY(self.angle, 1)

    def gates(self):
        self.gate()


def property_of_a_module(patch):
    owner = Owner()
    return owner.gates, lambda: setattr(owner, "depth", 5)


def class_attribute(patch):
    return Owner().gates, lambda: patch.setattr(Owner, "depth", 5)


def replaced_method(patch):
    return Owner().gates, lambda: patch.setattr(Owner, "gate", lambda self: qml.H(1))


def default_argument(patch):
    def gate(angle=0.2):
        qml.RY(angle, 1)

    return gate, lambda: setattr(gate, "__defaults__", (1.3,))


def function_attribute(patch):
    def holder():
        pass

    holder.angle = 0.2
    return lambda: [qml.RY(f.angle, 1) for f in [holder]], lambda: setattr(holder, "angle", 1.3)


def partial_keyword(patch):
    gate = functools.partial(qml.RY, phi=0.2, wires=1)
    return gate, lambda: gate.keywords.update(phi=1.3)


def operator_data(patch):
    op = qml.RY(0.2, 1)
    return lambda: qml.apply(op), lambda: setattr(op, "data", (1.3,))


def patched_library(patch):
    return lambda: qml.SX(1), lambda: patch.setattr(qml, "SX", qml.H)


def wrapper_with_a_library_name(patch):
    angles = [0.2]

    @functools.wraps(math.sin)
    def sine(x):
        return angles[0]

    return lambda: qml.RY(sine(0), 1), lambda: angles.insert(0, 1.3)


def object_passed_on(patch):
    def gate(owner):
        qml.RY(owner.angle, 1)

    owner = Owner()
    return lambda: gate(owner), lambda: setattr(owner, "depth", 5)


def attribute_by_name(patch):
    owner, name = Owner(), "angle"
    return lambda: qml.RY(getattr(owner, name), 1), lambda: setattr(owner, "depth", 5)


def tensor_entry(patch):
    angles = torch.tensor([0.2], dtype=torch.float64)
    return lambda: qml.RY(angles[0].item(), 1), lambda: angles.fill_(1.3)


def environment_variable(patch):
    def gate():
        import os

        qml.RY(float(os.getenv("TILT", "0.2")), 1)

    return gate, lambda: patch.setenv("TILT", "1.3")


def own_operator(patch):
    class Tilt(qml.operation.Operation):
        @staticmethod
        def compute_decomposition(wires):
            return [qml.RY(TILT, wires)]

    return lambda: Tilt(wires=1), lambda: patch.setattr(sys.modules[__name__], "TILT", 1.3)


def operator_setting(patch):
    op = qml.PauliRot(0.7, "XY", [0, 1])
    return lambda: qml.apply(op), lambda: op.hyperparameters.update(pauli_word="ZY")


def tensor_in_a_template(patch):
    factors = torch.tensor([0.2, 0.5], dtype=torch.float64)

    def gate():
        qml.ApproxTimeEvolution(qml.Hamiltonian(factors, [qml.X(0), qml.Y(1)]), 0.9, 1)

    return gate, lambda: factors.fill_(1.3)


SOURCES = [
    closure_variable, global_in_a_helper, nested_container, dictionary_method, array_entry,
    module_attribute, property_of_a_module, class_attribute, replaced_method, default_argument,
    function_attribute, partial_keyword, operator_data, patched_library,
    wrapper_with_a_library_name, object_passed_on, attribute_by_name, tensor_entry,
    environment_variable, own_operator, operator_setting, tensor_in_a_template,
]  # fmt: skip


@pytest.mark.parametrize("source", SOURCES)
def test_a_change_shows_in_the_next_call(source, monkeypatch):
    more, change = source(monkeypatch)
    layer = after_gates(more)
    before = assert_follows_pennylane(layer)
    change()
    assert not torch.allclose(assert_follows_pennylane(layer), before)


@pytest.mark.parametrize("read", [float, torch.Tensor.item, lambda w: 1.0 if w > 3 else 2.0])
def test_a_circuit_that_reads_a_weights_value_follows_it(read):
    def circuit(inputs, weights):
        qml.RX(inputs[0], 0)
        qml.RY(weights[0], 0)
        qml.RY(read(weights[1].detach()), 0)
        return qml.expval(qml.Z(0))

    layer = layer_of(circuit)
    for value in (0.5, 4.0):
        layer.weights.data.fill_(value)
        assert_follows_pennylane(layer)


@pytest.mark.parametrize("draw", [np.random.randint, np.random.default_rng(0).integers])
def test_a_random_circuit_stays_random(draw):
    layer = after_gates(lambda: qml.RY(float(draw(2)), 1))
    assert len({layer(X[:1]).item() for _ in range(40)}) == 2


def test_a_function_with_an_effect_has_it_at_every_call():
    ran = [False]

    def note():
        ran[0] = True

    layer = after_gates(note)
    for _ in range(5):
        ran[0] = False
        layer(X)
        assert ran[0]


def test_a_circuit_that_prints_prints_at_every_call(capsys):
    layer = after_gates(lambda: print("called"))
    for _ in range(4):
        layer(X)
        assert "called" in capsys.readouterr().out


def test_an_equal_array_does_not_stand_for_one_that_has_changed_since():
    def measuring(matrix):
        def circuit(inputs, weights):
            qml.Rot(inputs[0], weights[0], weights[1], 0)
            return qml.expval(qml.Hermitian(matrix, 0))

        return layer_of(circuit)

    first, second = np.diag([1.0, 2.0]), np.diag([1.0, 2.0])
    assert_follows_pennylane(measuring(first))
    first *= 3
    assert_follows_pennylane(measuring(second))


@given(st.lists(st.sampled_from([0.0, 0.1, 0.3]), min_size=4, max_size=8))
def test_each_level_of_noise_has_its_own_trace(levels):
    layer = encoding.QuantumEncodingLayer(2, 1).double()
    for level in levels:
        with apply_depolarizing_noise(layer, level, position="end"):
            noisy = layer(X)
        torch.testing.assert_close(noisy, (1 - 4 * level / 3) * layer(X))


@pytest.mark.parametrize(
    "name", ["QuantumEncoding", "IQPEncoding", "AmplitudeEncoding", "IsingEncoding"]
)
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_a_layer_is_traced_once_in_any_mode(name, mode, is_reused):
    layer = getattr(encoding, f"{name}Layer")(2, 7).double()
    X = uniform(3, layer.n_features)
    with mode():
        first = layer(X)
        assert is_reused(lambda: layer(X))
        assert is_reused(lambda: kernels.encoded_density_matrices(X, layer, noise_level=0.1))
    torch.testing.assert_close(layer(X), first.clone())
    assert layer(X).requires_grad


def test_a_kept_trace_does_not_hold_the_callers_tensors():
    layer, rows = after_gates(lambda: None), X.clone()
    assert_follows_pennylane(layer)
    (expected,) = torch.autograd.grad(layer(rows).sum(), layer.weights)
    total = layer(rows).sum()
    rows.zero_()
    torch.testing.assert_close(torch.autograd.grad(total, layer.weights)[0], expected)


def test_a_deeper_circuit_is_not_traced_more_often(monkeypatch):
    calls, record = [], functions.record
    monkeypatch.setattr(functions, "record", lambda *a, **k: calls.append(1) or record(*a, **k))
    counts = []
    for n_layers in (170, 680):
        calls.clear()
        layer = encoding.IQPEncodingLayer(2, n_layers).qlayer
        qnode = qml.QNode(functools.partial(layer.qnode.func), layer.qnode.device)
        twin = as_layer(qnode, {"weights": layer.weights.shape})
        diagnostics.entangling_capability(twin, 3000)
        counts.append(len(calls))
    assert counts[0] == counts[1]


HAMILTONIAN = qml.dot([1.0, 0.05], [qml.X(1), qml.Z(1)])


@pytest.mark.parametrize(
    "more",
    [
        lambda: qml.QDrift(HAMILTONIAN, 0.9, n=5),
        lambda: qml.adjoint(getattr(qml, "QDrift")(HAMILTONIAN, 0.9, n=5)),  # noqa: B009
    ],
)
def test_a_template_with_its_own_generator_is_drawn_for_each_row(more):
    rows = X[:1].expand(60, -1)
    assert len(after_gates(more)(rows).round(decimals=9).unique()) > 1


@pytest.mark.parametrize(
    "jittered",
    [lambda x, noise: x + noise, lambda x, noise: x + torch.from_numpy(np.array(noise))],
)
def test_random_numbers_are_noticed_also_after_a_batch_without_them(jittered):
    rng, spreads = np.random.default_rng(0), [0.0]

    def circuit(inputs, weights):
        qml.RY(jittered(inputs[0], rng.normal(0, spreads[-1])), 0)
        return qml.expval(qml.Z(0))

    layer, rows = layer_of(circuit), torch.zeros(6, 1)
    assert len(layer(rows).unique()) == 1
    spreads.append(0.5)
    assert len(layer(rows).unique()) == 6


def test_a_function_is_called_once_a_batch_and_its_templates_are_opened_once(monkeypatch):
    calls = []
    layer = after_gates(lambda: calls.append(qml.IQPEmbedding(X[0], [0, 1])))
    assert_follows_pennylane(layer)
    monkeypatch.delattr(plans, "lower")
    calls.clear()
    layer(X), layer(-X[:2])
    assert len(calls) == 2


def test_a_static_circuit_still_trains_a_tensor_in_its_closure():
    shift = torch.tensor(0.4, dtype=torch.float64, requires_grad=True)

    def circuit(inputs, weights):
        qml.RY(inputs[0] + shift, 0)
        return qml.expval(qml.Z(0))

    layer = layer_of(circuit, static=True)
    for _ in range(3):
        shift.data += 0.1
        (slope,) = torch.autograd.grad(layer(X).sum(), shift)
        torch.testing.assert_close(slope, -(X[:, 0] + shift).sin().sum())


class Reversed(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x.view_as(x))
    backward = staticmethod(lambda ctx, slope: -slope)


@pytest.mark.parametrize("static", [False, True])
def test_an_autograd_function_in_the_circuit_keeps_its_gradient(static):
    def circuit(inputs, weights):
        qml.RX(inputs[0], 0)
        qml.RX(Reversed.apply(weights)[0], 0)
        return qml.expval(qml.Z(0))

    assert_follows_pennylane(layer_of(circuit, static))


def test_a_state_that_loses_its_norm_is_still_refused(is_reused):
    def circuit(inputs, weights):
        qml.AmplitudeEmbedding(inputs, 0)
        qml.RY(weights[0], 0)
        return qml.expval(qml.Z(0))

    layer, states = layer_of(circuit, static=True), X / X.norm(dim=1, keepdim=True)
    assert is_reused(lambda: layer(states))
    for rows in (X, X[:1]):
        with pytest.raises(ValueError, match="norm"):
            layer(rows)


def in_place(inputs, weights):
    angles = 2 * inputs
    first = angles[0]
    angles += weights
    return first


FORMULAS = {
    "a multiple": (lambda x, w: np.pi * x[0], True),
    "of weights alone": (lambda x, w: 2 * w[0] - w[1], True),
    "a product": (lambda x, w: (x * w).sum() + x[0] * x[1], True),
    "functions": (lambda x, w: torch.arccos(torch.tanh(x @ w)), True),
    "a choice": (lambda x, w: torch.where(x[0] > 0, w[0], w[1] * x[1]), True),
    "several results": (lambda x, w: (x + w).max(dim=0).values * x.unbind()[1], True),
    "a constant tensor": (lambda x, w: torch.tensor([0.5, 2.0], dtype=torch.float64) @ x, True),
    "detached": (lambda x, w: w[0].detach() * w[1], True),
    "in place": (in_place, False),
}


@pytest.mark.parametrize(("formula", "is_kept"), FORMULAS.values(), ids=FORMULAS)
def test_computed_angles_follow_new_values(formula, is_kept, is_reused):
    def circuit(inputs, weights):
        qml.AmplitudeEmbedding(inputs + weights, [0, 1], pad_with=0.5)
        qml.U3(weights[0], inputs[1], weights[1], 1)
        qml.CRY(formula(inputs, weights), [1, 0])
        return qml.expval(qml.Z(0) @ qml.X(1))

    layer = layer_of(circuit, static=True)
    assert is_reused(lambda: layer(X)) == is_kept
    layer.weights.data = torch.tensor([-0.4, 1.9], dtype=torch.float64)
    for rows in (-X[:1], 0.5 * X):
        rows.requires_grad_()
        results = layer(rows), torch.stack([layer.qnode(row, layer.weights) for row in rows])
        slopes = [torch.autograd.grad(r.square().sum(), (rows, layer.weights)) for r in results]
        torch.testing.assert_close(*results)
        torch.testing.assert_close(*slopes)


@pytest.mark.parametrize("seed", range(900, 924))
def test_a_kept_trace_of_a_generated_circuit_matches_default_qubit(seed, is_reused):
    qnode = random_qnode(seed, n_wires=1 + seed % 5)
    circuit = circuit_of(as_layer(qnode, {"weights": N_WEIGHTS}, static=True))
    is_reused(lambda: circuit.bind(uniform(3, N_FEATURES)))
    rows, W = uniform(5, N_FEATURES, seed=seed), uniform(1 + seed % 2 * 4, N_WEIGHTS, seed=1)
    found = circuit.bind(rows, {"weights": W}, wrt=["inputs", "weights"]).jacobian()
    slopes = torch.autograd.functional.jacobian(oracle(qnode), (rows[-1], W[-1]))
    expected = oracle(qnode)(rows[-1], W[-1]), torch.hstack(slopes)
    torch.testing.assert_close(tuple(part[-1] for part in found), expected, rtol=0, atol=1e-10)


def doubling(wrap):
    def circuit(inputs, weights):
        frequency = np.ones(2)
        for weight in weights:
            factor = wrap(frequency)
            frequency *= 2
            qml.AngleEmbedding(inputs * factor, [0, 1])
            qml.RY(weight, 0)
        return qml.expval(qml.Z(0))

    return circuit


@pytest.mark.parametrize("wrap", [torch.tensor, torch.as_tensor])
def test_an_array_that_the_function_goes_on_to_change(wrap):
    assert_follows_pennylane(layer_of(doubling(wrap), static=True))


@pytest.mark.parametrize("seed", range(4))
def test_angles_summed_in_float32_are_kept(seed, is_reused):
    matrix = np.random.default_rng(seed).normal(size=(128, 64)).astype(np.float32)

    def circuit(inputs, weights):
        for angle in inputs.float() @ torch.tensor(matrix):
            qml.RY(angle, 0)
        return qml.expval(qml.Z(0))

    layer, rows = layer_of(circuit, static=True), uniform(3, 128, seed=seed)
    assert is_reused(lambda: layer(rows))


def test_a_refused_batch_does_not_end_the_reuse(is_reused):
    def circuit(inputs, weights):
        qml.StatePrep(inputs, 1, validate_norm=True)
        return qml.expval(qml.Z(1))

    layer, states = layer_of(circuit, static=True), X / X.norm(dim=1, keepdim=True)
    layer(states)
    with pytest.raises(ValueError, match="norm"):
        layer(X)
    assert is_reused(lambda: layer(states))
