"""Finds out whether a model's circuits help it on held-out rows."""

import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from hqnn_forge import _core, _progress
from hqnn_forge._checks import check_count, check_number, data_rows
from hqnn_forge._engine import (
    Forward,
    NotApplicableError,
    keeping_random_state,
    threads,
    training_pass,
    unpacked,
)
from hqnn_forge._limits import MAX_STEPS
from hqnn_forge._training import LossFunction, Targets, check_loss

from . import _workers
from ._fitting import Build, Fitted, Training
from ._validation import Array, Score, Split, baseline, check_class_sizes, splits_of, standardised
from ._variants import VARIANTS
from .ablation_result import BASELINES, Ablation

MAX_SVM_ROWS = 10_000  # its time grows with their square
WORTH_PROCESSES = 10.0  # seconds of work; each process takes three to load torch and PennyLane

Key = tuple[str, int]
"""A row of the result, and a fold."""


def ablate(
    build: Build | Mapping[str, Build],
    X: Any,
    y: Any,
    *,
    loss: LossFunction | None = None,
    epochs: int = 30,
    lr: float = 0.03,
    folds: int = 5,
    seed: int = 0,
    batch_size: int = 32,
    n_jobs: int | None = None,
    forward: Forward | None = None,
) -> Ablation:
    """Train a model with and without the parts of its circuits, beside classical baselines.

    In each fold, every variant starts from the same new model and sees the same batches. No setting
    is tuned, on either side. Circuits run exactly, without shots or training noise.

    Parameters
    ----------
    build
        A function that returns a new, untrained model. A mapping of names to such functions
        compares those candidates instead of the variants of one.
    X : array-like of shape (n_rows, ...), or DataLoader
        Given to the models as it is. Only the baselines standardise it.
    y
        Classes (numbers, text or one-hot) or real targets. None takes those of a loader.
    loss
        ``loss(outputs, y)``. By default the cross-entropy, with each class weighted equally, or the
        squared error. One output is one logit, unless it is a probability at all weights, or this
        loss is 0 where it equals `y`.
    epochs, lr, batch_size
        For Adam, whose rate falls from `lr` to 0 along a cosine.
    folds
        Lowered to the size of the smallest class, if that is less.
    seed
        Decides the folds, the first weights and the batches.
    n_jobs
        How many trainings run at once, counted as in scikit-learn; by default one for each core. A
        long study uses worker processes. The result does not depend on it.
    forward
        ``forward(model, X)``, for a model that is not called as ``model(X)``.
    """
    rows = _rows_of(build)
    check_loss(loss)
    check_number("lr", lr)
    settings = {
        "epochs": check_count("epochs", epochs, maximum=MAX_STEPS),
        "lr": float(lr),
        "batch_size": check_count("batch_size", batch_size),
    }
    rng = np.random.default_rng(check_count("seed", seed, minimum=0))
    X, loaded = unpacked("X", X)
    inputs = data_rows("X", X, matrix=False)
    if y is None and loaded is None:
        raise ValueError("y must hold the targets of X, got None")
    targets = Targets.of(loaded if y is None else y, len(inputs))
    splits = _shuffled_splits(targets, check_count("folds", folds, minimum=2), rng)
    seeds = rng.integers(2**32, size=len(splits)).tolist()
    training = Training(
        inputs,
        targets,
        loss,
        forward,
        epochs,
        lr,
        batch_size,
        getattr(X, "requires_grad", False),
        torch.get_default_dtype(),
    )
    for name, (own, variant) in rows.items():
        if variant == "model":
            _check_trainable(training, own, splits[0][0], name if own is not build else None)

    tasks: dict[Key, Callable[[], Fitted | str]] = {}
    for fold, split in enumerate(splits):
        for name, (own, variant) in rows.items():
            tasks[name, fold] = partial(training.attempt, own, variant, split, seeds[fold])
        for name in BASELINES:
            tasks[name, fold] = partial(_fit_baseline, name, training, split)
    notes: list[str] = []
    with threads(n_jobs), _progress.task("Cross-validation") as update, _progress.listening(None):
        results: dict[Key, Fitted | str] = {}
        for key, result in _finished(tasks, len(rows) + len(BASELINES), notes):
            results[key] = result
            update(len(results) / len(tasks))
    if len(splits[0][0]) > MAX_SVM_ROWS:
        notes.append(f"The RBF SVM was trained on {MAX_SVM_ROWS:,} rows of each fold.")
    settings |= {"folds": len(splits), "seed": seed}
    by_name = {n: [results[n, fold] for fold in range(len(splits))] for n in (*rows, *BASELINES)}
    return _ablation(by_name, targets, splits, isinstance(build, Mapping), settings, notes)


def _rows_of(build: Any) -> dict[str, tuple[Build, str]]:
    """For each trained row of the result, what builds its model, and the variant."""
    for own in build.values() if isinstance(build, Mapping) else [build]:
        if isinstance(own, nn.Module) or not callable(own):
            raise TypeError(
                f"build must be a function that returns a new model, got {type(own).__name__}; "
                "a model that exists already may have seen the test rows"
            )
    if not isinstance(build, Mapping):
        return {variant: (build, variant) for variant in VARIANTS}
    rows = {str(name): (own, "model") for name, own in build.items()}
    if not rows or len(rows) < len(build) or rows.keys() & set(BASELINES):
        raise ValueError(
            f"build must have one or more distinct names other than {' and '.join(BASELINES)}, "
            f"got {list(build)}"
        )
    return rows


