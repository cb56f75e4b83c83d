"""Runs one cell of an XOR study."""

import threading

import numpy as np

from hqnn_forge.datasets import xor_oracle

from ._folder import METHODS, Outcome
from ._trial import Trial
from .grid import N_TRAIN, Cell, XorGrid

# PennyLane records gates on one stack for the whole process, and a Dask worker may have threads.
_one_at_a_time = threading.Lock()


def run_cell(grid: XorGrid, cell: Cell) -> Outcome:
    rng = grid.generator(cell)
    X, y = grid.data(cell, rng)
    with _one_at_a_time:
        trial = Trial.train(
            X,
            y[:N_TRAIN] > 0,
            rng,
            layers=cell.layers,
            shared_weights=True,
            epochs=grid.epochs,
            loss=grid.loss,
        )
        stretches = trial.stretches() | {"unthinned_path_kernel": trial.path}
        scores = {name: trial.svm_scores(trial.kernel(part)) for name, part in stretches.items()}
        scores |= {"trained_circuit": trial.circuit_scores(), "oracle": xor_oracle(X).astype(float)}
    right = np.array([(scores[method] > 0) == (y > 0) for method in METHODS])
    return Outcome(
        train_accuracy=right[:, :N_TRAIN].mean(axis=1),
        test_accuracy=right[:, N_TRAIN:].mean(axis=1),
        losses=np.asarray(trial.path.losses),
        relative_drift=(trial.path.drift / trial.path.weights[0].norm()).numpy(),
        kept_epochs=stretches["path_kernel"].steps.numpy(),
    )
