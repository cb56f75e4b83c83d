"""Plain `TorchLayer`s as people write them, and plain PennyLane, a row at a time, as the oracle."""

from dataclasses import dataclass, field

import numpy as np
import pennylane as qml
import torch
from scipy import sparse

MATRIX = np.array([[1, 2 - 1j], [2 + 1j, -3]])


@dataclass
class Form:
    """`pure`: it has a state vector. `series`: its first output is a Fourier series in input 0."""

    circuit: object
    wires: object = 2
    device: str = "default.qubit"
    shapes: dict = field(default_factory=lambda: {"weights": 3})
    frozen: tuple = ()
    width: int = 2
    options: dict = field(default_factory=dict)
    transform: object = lambda qnode: qnode
    on_device: object = lambda device: device
    pure: bool = True
    series: bool = True
    equivalent: object = None  # for the oracle, where PennyLane cannot backpropagate

    def qnode(self, circuit, device, wires, **options):
        seed = {} if device == "default.qutrit" else {"seed": 0}
        device = self.on_device(qml.device(device, wires=wires, **seed))
        return self.transform(qml.QNode(circuit, device, **options))

    def layer(self):
        qnode = self.qnode(self.circuit, self.device, self.wires, **self.options)
        layer = qml.qnn.TorchLayer(qnode, self.shapes)
        for name in self.frozen:
            getattr(layer, name).requires_grad_(False)
        return layer


class Oracle:
    """A form's results for one row, as functions of its trainable weights, flattened."""

    def __init__(self, form, layer):
        self.form, self.weights = (
            form,
            {n: w.detach().double() for n, w in layer.named_parameters()},
        )
        self.names = [name for name in form.shapes if name not in form.frozen]
        self.flat = torch.cat([self.weights[name].detach().flatten() for name in self.names])
        tape = qml.tape.make_qscript(form.equivalent or form.circuit)(
            torch.ones(form.width).double(), **self.weights
        )
        used = tape.wires.tolist()
        used = sorted(used) if set(used) == set(range(len(used))) else used
        self.wires = qml.device("default.qubit", wires=form.wires).wires or used
        self.gives_probs = all(
            isinstance(m, qml.measurements.ProbabilityMP) for m in tape.measurements
        )

    def run(self, circuit, wires, row, flat):
        parts = flat.split([self.weights[name].numel() for name in self.names])
        given = {
            n: p.reshape(self.weights[n].shape) for n, p in zip(self.names, parts, strict=True)
        }
        device = self.form.device if self.form.device == "default.mixed" else "default.qubit"
        qnode = self.form.qnode(circuit, device, wires, diff_method="backprop")
        return qnode(row, **{name: w.detach() for name, w in self.weights.items()} | given)

    def outputs(self, row, flat):
        results = qml.pytrees.flatten(
            self.run(self.form.equivalent or self.form.circuit, self.form.wires, row, flat)
        )[0]
        return torch.hstack([torch.as_tensor(result).real.flatten() for result in results])

    def density_matrix(self, row, flat):
        def circuit(inputs, **weights):
            tape = qml.tape.make_qscript(self.form.equivalent or self.form.circuit)(
                inputs, **weights
            )
            for op in tape.operations:
                qml.apply(op)
            return qml.density_matrix(self.wires)

        return self.run(circuit, None, row, flat).reshape(2 ** len(self.wires), -1)


def gates(x, w, a=0, b=1):
    qml.RY(x[0], a)
    qml.RX(x[1], b)
    qml.RY(w[0], b)
    qml.CRX(w[1], [b, a])
    qml.RX(w[2], a)


def ending_in(measure, a=0, b=1, before=lambda x, w: None):
    def circuit(inputs, weights):
        before(inputs, weights)
        gates(inputs, weights, a, b)
        return measure()

    return circuit


def starting_with(before):
    return ending_in(two_values, before=before)


def two_values():
    return [qml.expval(qml.Z(0)), qml.expval(qml.X(1))]


def templates(inputs, weights):
    qml.AngleEmbedding(inputs, [0, 1], rotation="Y")
    qml.StronglyEntanglingLayers(weights, [0, 1])
    return two_values()


def several(inputs, first, second, third):
    gates(inputs, [first[0, 0], second, third[1]])
    qml.CRY(second, [0, 1])
    qml.RY(first[0, 1] * third[0], 1)
    return two_values()


def midway(measure, **options):
    def circuit(inputs, weights):
        gates(inputs, weights)
        outcome = qml.measure(1, **options)
        qml.cond(outcome, qml.RY)(weights[0], 0)
        qml.RY(weights[1], 1)
        return measure(outcome)

    return circuit


