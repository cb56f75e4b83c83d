"""Changes of the inputs that a model cannot see at any weights, though its targets can."""

import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from torch import Tensor

from hqnn_forge._engine import Model, NotApplicableError, recording_gradients, trainable_or_all
from hqnn_forge._training import Targets

from .flow import redrawn

Array = NDArray[Any]

MAX_PAIRED_INPUTS = 24  # of more, only neighbours are exchanged
MAX_SINGLE_INPUTS = 128  # of more, only all are negated together
MAX_JUDGED = 16
ROWS_BY_ROUND = (2, 8, 8)
N_NEIGHBOURS = 5
UNSEEN = 1e-5  # of the differences between rows; single precision stays below it


class Change(NamedTuple):
    """Negates some inputs, about a `centre` if there is one, or exchanges two."""

    negated: tuple[int, ...] = ()
    exchanged: tuple[int, ...] = ()
    centre: tuple[float, ...] = ()

    def of(self, rows: Array) -> Array:
        flat = rows.reshape(len(rows), -1).copy()
        if self.negated:
            flat[:, list(self.negated)] *= -1
        if self.centre:
            flat += 2 * np.array(self.centre)
        flat[:, list(self.exchanged)] = flat[:, list(self.exchanged[::-1])]
        return flat.reshape(rows.shape)


def changes_within(X: Array) -> list[Change]:
    """The changes that could turn a row of the data into another that it might hold."""
    flat = X.reshape(len(X), -1)
    low, high, width = flat.min(axis=0), flat.max(axis=0), flat.shape[1]
    signed = np.flatnonzero((low < 0) & (high > 0)).tolist()
    changes = [Change(tuple(range(width)))] if signed else []
    is_off_centre = (np.abs(mean := flat.mean(axis=0)) > 1e-6 * (high - low)).any()
    if is_off_centre and flat.dtype.kind == "f" and width <= MAX_SINGLE_INPUTS:
        changes.append(Change(tuple(range(width)), centre=tuple(mean.tolist())))  # as a scaler does
    if 1 < width <= MAX_SINGLE_INPUTS:
        changes += [Change((index,)) for index in signed]
        pairs = itertools.combinations(range(width), 2)
        changes += [
            Change(exchanged=(a, b))
            for a, b in (pairs if width <= MAX_PAIRED_INPUTS else itertools.pairwise(range(width)))
            if max(low[a], low[b]) < min(high[a], high[b])
        ]
    return changes


def unseen_changes(
    model: Model, X: Array, changes: list[Change], generator: torch.Generator
) -> list[Change]:
    """Those that move no output at random parameters. Use it inside `undisturbed`.

    A change of inputs that the model never uses does not count.
    """
    tensors = dict(model.module.named_parameters()) | model.quantum_parameters()
    parameters, rng = list(trainable_or_all(tensors).values()), np.random.default_rng(0)
    for n_rows in ROWS_BY_ROUND:
        if not changes:
            break
        values = {p: redrawn(p, generator) for p in parameters}
        rows, others = X[rng.choice(len(X), (2, n_rows), replace=len(X) < 2 * n_rows)]

        def moves(changed: list[Array], rows: Array = rows, values: Any = values) -> Tensor:
            outputs = _outputs(model, np.concatenate([rows, *changed]), values)
            first, *rest = outputs.split(len(rows))
            return torch.stack([(own - first).abs().max() for own in rest])

        usual, *found = moves([others, *(change.of(rows) for change in changes)])
        changes = [c for c, move in zip(changes, found, strict=True) if not move > UNSEEN * usual]
    if not changes:
        return []
    used = moves([_mixed(rows, others, change) for change in changes]) > 100 * UNSEEN * usual
    return list(itertools.compress(changes, used)) if usual > 0 else []


def _mixed(rows: Array, others: Array, change: Change) -> Array:
    """The rows, with the inputs that the change is about taken from other rows."""
    flat, places = rows.reshape(len(rows), -1).copy(), [*change.negated, *change.exchanged]
    flat[:, places] = others.reshape(len(rows), -1)[:, places]
    return flat.reshape(rows.shape)


def _outputs(model: Model, rows: Array, values: dict[Tensor, Tensor]) -> Tensor:
    with recording_gradients():
        result = model.result(rows, values)
    if not isinstance(result, Tensor) or result.shape[:1] != (len(rows),):
        raise NotApplicableError("the model does not return one tensor with a result for each row")
    if not result.isfinite().all():
        raise NotApplicableError("the model's outputs are not finite at random weights")
    return result.detach().reshape(len(rows), -1).double()


def cost_of_blindness(X: Array, targets: Targets, changes: list[Change]) -> dict[str, float]:
    """How well nearest neighbours predict the targets, and how well if they share the blindness.

    The scores are balanced accuracies or R², with each row left out in turn.
    """
    flat = X.reshape(len(X), -1).astype(np.float64)
    scales = flat.std(axis=0)
    scales[scales == 0] = 1
    distances = cdist(flat / scales, flat / scales)
    blind = distances.copy()
    for change in changes[:MAX_JUDGED]:
        np.minimum(blind, cdist(flat / scales, change.of(flat) / scales), out=blind)
    score = _row_scores(targets)
    seeing, blinded = score(_neighbours(distances)), score(_neighbours(blind))
    return {
        "score": float(seeing.mean()),
        "blind_score": float(blinded.mean()),
        "loss_error": float((seeing - blinded).std()) / math.sqrt(len(flat)),
    }


def _neighbours(distances: Array) -> Array:
    np.fill_diagonal(distances, np.inf)
    count = min(N_NEIGHBOURS, len(distances) - 1)
    return np.argpartition(distances, count - 1, axis=1)[:, :count]


def _row_scores(targets: Targets) -> Callable[[Array], Array]:
    """From each row's neighbours, numbers whose mean is the score."""
    if (labels := targets.labels) is None:
        table = targets.table
        spread = table.var(axis=0).sum() or 1
        return lambda near: 1 - np.square(table[near].mean(axis=1) - table).sum(axis=1) / spread
    sizes = np.bincount(labels)
    weights = len(labels) / np.count_nonzero(sizes) / sizes[labels]
    votes = np.eye(len(sizes))[labels] * weights[:, None]
    return lambda near: weights * (votes[near].sum(axis=1).argmax(axis=1) == labels)
