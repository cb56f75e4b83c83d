"""Functions that do a few array operations. They have no rival, and only their cost is shown."""

from functools import partial

import numpy as np
import torch

from bench.harness import SMALL_CALL, Case
from hqnn_forge import datasets, diagnostics, initializers, kernels
from hqnn_forge.encoding import QuantumEncodingLayer


def cases():
    X, y = datasets.gaussian_xor_mixture(10_000)
    layer, weights = QuantumEncodingLayer(8, 2), torch.empty(10, 8, 3)
    sweep = diagnostics.gradient_variance_sweep(QuantumEncodingLayer, (2, 3, 4, 5))
    rng = np.random.default_rng(0)
    path = kernels.WeightPath(rng.normal(0, 0.01, (1000, 20)).cumsum(axis=0))
    for size, function, *arguments in (
        ("10,000 rows", datasets.gaussian_xor_mixture, 10_000),
        ("10,000 rows", datasets.xor_oracle, X),
        ("1,000 of 10,000 rows", diagnostics.stratified_subsample_indices, y, 1000),
        ("20 × 48", diagnostics.effective_dimension_from_spectra, rng.random((20, 48)), 1000),
        ("4 widths", diagnostics.gradient_decay, sweep),
        ("4 widths", diagnostics.format_sweep, sweep),
        ("240 weights", initializers.restricted_normal_init_, weights, 8, 10),
        ("240 weights", initializers.block_local_init_, weights, 8),
        ("1,000 steps", path.thin),
        ("48 weights", kernels.PathRecorder(layer).record),
    ):
        work = f"`{function.__qualname__}`, {size}"
        yield Case(work, partial(function, *arguments), [], limit=SMALL_CALL)