def noisy(inputs, weights):
    gates(inputs, weights)
    qml.AmplitudeDamping(0.2, 0)
    qml.DepolarizingChannel(0.1, 1)
    return two_values()


def with_weighted_observable(inputs, weights):
    gates(inputs, weights)
    return qml.expval(qml.Hamiltonian(weights[:2], [qml.Z(0), qml.X(1)]))


def wider_data(inputs, weights):
    gates(inputs, weights)
    for i in range(2, 5):
        qml.RY(inputs[i], i % 2)
    return two_values()


def any_width(inputs, weights):
    qml.AngleEmbedding(inputs, range(len(inputs)))
    qml.BasicEntanglerLayers(weights, range(3))
    return two_values()


def amplitudes(inputs, weights):
    qml.AmplitudeEmbedding(inputs, [1, 0], normalize=True)
    qml.BasicEntanglerLayers(weights, [0, 1])
    return two_values()


def bit_flips(target):
    return qml.noise.insert(target, qml.BitFlip, 0.05)


NOISE_MODEL = qml.NoiseModel({qml.noise.op_eq(qml.RY): qml.noise.partial_wires(qml.PhaseFlip, 0.1)})
PLAIN = ending_in(two_values)
MIXED = {"device": "default.mixed", "pure": False}
SHAPES = {"first": (1, 2), "second": 1, "third": 2}
SPARSE = sparse.csr_matrix(np.kron(MATRIX, np.diag([1.0, 0.5])))

