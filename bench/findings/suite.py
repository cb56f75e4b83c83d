"""Healthy models, and models with one planted fault, each beside the same with the advice taken."""

from functools import partial
from typing import NamedTuple

import pennylane as qml
import torch
from sklearn.preprocessing import StandardScaler

from hqnn_forge import diagnose

from . import data
from .models import (
    Bare,
    Circuit,
    Parallel,
    amplitudes,
    cz_chain,
    direct,
    dressed,
    iqp,
    ising,
    ry_ring,
)
from .training import train

USUAL = Circuit()


class Study(NamedTuple):
    """A model, the preparation of its data, and which parameters its optimiser is given."""

    circuit: Circuit = USUAL
    around: object = direct
    preparation: object = partial(data.components, 4)
    leaves_out: str = "nothing"

    def model(self, data_set, n_inputs):
        return self.around(self.circuit, n_inputs, data.n_outputs(data_set))

    def findings(self, data_set, seed=0):
        """Of a new model, or after a short training if that is where the fault is."""
        X, y = data.load(data_set)
        X, path = self.preparation().fit_transform(X), None
        torch.manual_seed(seed)
        model = self.model(data_set, X.shape[1])
        if self.leaves_out != "nothing":
            path = train(model, X, y, self.leaves_out, epochs=1)
        return diagnose(model, X, y, path=path).findings


def two_probabilities(wires):
    return [qml.probs(wires[:2])]


ARCHITECTURES = {
    "angles": Study(),
    "dressed": Study(around=dressed, preparation=StandardScaler),
    "re-uploading, bare": Study(Circuit(block=cz_chain, uploads_again=True), Bare),
    "IQP": Study(Circuit(iqp, n_layers=3), preparation=partial(data.components, 4, 0.4)),
    "amplitudes": Study(
        Circuit(amplitudes, n_qubits=3), preparation=partial(data.with_constant, 4)
    ),
    "two circuits": Study(Circuit(block=ry_ring), Parallel),
    "Ising, dressed": Study(Circuit(block=ising, n_layers=3), dressed, StandardScaler),
    "probabilities, dressed": Study(
        Circuit(n_layers=3, measure=two_probabilities), dressed, StandardScaler
    ),
}
HEALTHY = {
    f"{name}, {data_set}": (study, data_set)
    for name, study in ARCHITECTURES.items()
    for data_set in (*data.CLASSIFICATIONS, "diabetes")
}


class InAList(Parallel):
    container = list


class Detached(Bare):
    def features(self, x):
        return super().features(x).detach()


def by_the_batchs_norm(inputs, wires):
    qml.AngleEmbedding(1.5 * inputs / inputs.norm(), wires, rotation="Y")


def by_the_rows_norm(inputs, wires):
    qml.AngleEmbedding(1.5 * inputs / inputs.norm(dim=-1, keepdim=True), wires, rotation="Y")


def phases_first(inputs, wires):
    for wire in wires:
        (qml.RZ if wire < 2 else qml.RY)(inputs[..., wire], wire)


def even_block(weights, wires):
    """After RY of the inputs, it gives outputs that are even in each."""
    for wire in wires:
        qml.CRX(weights[wire, 0], [wire, (wire + 1) % len(wires)])
        qml.RX(weights[wire, 1], wire)


def same_on_all_wires(weights, wires):
    for wire in wires:
        qml.RX(weights[0, 0], wire)
        qml.RY(weights[0, 1], wire)
    for first in wires:
        for second in wires[:first]:
            qml.IsingZZ(weights[1, 0], [first, second])


def mean_z(wires):
    return [qml.expval(qml.sum(*map(qml.Z, wires)) / len(wires))]


def separate_wires(weights, wires):
    for wire in wires:
        qml.RX(weights[wire, 0], wire)
        qml.RY(weights[wire, 1], wire)


def short_chain(weights, wires):
    separate_wires(weights, wires)
    qml.CZ([0, 1])


def doubled(weights, wires):
    for wire in wires:
        qml.RY(weights[wire, 0], wire)
        qml.RY(weights[wire, 1], wire)
    for wire in wires:
        qml.CNOT([wire, (wire + 1) % len(wires)])


def z_of(*chosen):
    return lambda wires: [qml.expval(qml.Z(wire)) for wire in chosen]


def all_zeros(wires):
    return [qml.expval(qml.Projector([0] * len(wires), wires))]


def wide(n_layers, **changes):
    return Study(
        Circuit(n_layers=n_layers, n_qubits=11, **changes), direct, partial(data.components, 11)
    )


class Fault(NamedTuple):
    """`cured` is None where the finding says nothing of accuracy, and training would be slow."""

    code: str
    planted: str
    faulty: Study
    cured: Study | None
    data_sets: tuple[str, ...] = ("wine", "breast cancer", "digits")


AMPLITUDES = Circuit(amplitudes, n_qubits=3)
FAULTS = [
    Fault("untrained-weights", "layers in a list", Study(around=InAList), Study(around=Parallel)),
    Fault("no-gradient", "`detach`", Study(around=Detached), Study(around=Bare)),
    Fault(
        "rows-mixed",
        "`inputs.norm()`",
        Study(Circuit(by_the_batchs_norm)),
        Study(Circuit(by_the_rows_norm)),
    ),
    Fault("weights-not-moving", "not in the optimiser", Study(leaves_out="0.weights"), Study()),
    Fault(
        "input-range",
        "unscaled features",
        Study(preparation=partial(data.unscaled_components, 4)),
        Study(),
    ),
    Fault(
        "input-range",
        "tiny features",
        Study(preparation=partial(data.components, 4, 0.003)),
        Study(),
    ),
    Fault(
        "blind-symmetry",
        "amplitudes of centred features",
        Study(AMPLITUDES),
        Study(AMPLITUDES, preparation=partial(data.with_constant, 4)),
    ),
    Fault(
        "blind-symmetry",
        "an even circuit",
        Study(Circuit(block=even_block)),
        Study(Circuit(block=even_block), preparation=partial(data.positive, 4)),
    ),
    Fault(
        "blind-symmetry",
        "all wires alike",
        Study(Circuit(block=same_on_all_wires, measure=mean_z)),
        Study(Circuit(block=cz_chain, measure=mean_z)),
    ),
    Fault("unused-inputs", "RZ on the first state", Study(Circuit(phases_first)), Study()),
    Fault(
        "dead-weights",
        "wires that are not read",
        Study(Circuit(block=short_chain, measure=z_of(0, 1)), dressed, StandardScaler),
        Study(Circuit(block=short_chain), dressed, StandardScaler),
    ),
    Fault("unused-wires", "a spare wire", Study(Circuit(n_spare_wires=1)), Study()),
    Fault(
        "no-entanglement",
        "no two-qubit gate",
        Study(Circuit(block=separate_wires)),
        Study(Circuit(block=cz_chain)),
    ),
    Fault(
        "redundant-weights",
        "each rotation twice",
        Study(Circuit(block=doubled)),
        Study(Circuit(block=ry_ring)),
    ),
    Fault(
        "vanishing-gradients",
        "a global cost",
        wide(1, block=cz_chain, measure=all_zeros),
        wide(1, block=cz_chain),
    ),
    Fault("vanishing-gradients", "12 layers on 11 qubits", wide(12), wide(1), ("wine", "digits")),
    Fault("too-few-shots", "10 shots", Study(Circuit(shots=10)), None),
    Fault(
        "separation-lost",
        "the last wire alone is read",
        Study(Circuit(block=cz_chain, measure=z_of(3))),
        Study(Circuit(block=cz_chain)),
    ),
]
