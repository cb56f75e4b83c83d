"""Generated circuits, and `default.qubit` with backpropagation as their oracle."""

import numpy as np
import pennylane as qml
import torch
from scipy.stats import unitary_group

N_FEATURES, N_WEIGHTS = 3, 6
LABELS = ["a", 3, "ancilla", 0, 7, 1, "z", 9]
PLAIN = """RX RY RZ PhaseShift Rot U1 U2 U3 Hadamard PauliX PauliY PauliZ S T SX CNOT CZ CY CH SWAP
    ISWAP SISWAP ECR CRX CRY CRZ CRot ControlledPhaseShift CPhaseShift01 IsingXX IsingYY IsingZZ
    IsingXY PSWAP SingleExcitation SingleExcitationPlus SingleExcitationMinus FermionicSWAP Toffoli
    CSWAP CCZ DoubleExcitation OrbitalRotation""".split()  # noqa: SIM905
ANGLES = [
    lambda x, w, i, j: w[i],
    lambda x, w, i, j: w[i],
    lambda x, w, i, j: x[j],
    lambda x, w, i, j: x[..., j] * w[i],
    lambda x, w, i, j: torch.sin(w[i] * w[i - 1]) + x[j] / 2,
    lambda x, w, i, j: torch.tensor(0.1 * i + j, dtype=torch.float64),
]


def _gate(rng, wires):
    def pick(count):
        return [wires[i] for i in rng.permutation(len(wires))[:count]]

    def angle():
        form, i, j = rng.choice(ANGLES), int(rng.integers(N_WEIGHTS)), int(rng.integers(N_FEATURES))
        return lambda x, w: form(x, w, i, j)

    some, t = pick(rng.integers(1, min(len(wires), 4) + 1)), angle()
    word = "".join(rng.choice(list("XYZI"), len(some)))
    matrix = unitary_group.rvs(2 ** len(some), random_state=rng)
    special = [
        lambda x, w: qml.MultiRZ(t(x, w), some),
        lambda x, w: qml.PauliRot(t(x, w), word, some),
        lambda x, w: qml.GlobalPhase(t(x, w)),
        lambda x, w: qml.QubitUnitary(matrix, some),
        lambda x, w: qml.DiagonalQubitUnitary(np.exp(1j * matrix[0].real), some),
        lambda x, w: (
            qml.ctrl(qml.RY(t(x, w), some[0]), some[1:]) if some[1:] else qml.RY(0.4, some)
        ),
        lambda x, w: qml.QFT(some),
        lambda x, w: qml.StronglyEntanglingLayers(w[:3].expand(1, len(some), 3), some),
        lambda x, w: qml.IQPEmbedding(x[: len(some)], some[:3]),
        lambda x, w: qml.Barrier(some),
    ]
    if rng.random() < 0.25:
        return rng.choice(special)
    kinds = [getattr(qml, name) for name in PLAIN if getattr(qml, name).num_wires <= len(wires)]
    kind = kinds[rng.integers(len(kinds))]
    own, angles = pick(kind.num_wires), [angle() for _ in range(kind.num_params)]
    wrap = qml.adjoint if rng.random() < 0.2 else lambda op: op
    return lambda x, w: wrap(kind(*(a(x, w) for a in angles), wires=own))


def _measurements(rng, wires, pauli_only):
    a, b = wires[0], wires[-1]
    paulis = [
        lambda: qml.expval(qml.Z(a)),
        lambda: qml.expval(qml.Y(b)),
        lambda: qml.expval(qml.prod(*(qml.X(w) if w == a else qml.Y(w) for w in wires))),
        lambda: qml.expval(qml.Hamiltonian([0.5, -1.5, 2.0], [qml.X(a), qml.Z(b), qml.I(a)])),
    ]
    others = [
        lambda: qml.probs(wires=[b, a][: len(wires)]),
        qml.probs,
        lambda: qml.var(qml.X(b)),
        lambda: qml.expval(qml.Hermitian(np.array([[1, 2 - 1j], [2 + 1j, -3]]), a)),
        lambda: qml.expval(qml.Projector([1], b)),
    ]
    return rng.choice(paulis if pauli_only else paulis + others, rng.integers(1, 4))


def random_qnode(seed, n_wires, device="default.qubit"):
    """A circuit over most of PennyLane's gates and measurements, on named wires."""
    rng = np.random.default_rng(seed)
    wires = LABELS[:n_wires]
    gates = [_gate(rng, wires) for _ in range(rng.integers(4, 14))]
    measurements = _measurements(rng, wires, pauli_only=rng.random() < 0.5)
    embedded = wires[::-1][:2] if n_wires > 1 and rng.random() < 0.25 else None

    def circuit(inputs, weights):
        if embedded:
            qml.AmplitudeEmbedding(inputs, embedded, pad_with=0.25)
        for wire in wires:
            qml.RY(weights[0], wire)
        for gate in gates:
            gate(inputs, weights)
        return [measure() for measure in measurements]

    return qml.QNode(circuit, qml.device(device, wires=wires, seed=None), interface="torch")


def oracle(qnode, state=False):
    """The QNode on `default.qubit`, as a function of one row that returns a flat tensor."""

    def circuit(*arguments):
        measurements = qnode.func(*arguments)
        if not state:
            return measurements
        for measurement in measurements:
            qml.QueuingManager.remove(measurement)
        return [qml.state()]

    device = qml.device("default.qubit", wires=qnode.device.wires, seed=None)
    plain = qml.QNode(circuit, device, interface="torch", diff_method="backprop")
    return lambda *arguments: torch.hstack([r.reshape(-1) for r in plain(*arguments)])


def uniform(*shape, seed=0):
    return torch.tensor(np.random.default_rng(seed).uniform(-3, 3, shape))