FORMS = {
    "named wires": Form(ending_in(qml.probs, "b", "a"), ["a", "b"]),
    "reordered and idle wires": Form(PLAIN, [1, "idle", 0], "lightning.qubit"),
    "no declared wires": Form(ending_in(qml.probs, 1, 0), None),
    "no declared wires, named": Form(ending_in(qml.probs, "b", 7), None),
    "no declared wires, Lightning": Form(PLAIN, None, "lightning.qubit"),
    "a wire that is only measured": Form(ending_in(lambda: qml.probs([2, 0])), None),
    "templates": Form(templates, shapes={"weights": (2, 2, 3)}),
    "several tensors": Form(several, shapes=SHAPES),
    "a frozen tensor": Form(several, shapes=SHAPES, frozen=("second",)),
    "computed angles": Form(starting_with(lambda x, w: qml.RY(x @ w[:2].sin(), 0)), series=False),
    "var": Form(ending_in(lambda: qml.var(qml.Z(0) @ qml.X(1)))),
    "var of a sum": Form(ending_in(lambda: qml.var(qml.Z(0) + 0.5 * qml.X(1)))),
    "Hamiltonian": Form(ending_in(lambda: qml.expval(qml.dot([2, -1], [qml.X(0), qml.Z(1)])))),
    "Hermitian": Form(ending_in(lambda: qml.expval(qml.Hermitian(MATRIX, 0) @ qml.Z(1)))),
    "SparseHamiltonian": Form(
        ending_in(lambda: qml.expval(qml.SparseHamiltonian(SPARSE, [0, 1]))),
        equivalent=ending_in(lambda: qml.expval(qml.Hermitian(SPARSE.toarray(), [0, 1]))),
    ),
    "a trainable observable": Form(with_weighted_observable),
    "probs in another basis": Form(ending_in(lambda: qml.probs(op=qml.Y(0) @ qml.Z(1)))),
    "several probs": Form(ending_in(lambda: [qml.probs(0), qml.probs(1)])),
    "a tuple": Form(ending_in(lambda: tuple(two_values()))),
    "a tuple of probs": Form(ending_in(lambda: (qml.probs(0), qml.probs(1)))),
    "an uneven tuple": Form(ending_in(lambda: (qml.expval(qml.Z(0)), qml.probs(1)))),
    "entropy": Form(ending_in(lambda: qml.vn_entropy(0)), series=False),
    "shots": Form(PLAIN, options={"shots": 100}),
    "channels": Form(noisy, **MIXED),
    "channels, no declared wires": Form(noisy, None, **MIXED),
    "a mixed device without noise": Form(PLAIN, device="default.mixed"),
    "inserted noise": Form(PLAIN, transform=bit_flips, **MIXED),
    "a noise model": Form(PLAIN, transform=lambda q: qml.add_noise(q, NOISE_MODEL), **MIXED),
    "a noisy device": Form(PLAIN, on_device=bit_flips, **MIXED),
    "a compiled QNode": Form(PLAIN, transform=qml.compile),
    "a compiled device": Form(PLAIN, on_device=qml.transforms.merge_rotations),
    "a split QNode": Form(
        ending_in(lambda: qml.expval(qml.X(0) + qml.Z(0))),
        transform=qml.transforms.split_non_commuting,
    ),
    "a measurement midway": Form(midway(lambda m: two_values()), 3, pure=False),
    "a reset": Form(midway(lambda m: two_values(), reset=True), None, pure=False),
    "a returned outcome": Form(
        midway(lambda m: [qml.expval(m), qml.expval(qml.Z(0))]), None, pure=False
    ),
    "probs of an outcome": Form(midway(lambda m: qml.probs(op=m)), None, pure=False),
    "postselection": Form(midway(lambda m: two_values(), postselect=1), None, pure=False),
    "a branch on an input": Form(
        starting_with(lambda x, w: qml.RY(w[0] if x[0] > 0 else w[1], 0)), series=False
    ),
    "a branch on a weight": Form(starting_with(lambda x, w: qml.X(0) if w[0] > 3 else None)),
    "qml.cond": Form(starting_with(lambda x, w: qml.cond(x[1] > 0, qml.RY)(w[0], 0))),
    "NumPy": Form(starting_with(lambda x, w: qml.RY(np.tanh(x.detach().numpy()[1]), 0))),
    "time evolution": Form(starting_with(lambda x, w: qml.evolve(qml.X(0) @ qml.Y(1), w[0]))),
    "Trotter steps": Form(
        starting_with(lambda x, w: qml.TrotterProduct(qml.X(0) + qml.Y(0) @ qml.Z(1), w[0], n=2))
    ),
    "weighted evolution": Form(
        starting_with(
            lambda x, w: qml.ApproxTimeEvolution(
                qml.Hamiltonian(w[:2], [qml.X(0), qml.Y(1)]), 1.0, 1
            )
        )
    ),
    "an evolved Hamiltonian of weights": Form(
        starting_with(lambda x, w: qml.evolve(qml.Hamiltonian(w[:2], [qml.X(0), qml.Z(0)]), 0.7))
    ),
    "an evolved term of weights": Form(starting_with(lambda x, w: qml.evolve(w[0] * qml.X(0)))),
    "an evolved sum of inputs": Form(
        starting_with(lambda x, w: qml.evolve(x[0] * qml.X(0) + x[1] * qml.Z(0), 0.7)), series=False
    ),
    "an exponential of weights": Form(
        starting_with(lambda x, w: qml.exp(qml.dot(w[:2], [qml.X(0), qml.Z(0)]), -0.7j))
    ),
    "operator arithmetic": Form(
        starting_with(lambda x, w: qml.prod(qml.RX(w[0], 0), qml.RY(w[1], 1) ** 2))
    ),
    "a basis state": Form(starting_with(lambda x, w: qml.BasisState(np.array([1, 0]), [0, 1]))),
    "a snapshot": Form(starting_with(lambda x, w: (qml.Snapshot(), qml.Barrier(), qml.WireCut(0)))),
    "more features than wires": Form(wider_data, width=5),
    "more features, no declared wires": Form(wider_data, None, width=5),
    "fewer features than wires": Form(any_width, 3, shapes={"weights": (1, 3)}),
    "any width, no declared wires": Form(any_width, None, shapes={"weights": (1, 3)}, width=3),
    "amplitudes": Form(amplitudes, shapes={"weights": (2, 2)}, width=4, series=False),
    "written for a batch": Form(
        lambda inputs, weights: PLAIN([inputs[:, 0], inputs[:, 1]], weights), equivalent=PLAIN
    ),
    "angles of shape (1,)": Form(PLAIN, shapes={"weights": (3, 1)}),
    "a reshaped batch": Form(
        lambda inputs, weights: templates(inputs.reshape(-1, 2), weights),
        shapes={"weights": (1, 2, 3)},
        equivalent=templates,
    ),
    "batched operator arithmetic": Form(
        starting_with(
            lambda x, w: qml.prod(
                qml.adjoint(qml.RY(w[:1], 0)),
                qml.ctrl(qml.IsingXX(w[1:2], [0, 2]), 1),
                qml.Rot(w[:1], w[1], w[2], 1) ** 2,
            )
        ),
        3,
    ),
    "deferred measurements": Form(
        midway(lambda m: two_values()), None, transform=qml.defer_measurements, pure=False
    ),
    "the reference device": Form(PLAIN, device="reference.qubit"),
}
