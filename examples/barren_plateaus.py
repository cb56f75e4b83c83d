# %% [markdown]
# # Barren plateaus, from 4 to 500 qubits
#
# A shallow brick wall keeps its gradients under a local cost, and loses them under a global one
# (Cerezo et al., Nature Communications 12, 1791, 2021). Noise lowers both. No state vector holds
# most of these circuits: Pauli walks measure them.

# %%
from functools import partial

import pennylane as qml
from matplotlib.figure import Figure

import hqnn_forge
from hqnn_forge.diagnostics import format_sweep, gradient_variance_sweep

WIDTHS = [4, 6, 8, 12, 16, 32, 64, 156, 500]


def brick_wall(n_qubits, n_layers, is_global=False, noise=0.0):
    wires = range(n_qubits)

    @qml.qnode(qml.device("default.mixed" if noise else "default.qubit", wires=wires))
    def circuit(weights):
        for number, layer in enumerate(weights):
            for wire, (first, second) in enumerate(layer):
                qml.RY(first, wire)
                qml.RZ(second, wire)
            for wire in wires[number % 2 : -1 : 2]:
                qml.CZ([wire, wire + 1])
            for wire in wires if noise else ():
                qml.DepolarizingChannel(noise, wire)
        read = wires if is_global else [n_qubits // 2]
        return qml.expval(qml.prod(*map(qml.Z, read)))

    return hqnn_forge.as_layer(circuit, {"weights": (n_layers, n_qubits, 2)})


# %%
figure = Figure((9, 3.4), layout="constrained")
for ax, noise in zip(figure.subplots(1, 2, sharey=True), (0, 0.05), strict=True):
    for cost, colour in (("local", "tab:blue"), ("global", "tab:orange")):
        build = partial(brick_wall, is_global=cost == "global", noise=noise)
        sweep = gradient_variance_sweep(build, WIDTHS, [3], method="walk")
        print(f"\nA {cost} cost, with noise {noise}\n{format_sweep(sweep)}")
        known = [(r.n_qubits, r.total_variance) for r in sweep if not r.is_only_a_bound]
        bounds = [(r.n_qubits, r.total_variance_bound) for r in sweep if r.is_only_a_bound]
        ax.loglog(*zip(*known, strict=True), "o-", color=colour, label=f"{cost} cost")
        if bounds:
            style = {"color": colour, "markerfacecolor": "none", "label": "upper bound"}
            ax.loglog(*zip(*bounds, strict=True), "v", **style)
    ax.set(title=f"Depolarising noise of {noise}" if noise else "No noise", xlabel="qubits")
figure.axes[0].set_ylabel("total gradient variance")
figure.axes[0].legend()
figure.savefig("barren_plateaus.png", dpi=130)

# %% [markdown]
# A report works at such a width too, and says what it could not check.

# %%
report = hqnn_forge.diagnose(brick_wall(156, 3, is_global=True))
print(f"\n{report}")
