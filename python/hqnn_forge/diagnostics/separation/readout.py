"""How well values separate any classes: each against the rest, and by a linear readout."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._measures import separation_measures

Array = NDArray[Any]

N_FOLDS = 5
MAX_READOUT_ROWS = 1000
RIDGE = 1e-3  # of a standardised column's variance


def separation_records(
    values: Array, labels: Array, classes: tuple[str, ...], *, sampled: bool
) -> dict[str, Any]:
    """One record for two classes; for more, a record for each class against the rest.

    If the rows are `sampled` from more, the scatter of five parts gives each figure its error.
    """

    def against_the_rest(number: int) -> dict[str, Any]:
        chosen = labels == number
        record = separation_measures(values, chosen).to_dict()
        if sampled:
            record["standard_errors"] = _errors(values, chosen, list(record))
        return record

    if len(classes) == 2:
        return against_the_rest(1)
    return {name: against_the_rest(number) for number, name in enumerate(classes)}


def _errors(values: Array, chosen: Array, keys: list[str]) -> dict[str, float]:
    keys = [key for key in keys if not key.startswith("n_")]
    if min(chosen.sum(), (~chosen).sum()) < 2 * N_FOLDS:
        return dict.fromkeys(keys, math.nan)
    folds = _folds(chosen)
    parts = [
        separation_measures(values[folds == fold], chosen[folds == fold]) for fold in range(N_FOLDS)
    ]
    return {key: error_of_mean([getattr(part, key) for part in parts]) for key in keys}


def error_of_mean(values: list[float]) -> float:
    with np.errstate(invalid="ignore"):  # an infinite figure has no error
        return float(np.std(values, ddof=1)) / math.sqrt(len(values))


def linear_readout(stages: dict[str, Array], labels: Array) -> dict[str, Any] | None:
    """For each stage's values, the balanced accuracy of a linear classifier on held-out rows.

    Unlike the Fisher ratio, it does not grow by chance with the number of columns. Classes of
    fewer than five rows are left out; None if that leaves fewer than two.
    """
    sizes = np.bincount(labels)
    kept = np.flatnonzero(sizes >= N_FOLDS)
    if len(kept) < 2:
        return None
    rng, each = np.random.default_rng(0), max(MAX_READOUT_ROWS // len(kept), N_FOLDS)
    rows = np.concatenate([rng.permutation(np.flatnonzero(labels == k))[:each] for k in kept])
    classes = np.searchsorted(kept, labels[rows])
    sizes = np.bincount(classes)
    result: dict[str, Any] = {"chance": 1 / len(kept)}
    for stage, values in stages.items():
        hits = np.bincount(classes, _held_out_predictions(values[rows], classes) == classes)
        smoothed = (hits + 1) / (sizes + 2)  # so that a perfect score has an error too
        result[stage] = float(np.mean(hits / sizes))
        result[f"{stage}_error"] = math.sqrt(np.sum(smoothed * (1 - smoothed) / sizes)) / len(kept)
    return result


def _held_out_predictions(values: Array, classes: Array) -> Array:
    """Cross-validated ridge regression on the classes' indicators, then the nearest class mean."""
    largest, spread = np.abs(values).max(axis=0), np.ptp(values, axis=0)
    varies = spread > 1e-12 * np.maximum(largest, min(largest.max(), 1))  # beyond rounding error
    values = values[:, varies] / spread[varies]  # first, as the squares might overflow
    values /= values.std(axis=0)
    folds, predictions = _folds(classes), np.empty_like(classes)
    for fold in range(N_FOLDS):
        held_out = folds == fold
        centred = values - values[~held_out].mean(axis=0)
        train, targets = centred[~held_out], np.eye(classes.max() + 1)[classes[~held_out]]
        is_wide = train.shape[1] > len(train)
        gram = train @ train.T if is_wide else train.T @ train
        # The second term steadies the fit where there are about as many columns as rows.
        gram += (RIDGE * len(train) + 0.1 * train.shape[1]) * np.eye(len(gram))
        solution = np.linalg.solve(gram, targets if is_wide else train.T @ targets)
        scores = centred @ (train.T @ solution if is_wide else solution)
        means = targets.T @ scores[~held_out] / targets.sum(axis=0)[:, None]
        nearness = 2 * scores[held_out] @ means.T - np.square(means).sum(axis=1)
        predictions[held_out] = nearness.argmax(axis=1)
    return predictions


def _folds(classes: Array) -> Array:
    """A fold for each row, with every class dealt out evenly."""
    return np.argsort(np.argsort(classes, kind="stable")) % N_FOLDS
