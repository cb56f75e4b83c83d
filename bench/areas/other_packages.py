"""qmlkit, qml-essentials and Qiskit Machine Learning, on circuit 19 of Sim et al.

"Batched" is the fastest use of a package's simulator, on our draws. Its ready-made measures make
their own draws, and agree with ours within sampling error.
"""

from functools import partial

import numpy as np
import pennylane as qml
import qmlkit.metrics
import qmlkit.optim
from qiskit.circuit import ParameterVector, QuantumCircuit
from qiskit.quantum_info import SparsePauliOp
from qiskit_machine_learning.kernels import FidelityStatevectorKernel
from qiskit_machine_learning.neural_networks import EffectiveDimension, EstimatorQNN
from qml_essentials import operations
from qml_essentials.entanglement import Entanglement
from qml_essentials.expressibility import Expressibility
from qml_essentials.math import quantum_fisher_information
from qml_essentials.model import Model
from qml_essentials.script import Script
from qmlkit.core.backends.registry import get_backend
from qmlkit.gradients.batch import grad_batch
from qmlkit.interop import from_qiskit

from bench import subjects
from bench.harness import Case, Rival, partly
from bench.rivals import fidelities, in_chunks, jax
from bench.subjects import N_CIRCUITS, angle_draws, rows_for, state_draws, subject, weights_of
from hqnn_forge import diagnostics, kernels

N_LAYERS = 2


def qiskit_circuit(n_qubits):
    """Qiskit counts its qubits from the other end."""
    gates, circuit = subjects.controlled_gates(n_qubits, N_LAYERS), QuantumCircuit(n_qubits)
    for (name, wires), angle in zip(gates, ParameterVector("angle", len(gates)), strict=True):
        getattr(circuit, name.lower())(angle, *(n_qubits - 1 - wire for wire in wires))
    return circuit


def essentials_circuit(n_qubits, kind):
    """A function from the inputs and weights, as one row, to the state or to ⟨Z₀⟩."""

    def gates(angles):
        for k, (name, wires) in enumerate(subjects.controlled_gates(n_qubits, N_LAYERS)):
            getattr(operations, name)(angles[k], wires=wires)

    script, observables = Script(gates, n_qubits), [operations.PauliZ(0, record=False)]
    return jax.jit(lambda angles: script.execute(kind, observables, args=(angles,)))


