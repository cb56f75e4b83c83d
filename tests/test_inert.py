import numpy as np
import pennylane as qml
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from pennylane.tape import QuantumScript, make_qscript

from hqnn_forge import _core
from hqnn_forge.diagnostics import count_inert_parameters, count_inert_weights
from hqnn_forge.diagnostics._structure.inert import inert_entries


def leaf(values):
    return torch.tensor(values, dtype=torch.float64, requires_grad=True)


def angle():
    return leaf(0.3)


def z(wire=0):
    return qml.expval(qml.Z(wire))


def count(gates, *measurements):
    return count_inert_parameters(QuantumScript(gates, measurements or [z()]))


@pytest.mark.parametrize(
    ("measurement", "expected"),  # of a Rot on each of the wires 0 and 1
    [
        (z(), 4),
        (qml.var(2 * qml.Z(0)), 4),
        (qml.expval(qml.Z(0) + qml.Z(1)), 2),
        (qml.expval(qml.Z(0) @ qml.I(1)), 2),
        (qml.expval(qml.Z(0) @ qml.X(1)), 0),
        (qml.expval(qml.Y(0)), 3),
        (qml.expval(qml.Hermitian(np.diag([1.0, 3.0]), 0)), 4),
        (qml.expval(qml.Hermitian(np.ones((2, 2)), 0)), 3),
        (qml.expval(qml.Hermitian(leaf(np.eye(2)), 0)), 3),
        (qml.expval(qml.Projector([1] * 6, range(6))), 2),
        (qml.expval(qml.Hermitian(np.eye(128), range(7))), 0),
        (qml.probs(wires=0), 4),
        (qml.probs(), 2),
        (qml.probs(op=qml.X(0)), 3),
        (qml.sample(), 2),
        (qml.counts(wires=1), 4),
        (qml.state(), 0),
        (qml.density_matrix(0), 3),
        (qml.purity(1), 3),
    ],
)
def test_measurements(measurement, expected):
    assert count([qml.Rot(*leaf([1, 2, 3]), wires=w) for w in (0, 1)], measurement) == expected


