# %% [markdown]
# # Does the circuit help?
#
# A whole study on the UCI wine data: diagnose three candidate circuits, take the advice, and then
# compare them with classical models on held-out rows.

# %%
from functools import partial

import pennylane as qml
import torch
from sklearn.datasets import load_wine
from torch import nn

import hqnn_forge
from hqnn_forge import study

wine = load_wine()
columns = [
    wine.feature_names.index(n) for n in ("alcohol", "flavanoids", "color_intensity", "proline")
]
X, y = wine.data[:, columns], wine.target_names[wine.target]
WIRES = range(4)


def angles(inputs, weights):
    qml.AngleEmbedding(inputs, WIRES, rotation="Y")
    qml.StronglyEntanglingLayers(weights, WIRES)
    return [qml.expval(qml.Z(wire)) for wire in WIRES]


def amplitudes(inputs, weights):
    qml.AmplitudeEmbedding(inputs, WIRES, pad_with=0, normalize=True)
    qml.StronglyEntanglingLayers(weights, WIRES)
    return [qml.expval(qml.Z(wire)) for wire in WIRES]


def phases(inputs, weights):
    qml.AngleEmbedding(inputs, WIRES, rotation="Z")
    qml.StronglyEntanglingLayers(weights, WIRES)
    return [qml.expval(qml.Z(wire)) for wire in WIRES]


def hybrid(circuit, *first_steps):
    qnode = qml.QNode(circuit, qml.device("default.qubit", wires=WIRES))
    return nn.Sequential(
        *first_steps, qml.qnn.TorchLayer(qnode, {"weights": (2, 4, 3)}), nn.Linear(4, 3)
    )


def standardising():
    """Learns the scales while the model trains, and so from the training rows alone."""
    return nn.BatchNorm1d(4, affine=False, momentum=None)


def show_findings(builds):
    for name, build in builds.items():
        torch.manual_seed(0)
        model = build()
        model(torch.tensor(X, dtype=torch.float32))  # from which the scales are learnt
        findings = [f for f in hqnn_forge.diagnose(model, X, y).findings if f["severity"] != "note"]
        print(f"{name}: {'no warning' if not findings else ''}")
        for finding in findings:
            print(f"  {finding['severity']}, {finding['code']}")
            print("    " + finding["message"].replace("\n", "\n    "))


# %% [markdown]
# ## Three first drafts
#
# Each of them runs and trains without an error.

# %%
drafts = {
    "angles, draft": partial(hybrid, angles),
    "amplitudes, draft": lambda: hybrid(amplitudes, standardising()),
    "phases, draft": lambda: hybrid(phases, standardising()),
}
show_findings(drafts)

# %% [markdown]
# ## The cures
#
# Scale the features, append a constant to the amplitudes, and leave |0> before turning about Z.


# %%
def phases_after_hadamards(inputs, weights):
    for wire in WIRES:
        qml.Hadamard(wire)
    return phases(inputs, weights)


cured = {
    "angles": lambda: hybrid(angles, standardising()),
    "amplitudes": lambda: hybrid(amplitudes, standardising(), nn.ConstantPad1d((0, 1), 2.0)),
    "phases": lambda: hybrid(phases_after_hadamards, standardising()),
}
show_findings(cured)

# %% [markdown]
# ## Held-out rows
#
# First the drafts against their cures, and then the best candidate against itself without the parts
# of its circuit.

# %%
contest = study.ablate(drafts | cured, X, y, epochs=20)
print(f"\n{contest}\n")
ablation = study.ablate((drafts | cured)[contest.best], X, y, epochs=20)
print(ablation)  # ablation.save("ablation.png") draws it
