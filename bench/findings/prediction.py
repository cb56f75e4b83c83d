"""How well each figure of an untrained model ranks sixteen candidates by held-out accuracy."""

import itertools
from functools import partial

import torch
from scipy.stats import spearmanr

from hqnn_forge import compare, study

from . import data
from .models import Circuit, angles, cz_chain, direct, iqp, ising, rot_ring, ry_ring

CANDIDATES = [
    Circuit(*parts)
    for parts in itertools.product([angles, iqp], [rot_ring, ry_ring, cz_chain, ising], [1, 4])
]
MEASURES = {
    "n_weights": "number of weights",
    "quantum_fisher_rank": "quantum Fisher rank",
    "effective_dimension": "effective dimension",
    "gradient_variance": "variance per live weight",
    "expressibility": "divergence from Haar",
    "frame_potential": "frame potential",
    "entangling_capability": "entangling capability",
    "readout_accuracy": "readout accuracy",
}


def rank_correlations(data_set):
    X, y = data.load(data_set)
    X = data.components(4).fit_transform(X)
    builds = {
        str(number): partial(direct, circuit, X.shape[1], data.n_outputs(data_set))
        for number, circuit in enumerate(CANDIDATES)
    }
    torch.manual_seed(0)
    figures = compare({name: build() for name, build in builds.items()}, X, y).to_frame()
    scores = study.ablate(builds, X, y, n_jobs=1).scores
    accuracies = [scores[name].mean for name in figures.index]
    return {key: spearmanr(figures[key], accuracies).statistic for key in MEASURES}