@pytest.mark.parametrize(
    ("gate", "diagonal"),
    [
        (qml.CRZ(angle(), [0, 1]), True),
        (qml.ControlledPhaseShift(angle(), [0, 1]), True),
        (qml.IsingZZ(angle(), [0, 1]), True),
        (qml.MultiRZ(angle(), range(9)), True),
        (qml.PauliRot(angle(), "ZI", [0, 1]), True),
        (qml.adjoint(qml.RZ(angle(), 0)), True),
        (qml.pow(qml.RZ(angle(), 0), 3), True),
        (qml.ctrl(qml.RZ(angle(), 0), [1, 2, 3]), True),
        (qml.evolve(qml.Z(0), angle()), True),
        (qml.exp(qml.Z(0), 1j * angle()), True),
        (qml.T(0), True),
        (qml.CCZ([0, 1, 2]), True),
        (qml.Barrier([0, 1]), True),
        (qml.CRX(angle(), [1, 0]), False),
        (qml.PauliRot(angle(), "ZY", [0, 1]), False),
        (qml.U3(*leaf([0, 0, 0]), 0), False),
        (qml.SWAP([0, 1]), False),
        (qml.QFT(range(30)), False),
        (qml.PhaseDamping(angle(), 0), False),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_only_diagonal_gates_let_z_through(gate, diagonal):
    assert count([qml.RZ(angle(), 0), gate]) == diagonal * (1 + len(gate.data))


@pytest.mark.parametrize(
    ("entangler", "measured", "expected"),  # of a Rot on wire 1, which only the entangler reaches
    [
        (qml.CNOT([0, 1]), qml.Z(0), 3),
        (qml.CNOT([0, 1]), qml.X(0), 0),
        (qml.CNOT([1, 0]), qml.Z(0), 1),
        (qml.CZ([0, 1]), qml.Z(0), 3),
        (qml.CZ([0, 1]), qml.X(0), 1),
        (qml.CY([0, 1]), qml.Z(0), 0),
        (qml.CY([1, 2]), qml.X(0), 3),
    ],
)
def test_content_spreads_through_two_qubit_gates(entangler, measured, expected):
    assert count([qml.Rot(*leaf([1, 2, 3]), 1), entangler], qml.expval(measured)) == expected


def test_only_parameters_that_require_gradients_count():
    trainable = qml.numpy.array(0.1, requires_grad=True)
    assert count([qml.Rot(0.1, torch.tensor(0.2), angle(), 1), qml.RZ(trainable, 0)]) == 2


def test_templates_count_by_their_scalar_parameters_in_any_autograd_mode():
    weights = leaf(np.ones((2, 4, 3)))
    tape = QuantumScript([qml.StronglyEntanglingLayers(weights, list("abcd"))], [z("a")])
    for mode in (torch.enable_grad, torch.no_grad, torch.inference_mode):
        with mode():
            assert count_inert_parameters(tape) == count_inert_weights(tape, [weights]) == 8


@pytest.mark.parametrize("wires", [(), 1])
def test_a_global_phase_is_never_inert(wires):
    assert count([qml.GlobalPhase(angle(), wires)]) == 0


def test_a_mid_circuit_measurement_makes_its_wire_matter():
    def circuit():
        qml.RX(angle(), 1)
        outcome = qml.measure(1)
        qml.RX(angle(), 1)  # inert: nothing follows
        qml.cond(outcome, qml.RX)(angle(), 0)
        qml.cond(outcome, qml.RZ)(angle(), 0)  # inert: diagonal
        return z()

    assert count_inert_parameters(make_qscript(circuit)()) == 2


def test_postselection_makes_an_unmeasured_wire_matter():
    w = angle()
    gates = [qml.Hadamard(0), qml.CNOT([0, 1]), qml.RY(w, 1)]
    assert inert_entries(gates, [z()], [w]) == [True]
    assert inert_entries([*gates, qml.Projector([0], 1)], [z()], [w]) == [False]
    assert count([*gates, qml.exp(qml.Z(1), 2.0)]) == 0


@pytest.mark.parametrize("counter", [count_inert_parameters, lambda t: count_inert_weights(t, [])])
def test_bad_tapes_are_refused(counter):
    with pytest.raises(ValueError, match="broadcasting, got a batch of 2"):
        counter(QuantumScript([qml.RX(leaf([1, 2]), 0)], [z()]))
    with pytest.raises(ValueError, match="QubitChannel"):
        counter(QuantumScript([qml.QubitChannel([np.eye(2)], 0)], [z()]))
    with pytest.raises(TypeError, match="QuantumScript, got list"):
        counter([qml.X(0)])


@pytest.mark.parametrize(
    ("kind", "wires", "message"),
    [("CNOT", [0], "must have 2 wires"), ("MIXING", [2], "wire 2"), ("CNOT", [1, 1], "repeats")],
)
def test_the_core_checks_its_gates(kind, wires, message):
    with pytest.raises(ValueError, match=message):
        _core.inert_gates([(_core.GateKind[kind], wires)], [_core.Content.ANY] * 2)


class Opaque(torch.autograd.Function):
    forward = staticmethod(lambda ctx, value: value.flip(0))
    backward = staticmethod(lambda ctx, gradient: torch.zeros_like(gradient))


def filled_in_place(w):
    angles = torch.zeros(2, dtype=w.dtype)
    angles[0], angles[1] = w[0] ** 2, w[1]
    angles[0].relu_()
    return angles[0]


ANGLES = {  # an angle, and how many of four weights it depends on
    "product": (lambda w: w[0] * w[1], 2),
    "times zero": (lambda w: (torch.zeros(4) * w)[2], 1),
    "square": (lambda w: (w**2)[0], 1),
    "cosine": (lambda w: w.cos()[1:3].sum(), 2),
    "root": (lambda w: w.sqrt()[0], 1),
    "relu": (lambda w: w.relu()[0], 1),
    "clamp": (lambda w: w.clamp(0.5, 0.6)[0], 1),
    "clamp by a weight": (lambda w: w[:2].clamp(min=w[3])[0], 2),
    "abs": (lambda w: w.abs()[0], 1),
    "sign": (lambda w: w.sign().round()[0], 1),
    "where": (lambda w: torch.where(w[:2] > 0, w[:2], w[2:])[0], 2),
    "maximum": (lambda w: torch.maximum(w[0], w[1]), 2),
    "max": (lambda w: w[:3].max(), 3),
    "max along an axis": (lambda w: w.view(2, 2).max(0).values[0], 4),
    "sort": (lambda w: w[:3].sort().values[0], 3),
    "norm": (lambda w: w[:2].norm(), 2),
    "prod": (lambda w: w[:3].prod(), 3),
    "softmax": (lambda w: w[1:].softmax(0)[0], 3),
    "matrix row": (lambda w: (w.view(2, 2) @ torch.zeros(2, dtype=w.dtype))[0], 2),
    "matrix product": (lambda w: (torch.zeros(3, 2, dtype=w.dtype) @ w.view(2, 2))[0, 1], 2),
    "linear": (lambda w: torch.nn.functional.linear(w[None, :1], w[1:3, None], w[3])[0, 0], 3),
    "broadcast": (lambda w: (w[:2, None] * w[2:])[0].mean(), 3),
    "rearranged": (lambda w: torch.cat([w.flip(0), w]).float().view(4, 2).T.unbind()[1][0], 1),
    "indexed": (lambda w: w[[0, 2]].tanh().sum(), 2),
    "complex": (lambda w: (1j * w).exp().imag[0], 1),
    "in place": (filled_in_place, 1),
    "custom function": (lambda w: Opaque.apply(w[:2])[0], 2),
}


@pytest.mark.parametrize("name", ANGLES)
@pytest.mark.parametrize("values", [[0, 0, 0, 0], [-1, 2, -3, 4]])
def test_dependence_is_structural(name, values):
    function, n_used = ANGLES[name]
    w = leaf(values)
    tape = QuantumScript([qml.RX(function(w), 0), qml.RZ(w.sum(), 0)], [z()])
    assert count_inert_weights(tape, [w]) == 4 - n_used


def test_weights_gradients_and_hooks_are_left_alone():
    w, frozen, unused = leaf([1, 2, 3]), torch.ones(5), leaf([1, 2])
    live = (w * w)[[0]].sum()
    live.backward()  # which also frees what the graph had saved
    w.register_hook(lambda gradient: pytest.fail("a hook ran"))
    tape = QuantumScript([qml.RX(w[0] * w[0] * frozen[0], 0), qml.RX(w[1], 1)], [z()])
    with torch.autograd.set_detect_anomaly(True):
        assert count_inert_weights(tape, [w, frozen, unused, w]) == 4
    assert count_inert_weights(QuantumScript([qml.RX(live, 0)], [z()]), w) <= 2
    assert (w.tolist(), w.grad.tolist(), unused.grad) == ([1, 2, 3], [2, 0, 0], None)


def test_weights_may_be_computed_from_others():
    w = 2 * leaf([1, 2, 3])
    assert count_inert_weights(QuantumScript([qml.RX(w[0], 0)], [z()]), [w]) == 2
    view = w[1:]
    assert count_inert_weights(QuantumScript([qml.RX(view[0], 0)], [z()]), [view]) == 1


def test_weights_in_an_observable_are_live():
    w = leaf([0, 0, 0])
    tape = QuantumScript([], [qml.expval(qml.dot(w[:2], [qml.Z(0), qml.X(0)]))])
    assert count_inert_weights(tape, [w]) == 1


@pytest.mark.parametrize(
    "gate",
    [
        lambda w: qml.QubitUnitary(qml.matrix(qml.IsingXX(w[0], [0, 1])), [0, 1]),
        lambda w: qml.SpecialUnitary(w.expand(15), [0, 1]),
        lambda w: qml.StatePrep(torch.cat([w.cos(), w.sin()]), 0),
    ],
)
@pytest.mark.filterwarnings("ignore:The two-qubit decomposition")
def test_a_decomposition_that_looks_at_values_hides_no_weight(gate):
    w = leaf([0])
    assert count_inert_weights(QuantumScript([gate(w)], [z()]), [w]) == 0


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("function", [lambda w: w[0], lambda w: 2 * w[0]])
def test_a_tape_built_without_autograd_is_refused(mode, function):
    w = leaf([1])
    with mode(), pytest.raises(ValueError, match="autograd off"):
        count_inert_weights(QuantumScript([qml.RX(function(w), 0)], [z()]), [w])


GATES = [qml.RX, qml.RZ, qml.Rot, qml.PhaseShift, qml.Hadamard, qml.S, qml.CNOT, qml.CNOT, qml.CZ]
GATES += [qml.CRZ, qml.CRY, qml.IsingZZ, qml.IsingXY, qml.SWAP, qml.CCZ, qml.Toffoli]
WIRES = [0, "a", 2, "b"]
MEASUREMENTS = [
    z(0),
    z("a"),
    qml.var(qml.X(2)),
    qml.probs([0, "b"]),
    qml.expval(qml.Y(0) @ qml.Z(2)),
]


@settings(max_examples=80)
@given(
    layout=st.lists(st.tuples(st.sampled_from(GATES), st.permutations(WIRES)), max_size=10),
    measurements=st.lists(st.sampled_from(MEASUREMENTS), min_size=1, max_size=2),
)
def test_whatever_is_counted_has_no_gradient_on_any_state(layout, measurements):
    rng = np.random.default_rng(0)
    w = leaf(rng.uniform(0, 6, (len(layout) + 1, 3)))
    state = rng.normal(size=(16, 2)) @ [1, 1j]
    gates = [
        gate(*angles[: gate.num_params], wires=wires[: gate.num_wires])
        for (gate, wires), angles in zip([(qml.Rot, WIRES), *layout], w, strict=True)
    ]
    tape = QuantumScript(gates, measurements)
    (inert,) = inert_entries(gates, measurements, [w])
    n_unused = w.numel() - sum(len(gate.data) for gate in gates)
    assert inert.sum() == count_inert_weights(tape, [w]) == count_inert_parameters(tape) + n_unused

    prepared = QuantumScript([qml.StatePrep(state, WIRES, normalize=True), *gates], measurements)
    (results,) = qml.execute([prepared], qml.device("default.qubit"), "backprop", interface="torch")
    outputs = torch.hstack(results if isinstance(results, tuple) else [results])
    (gradient,) = torch.autograd.grad(outputs, w, torch.tensor(rng.normal(size=len(outputs))))
    np.testing.assert_allclose(gradient[inert], 0, atol=1e-13)