def batched_cases(n_qubits):
    layer, name = subject("CRX", n_qubits, N_LAYERS)
    spec, weights = from_qiskit(qiskit_circuit(n_qubits)), weights_of(layer)
    X = rows_for(layer, N_CIRCUITS)
    at_rows = np.c_[X, np.tile(weights, (len(X), 1))]
    state, cost = (essentials_circuit(n_qubits, kind) for kind in ("state", "expval"))
    states = partial(get_backend("numpy").statevector_batch, spec), in_chunks(state, n_qubits)
    slopes = (
        partial(grad_batch, spec, obs=qmlkit.Z(0)),
        in_chunks(jax.grad(lambda angles: cost(angles)[0]), n_qubits),
    )

    def case(work, ours, simulators, job, *others):
        ways = zip(("qmlkit, batched", "qml-essentials, batched"), simulators, strict=True)
        rivals = [
            Rival({name: partial(job, lambda angles, run=run: np.asarray(run(angles)))}, 2)
            for name, run in ways
        ]
        return Case(f"{work}, {name}", ours, [*rivals, *others], {"rtol": 1e-6, "atol": 1e-9})

    def overlaps(run):
        return abs(np.vecdot(*np.split(run(np.hstack(state_draws(layer, N_CIRCUITS))), 2))) ** 2

    yield case(
        f"`expressibility`, {N_CIRCUITS:,} draws",
        lambda: diagnostics.expressibility(layer, N_CIRCUITS // 2).fidelities,
        states,
        overlaps,
    )
    yield case(
        f"`gradient_variance`, {N_CIRCUITS:,} draws",
        lambda: diagnostics.gradient_variance(layer, N_CIRCUITS).per_parameter,
        slopes,
        lambda run: run(np.hstack(angle_draws(layer, N_CIRCUITS)))[:, n_qubits:].var(0, ddof=1),
    )
    if n_qubits > 4:
        return
    circuit = qiskit_circuit(n_qubits)
    feature_map = circuit.assign_parameters(
        dict(zip(circuit.parameters[n_qubits:], weights, strict=True))
    )
    qiskit = FidelityStatevectorKernel(feature_map=feature_map, enforce_psd=False)
    yield case(
        "`quantum_kernel_matrix`, 256 rows",
        partial(kernels.quantum_kernel_matrix, X[:256], layer),
        states,
        lambda run: fidelities(run(at_rows[:256])),
        Rival({"Qiskit ML": partial(qiskit.evaluate, X[:256])}, 2),
    )

    def our_metric(count):
        return diagnostics.quantum_fisher_matrix(layer, X[:count]).matrix

    def metric(of_rows, count):
        return np.mean(np.asarray(of_rows(at_rows[:count])), axis=0)[n_qubits:, n_qubits:]

    essentials = in_chunks(partial(quantum_fisher_information, state), n_qubits + 5)
    one = partial(qmlkit.optim.quantum_fisher_information, spec)
    looped = {"qmlkit": partial(metric, lambda rows: list(map(one, rows)))}
    rivals = [
        Rival({"qml-essentials, batched": partial(metric, essentials, 256)}, 2),
        partly(looped, 2, our_metric, 8, 256),
    ]
    yield Case(f"`quantum_fisher_matrix`, 256 rows, {name}", partial(our_metric, 256), rivals)


def ready_made_cases(n_qubits=4):
    layer, name = subject("CRX", n_qubits, N_LAYERS)
    model = Model(n_qubits, N_LAYERS, "Circuit_19", data_reupload=False)
    zeros, key = np.zeros(n_qubits), jax.random.key(0)

    def gates(circuit, context):
        for gate, wires in subjects.controlled_gates(n_qubits, N_LAYERS)[n_qubits:]:
            circuit.apply(gate.lower(), wires, context.new_param())

    ansatz = qmlkit.Ansatz(n_qubits, qmlkit.ansatz.blocks.Custom(gates))

    def case(measure, size, theirs, essentials, part, error):
        def ours(count):
            result = getattr(diagnostics, measure)(layer, count, inputs=zeros)
            return getattr(result, measure)

        ways = {"qmlkit": partial(theirs, ansatz, seed=0), "qml-essentials": essentials}
        rivals = [partly({name: way}, 2, ours, part, size) for name, way in ways.items()]
        work = f"`{measure}`, default size, {name}"
        return Case(work, partial(ours, size), rivals, {"rtol": 0, "atol": error})

    def divergence(count):
        _, seen = Expressibility.state_fidelities(count, 75, model, key)
        haar = -np.diff(np.linspace(1, 0, 76) ** (2**n_qubits - 1))
        return Expressibility.kullback_leibler_divergence(seen, haar).item()

    def capability(count):
        return float(Entanglement.meyer_wallach(model, count, key))

    metrics = qmlkit.metrics
    yield case("expressibility", 5000, metrics.expressibility, divergence, 250, 0.08)
    yield case("entangling_capability", 1000, metrics.entangling_capability, capability, 250, 0.05)


def qiskit_dimension_case(n_qubits=4, n_draws=2, n_rows=1024):
    """Qiskit reads ⟨Z⟩ as the chances of two classes."""
    layer = subjects.controlled_layer(n_qubits, N_LAYERS, partial(qml.probs, 0))
    circuit, X = qiskit_circuit(n_qubits), rows_for(layer, n_rows)
    network = EstimatorQNN(
        circuit=circuit,
        observables=SparsePauliOp("Z".ljust(n_qubits, "I")),
        input_params=circuit.parameters[:n_qubits],
        weight_params=circuit.parameters[n_qubits:],
        default_precision=0,
    )
    options = {"n_data": 1000, "n_theta_samples": n_draws, "likelihood": "categorical"}

    def ours(count):
        return diagnostics.effective_dimension(layer, X[:count], **options).effective_dimension

    def theirs(count):
        draws = angle_draws(layer, n_draws, with_inputs=False)
        return EffectiveDimension(network, draws, X[:count]).get_effective_dimension(1000)

    work = f"`effective_dimension`, {n_draws} draws × {n_rows:,} rows, CRX {n_qubits}×{N_LAYERS}"
    rival = partly({"Qiskit ML": theirs}, 2, ours, 2, n_rows)
    return Case(work, partial(ours, n_rows), [rival], {"rtol": 1e-6})


def cases():
    yield from batched_cases(4)
    yield from batched_cases(9)
    yield from ready_made_cases()
    yield qiskit_dimension_case()