def _shuffled_splits(targets: Targets, folds: int, rng: np.random.Generator) -> list[Split]:
    order = rng.permutation(len(targets.values))
    if targets.labels is not None:
        check_class_sizes(targets.labels, targets.classes)
    elif not np.ptp(targets.table, axis=0).all():
        raise ValueError("each target in y must vary, or it has no R²")
    splits = splits_of(len(order), targets.take(order).labels, folds)
    return [(order[seen], order[unseen]) for seen, unseen in splits]


def _check_trainable(training: Training, build: Build, seen: Array, name: str | None) -> None:
    """Refuse, before any work, a model that would fail in every fold or carry over between them."""
    who = "build" if name is None else f"candidate {name!r}"
    with training.seeded(0):
        first, second = (training.model(build, seen) for _ in range(2))
        shared = {*first.module.parameters()} & {*second.module.parameters()}
        if first.module is second.module or any(parameter.requires_grad for parameter in shared):
            raise ValueError(
                f"{who} must return a new model each time, but two of them share trainable "
                "parameters, which would carry one fold's test rows into the next"
            )
        if name is None:
            first.require_circuits()
        training, rows = training.reading(first, seen), seen[: training.batch_size]
        outputs = training_pass(first, first.passes.tensor(training.X[rows]))
        try:
            training.targets.take(rows).predictions(outputs)
        except NotApplicableError as error:
            raise ValueError(f"{who}: {error}") from None
        training.targets.take(rows).loss(outputs, training.loss)


def _fit_baseline(method: str, training: Training, split: Split) -> Fitted | str:
    seen, unseen = split
    seen, targets = seen[:MAX_SVM_ROWS] if method == "rbf_svm" else seen, training.targets
    estimator = baseline(
        method, targets.labels is None, "balanced" if training.loss is None else None
    )
    rows = training.X[np.r_[seen, unseen]].reshape(len(seen) + len(unseen), -1)
    try:
        scaled = standardised(rows.astype(np.float64), len(seen))
        known = targets.table if targets.labels is None else targets.labels
        predictions = estimator.fit(scaled[: len(seen)], known[seen]).predict(scaled[len(seen) :])
    except ValueError as error:
        return str(error)
    return Fitted(predictions, [], 0)


def _finished(
    tasks: dict[Key, Callable[[], Fitted | str]], n_per_fold: int, notes: list[str]
) -> Iterator[tuple[Key, Fitted | str]]:
    """Here, until it is clear that the rest is worth the start of worker processes."""
    left, start, n_workers = dict(tasks), time.perf_counter(), _core.thread_count()
    for n_done, key in enumerate(tasks, 1):
        yield key, left.pop(key)()
        seconds = (time.perf_counter() - start) / n_done * len(left)
        if n_workers > 1 and n_done <= n_per_fold and seconds > WORTH_PROCESSES:
            if (obstacle := _workers.why_not_sent(left)) is None:
                with keeping_random_state():  # which the start of the processes draws from
                    yield from _workers.each_result(left, n_workers)
                return
            notes.append(f"One model trained at a time, as it cannot be pickled ({obstacle}).")
            n_workers = 1


def _ablation(
    results: dict[str, list[Fitted | str]],
    targets: Targets,
    splits: list[Split],
    has_candidates: bool,
    settings: dict[str, Any],
    notes: list[str],
) -> Ablation:
    row_scores, skipped, fits = {}, {}, {}
    for name, by_fold in results.items():
        if reasons := [result for result in by_fold if isinstance(result, str)]:
            skipped[name] = reasons[0]
            continue
        fits[name] = [result for result in by_fold if isinstance(result, Fitted)]
        row_scores[name] = [
            _row_scores(fit.predictions, targets, unseen)
            for fit, (_, unseen) in zip(fits[name], splits, strict=True)
        ]
    scores = {name: Score.of(own) for name, own in row_scores.items()}
    entrants = [n for n in scores if (n not in BASELINES if has_candidates else n == "model")]
    best = max(entrants, key=lambda name: scores[name].mean, default=None)
    return Ablation(
        metric="r2" if targets.labels is None else "balanced_accuracy",
        n_rows=len(targets.values),
        classes=list(map(str, targets.classes)),
        settings=settings,
        scores=scores,
        best=best,
        leads={
            name: Score.of_lead(row_scores[best], own)
            for name, own in row_scores.items()
            if best is not None and name != best
        },
        skipped=skipped,
        n_parameters={n: own[0].n_parameters for n, own in fits.items() if n not in BASELINES},
        losses={n: np.mean([f.losses for f in own], axis=0).tolist() for n, own in fits.items()},
        has_candidates=has_candidates,
        notes=notes,
    )


def _row_scores(predictions: Array, targets: Targets, rows: Array) -> Array:
    """Numbers whose mean is the fold's score, and whose scatter gives its error."""
    if targets.labels is None:
        errors = np.square(predictions.reshape(len(rows), -1) - targets.table[rows])
        scores: Array = 1 - (errors / targets.table.var(axis=0)).mean(axis=1)
        return scores
    labels = targets.labels[rows]
    is_right, sizes = predictions == labels, np.bincount(labels)
    recalls = np.bincount(labels, is_right) / sizes
    shares = len(rows) / (len(sizes) * sizes[labels])
    return np.asarray(recalls.mean() + (is_right - recalls[labels]) * shares)
