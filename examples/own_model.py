# %% [markdown]
# # Diagnosing your own model
#
# A plain PennyLane and torch model with planted flaws, diagnosed, compared with two alternatives,
# and saved as one page. Run it as a script, or cell by cell in an editor that reads `# %%`.

# %%
import pennylane as qml
import torch
from sklearn.datasets import load_iris
from sklearn.preprocessing import minmax_scale

import hqnn_forge

torch.manual_seed(0)
iris = load_iris()
X, y = minmax_scale(iris.data, (-1.2, 1.2)), iris.target == 2  # is it Iris virginica?
WIRES = range(4)


def classifier(circuit, weight_shape, n_outputs):
    qnode = qml.QNode(circuit, qml.device("default.qubit", wires=WIRES))
    layer = qml.qnn.TorchLayer(qnode, {"weights": weight_shape})
    return torch.nn.Sequential(layer, torch.nn.Linear(n_outputs, 1))


# %% [markdown]
# ## A first draft
#
# It runs and it trains, and nothing warns of the three mistakes in it.


# %%
def draft(inputs, weights):
    for wire in WIRES:
        rotation = qml.RY if wire < 2 else qml.RZ  # RZ does nothing to |0>
        rotation(inputs[..., wire], wire)
    for layer in weights:
        for wire in WIRES:
            qml.RY(layer[wire, 0], wire)
            qml.RY(layer[wire, 1], wire)  # the same axis twice
        qml.CNOT([0, 1])
        qml.CNOT([1, 2])  # the chain stops short of wire 3
    return [qml.expval(qml.Z(wire)) for wire in range(3)]


model = classifier(draft, (2, 4, 2), 3)
report = hqnn_forge.diagnose(model, X, y, likelihood="bernoulli")
print(report)  # in a notebook, a bare `report` shows the page with its plots

# %% [markdown]
# ## Two alternatives
#
# One mends what the findings name. The other is built from PennyLane's templates.


# %%
def mended(inputs, weights):
    qml.AngleEmbedding(inputs, WIRES, rotation="Y")
    for layer in weights:
        for wire in WIRES[:-1]:
            qml.CZ([wire, wire + 1])
        for wire in WIRES:
            qml.RY(layer[wire], wire)
    return [qml.expval(qml.Z(wire)) for wire in WIRES]


def templates(inputs, weights):
    qml.AngleEmbedding(inputs, WIRES, rotation="Y")
    qml.StronglyEntanglingLayers(weights, WIRES)
    return [qml.expval(qml.Z(wire)) for wire in WIRES]


models = {
    "draft": model,
    "mended": classifier(mended, (2, 4), 4),
    "templates": classifier(templates, (2, 4, 3), 4),
}
comparison = hqnn_forge.compare(models, X, y, likelihood="bernoulli")
print(comparison)

# %% [markdown]
# ## One page to keep or to send

# %%
comparison.save("own_model.html")
print("\nSaved own_model.html")
