"""Operators and templates beyond the usual gates, each of one weight `t` and one input `x`."""

import numpy as np
import pennylane as qml
from scipy.stats import unitary_group

U = unitary_group.rvs(4, random_state=0)


def hamiltonian():
    return qml.dot([0.7, 0.2, -0.4], [qml.X(0) @ qml.Z(1), qml.Y(1), qml.Z(0)])


def word():
    return qml.Y(0) @ qml.X(1)


GATES = {
    "exp": lambda t, x: qml.exp(word(), -1j * t),
    "exp of an input": lambda t, x: qml.exp(word(), -0.5j * x),
    "exp of a scaled word": lambda t, x: qml.exp(0.3 * word(), 1j * t),
    "fixed exp": lambda t, x: qml.exp(word(), -0.3j),
    "fixed exp of a sum": lambda t, x: qml.exp(hamiltonian(), -0.3j),
    "evolve": lambda t, x: qml.evolve(0.7 * word(), t),
    "evolve a sum": lambda t, x: qml.evolve(hamiltonian(), t),
    "fixed evolve": lambda t, x: qml.evolve(hamiltonian(), 0.4),
    "Trotter": lambda t, x: qml.TrotterProduct(hamiltonian(), t, n=2, order=2),
    "fixed Trotter": lambda t, x: qml.TrotterProduct(hamiltonian(), 0.6, n=3, order=4),
    "approximate evolution": lambda t, x: qml.ApproxTimeEvolution(hamiltonian(), t, 2),
    "commuting evolution": lambda t, x: qml.CommutingEvolution(
        qml.Hamiltonian([1.0, -0.5], [word(), qml.X(0) @ qml.Y(1)]), t
    ),
    "FlipSign on one wire": lambda t, x: qml.FlipSign([0], [0]),
    "FlipSign of one": lambda t, x: qml.FlipSign(1, [1]),
    "FlipSign": lambda t, x: qml.FlipSign([1, 0], [0, 1]),
    "product": lambda t, x: qml.prod(qml.X(0), qml.RX(t, 0), qml.RY(x, 1)),
    "square": lambda t, x: qml.pow(qml.CRX(t, [0, 1]), 2),
    "root of a fixed gate": lambda t, x: qml.pow(qml.SWAP([0, 1]), 0.5),
    "unitary": lambda t, x: qml.QubitUnitary(U, [0, 1]),
    "unitary controlled on zero": lambda t, x: qml.ControlledQubitUnitary(
        np.array([[0, 1j], [1j, 0]]), [0, 1], control_values=[0]
    ),
    "diagonal": lambda t, x: qml.DiagonalQubitUnitary(np.exp(1j * np.arange(4)), [0, 1]),
    "PauliRot": lambda t, x: qml.PauliRot(t * x, "XY", [0, 1]),
    "U3": lambda t, x: qml.U3(t, x, 0.3, 1),
    "Rot": lambda t, x: qml.Rot(t, 0.3, x, 1),
    "PCPhase": lambda t, x: qml.PCPhase(t, 3, [0, 1]),
    "IsingXY": lambda t, x: qml.IsingXY(t + x, [0, 1]),
    "global phase": lambda t, x: qml.GlobalPhase(t),
    "QFT": lambda t, x: qml.QFT([0, 1]),
    "Grover": lambda t, x: qml.GroverOperator([0, 1]),
    "permutation": lambda t, x: qml.Permute([1, 0], [0, 1]),
    "reflection": lambda t, x: qml.Reflection(qml.Hadamard(0), t),
    "Select": lambda t, x: qml.Select([qml.RX(t, 1), qml.RY(x, 1)], control=[0]),
    "change of basis": lambda t, x: qml.change_op_basis(qml.H(0), qml.RZ(t, 0)),
    "random layers": lambda t, x: qml.RandomLayers(qml.math.stack([t, x, t])[None], [0, 1]),
}
WRAPPERS = {
    "alone": lambda op: op,
    "inverted": qml.adjoint,
    "controlled": lambda op: qml.ctrl(op, 2),
    "controlled on zero": lambda op: qml.ctrl(op, 2, control_values=[0]),
}


def circuit_with(gate, wrapper, midway=False):
    def circuit(inputs, weights):
        for wire in range(3):
            qml.RY(inputs[..., wire] + weights[1], wire)
        WRAPPERS[wrapper](GATES[gate](weights[0], inputs[..., 0]))
        if midway:
            qml.cond(qml.measure(1), qml.S)(0)
        return [qml.expval(qml.Z(0) + 0.5 * qml.Y(1)), qml.expval(qml.X(0) @ qml.X(2))]

    return qml.QNode(circuit, qml.device("default.qubit"))
