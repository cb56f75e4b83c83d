import importlib
import math

import numpy as np
import pennylane as qml
import pytest
import torch
from scipy import stats
from torch.testing import assert_close

from hqnn_forge import as_layer, diagnostics
from hqnn_forge.diagnostics import entangling_capability, expressibility, meyer_wallach
from hqnn_forge.diagnostics.expressibility import (
    expressibility_from_fidelities,
    haar_fidelity_bin_probabilities,
)
from hqnn_forge.encoding import AmplitudeEncodingLayer, DataReuploadingLayer, QuantumEncodingLayer
from hqnn_forge.models import HybridBinaryClassifier
from hqnn_forge.noise import apply_depolarizing_noise


def test_reference_values():
    layer = QuantumEncodingLayer(3, 2)
    spread, entangling = expressibility(layer, 50, 10), entangling_capability(layer, 50)
    assert spread.expressibility == pytest.approx(0.024294, abs=1e-5)
    assert float(spread.fidelities[0]) == pytest.approx(0.054595, abs=1e-5)
    assert entangling.entangling_capability == pytest.approx(0.616974, abs=1e-5)
    assert entangling.standard_error == pytest.approx(0.030797, abs=1e-5)
    assert entangling.haar_reference == 6 / 9


@pytest.mark.parametrize("inputs", ["random", torch.tensor([0.1, -0.2, 0.3])])
@pytest.mark.parametrize(
    "layer",
    [DataReuploadingLayer(3, 2, trainable_input_scaling=True), AmplitudeEncodingLayer(2, 1, 3)],
)
def test_matches_a_loop_over_states(layer, inputs, monkeypatch):
    monkeypatch.setattr("hqnn_forge._engine.blocks.row_blocks.__defaults__", (256,))
    monkeypatch.setattr("hqnn_forge.diagnostics._sampling.states.MAX_KEPT_DRAWS", 0)
    generator = torch.Generator().manual_seed(5)

    def rand(*shape):
        return torch.rand(shape, dtype=torch.float64, generator=generator)

    X = (
        (2 * rand(10, 3) - 1) * math.pi
        if isinstance(inputs, str)
        else inputs.double().expand(10, 3)
    )
    states = []
    for x in layer.prepare_inputs(X):
        weights = [2 * math.pi * rand(*value.shape) for value in layer.qlayer.parameters()]
        tape = qml.tape.make_qscript(layer.qlayer.qnode.func)(x, *weights)
        device = qml.device("default.qubit", wires=layer.n_qubits)
        states += qml.execute([tape.copy(measurements=[qml.state()])], device, "backprop")
    expected = torch.stack([torch.vdot(states[k], states[5 + k]).abs() ** 2 for k in range(5)])

    own = torch.Generator().manual_seed(5)
    assert_close(expressibility(layer, 5, inputs=inputs, generator=own).fidelities, expected)
    assert torch.equal(own.get_state(), generator.get_state())


def ansatz(gates, n_wires):
    def circuit(weights):
        gates(weights)
        return qml.state()

    return as_layer(qml.QNode(circuit, qml.device("default.qubit", wires=n_wires)), {"weights": 1})


def test_a_state_that_never_changes_scores_the_maximum():
    result = expressibility(ansatz(lambda w: qml.RZ(w, 0), 9), 20)
    assert result.expressibility == pytest.approx(result.maximum)
    assert result.maximum == pytest.approx(511 * math.log(75))


def test_idle_wires_count():
    def bell(weights):
        qml.Hadamard(0)
        qml.CNOT([0, 1])

    assert entangling_capability(ansatz(bell, 4), 3).entangling_capability == pytest.approx(0.5)


@pytest.mark.parametrize("n_qubits", [1, 3, 6])
def test_haar_fidelities_follow_a_beta_law(n_qubits):
    law = stats.beta(1, 2**n_qubits - 1)
    masses = -np.diff(law.sf(np.linspace(0, 1, 21)))
    np.testing.assert_allclose(haar_fidelity_bin_probabilities(n_qubits, 20), masses, rtol=1e-9)
    fidelities = np.random.default_rng(0).random(300)
    expected = stats.entropy(np.histogram(fidelities, 20, (0, 1))[0], masses)
    assert expressibility_from_fidelities(fidelities, n_qubits, 20) == pytest.approx(expected)


def test_the_name_is_the_function_and_the_submodule_imports():
    module = importlib.import_module("hqnn_forge.diagnostics.expressibility")
    assert diagnostics.expressibility is module.expressibility


@pytest.mark.parametrize("measure", [expressibility, entangling_capability])
def test_refusals(measure):
    model = HybridBinaryClassifier(5, 3, 2)
    with pytest.raises(TypeError, match="quantum_layer"):
        measure(model)
    with apply_depolarizing_noise(model, 0.1), pytest.raises(RuntimeError, match="pure states"):
        measure(model.quantum_layer)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda layer: expressibility(layer, 0), "n_pairs.*0"),
        (lambda layer: expressibility(layer, 5, 0), "n_bins.*0"),
        (lambda layer: expressibility(layer, inputs="zeros"), "inputs.*zeros"),
        (lambda layer: expressibility(layer, inputs=torch.zeros(1, 3)), r"inputs.*\(1, 3\)"),
        (lambda layer: expressibility(layer, inputs=[0, 1]), r"inputs.*\(2,\)"),
        (lambda layer: entangling_capability(layer, 1), "n_samples.*1"),
        (lambda _: meyer_wallach(torch.ones(2, 8), 2), r"states.*\(2, 8\)"),
        (lambda _: expressibility_from_fidelities([], 2), "fidelities"),
        (lambda _: expressibility_from_fidelities([0.5, 1.1], 2), "fidelities.*1.1"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call(QuantumEncodingLayer(3, 2))
