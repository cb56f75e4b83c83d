"""Show what a Rydberg array's readout loses as dephasing grows. Name a file to save the figure."""

import math
import sys

import pandas as pd
import torch
from matplotlib.figure import Figure
from sklearn.datasets import load_breast_cancer
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from hqnn_forge.diagnostics import fisher_discriminant_ratio, separation_measures
from hqnn_forge.kernels import kernel_from_density_matrices, kernel_target_alignment
from hqnn_forge.rydberg import DEFAULT_C6, AtomRegister, PulseEncoding, RydbergFeatureMap

N_ATOMS = 4
OMEGA = 4 * math.pi
RATES = [0, 0.25, 0.5, 1, 2, 4, 8, 16]  # γ in units of Ω
PANELS = {
    "What fades": ["purity", "distance between classes"],
    "How well the classes separate": ["Fisher ratio, exact", "Fisher ratio, 100 shots"],
    "Alignment with the labels": ["alignment, state", "alignment, readout"],
}


def measure(X, y, rate):
    atoms = RydbergFeatureMap(
        AtomRegister.chain(N_ATOMS, AtomRegister.blockade_radius(DEFAULT_C6, OMEGA)),
        PulseEncoding(N_ATOMS, omega=OMEGA),
        c6=DEFAULT_C6,
        gamma=rate * OMEGA,
        n_steps=200,
    )
    readout = separation_measures(atoms.transform(X), y)
    sampled = atoms.transform(X, shots=100, generator=torch.Generator().manual_seed(0))
    state_kernel = kernel_from_density_matrices(atoms.states(X))
    return {
        "purity": state_kernel.diagonal().mean().item(),
        "distance between classes": readout.mean_between_distance,
        "Fisher ratio, exact": readout.fisher_ratio,
        "Fisher ratio, 100 shots": fisher_discriminant_ratio(sampled, y),
        "alignment, state": kernel_target_alignment(state_kernel, y).item(),
        "alignment, readout": readout.kernel_alignment,
    }


def draw(table):
    figure = Figure((10, 3.1), layout="constrained")
    for ax, (title, columns) in zip(figure.subplots(1, 3), PANELS.items(), strict=True):
        ax.plot(table[columns].to_numpy(), ".-", label=columns)
        ax.set_xticks(range(len(table)), [f"{rate:g}" for rate in table.index])
        ax.set(title=title, xlabel="γ / Ω", ylim=(0, 1.35 * table[columns].max(axis=None)))
        ax.legend(frameon=False, fontsize="small")
    return figure


def main(figure_file=None):
    X, y = load_breast_cancer(return_X_y=True)
    X = scale(PCA(N_ATOMS).fit_transform(scale(X)))
    table = pd.DataFrame([measure(X, y, rate) for rate in RATES], pd.Index(RATES, name="γ / Ω"))
    print(table.T.round(3).to_string())
    if figure_file:
        draw(table).savefig(figure_file)
    return table


if __name__ == "__main__":
    main(*sys.argv[1:2])
