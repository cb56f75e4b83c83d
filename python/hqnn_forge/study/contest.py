"""Cross-validates the path kernel against its baselines on a table."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.decomposition import PCA
from sklearn.metrics.pairwise import rbf_kernel

from hqnn_forge import _progress
from hqnn_forge._checks import check_count, check_fits_in_memory, data_rows
from hqnn_forge._classes import numbered_classes
from hqnn_forge._limits import MAX_FEATURE_QUBITS
from hqnn_forge.kernels import WeightPath, geometric_difference, kernel_concentration
from hqnn_forge.kernels.classifier import MIN_QUBITS, fit_combiner, padded

from ._trial import Floats, Trial
from ._validation import Indices, Score, baseline, check_class_sizes, splits_of, standardised
from .contest_result import KernelContest

SPREAD = 0.6
"""The widest input's standard deviation. Inputs are angles: far more would wrap rows together."""
_GEOMETRY_ROWS = 500  # the geometric difference takes time cubic in its rows


class _Entry(NamedTuple):
    """One method in one fold: its class for every row, and its kernel on the first rows."""

    method: str
    guesses: NDArray[Any]
    kernel: Floats | None


def kernel_contest(
    X: Any,
    y: Any,
    *,
    qubits: int = 4,
    layers: int = 10,
    epochs: int = 200,
    folds: int = 5,
    max_rows: int = 2000,
    seed: int = 0,
) -> KernelContest:
    """Find out whether the path kernel classifies a table better than its baselines do.

    Each stratified fold standardises its training rows, reduces them to `qubits` principal
    components if they are wider, and trains the default circuit of `PathKernelClassifier`: once for
    two classes, and for more once for each against the rest. No setting is tuned, on either side.

    Parameters
    ----------
    X : array-like of shape (M, n_features)
    y : array-like of M labels
        Of any kind, with at least two rows of each.
    qubits : int
        The most inputs to keep, up to 20. Fewer than three are padded with zeros.
    layers, epochs : int
        The circuit's depth, and the length of its training.
    folds : int
        Lowered to the size of the smallest class, if that is less.
    max_rows : int
        A longer table is subsampled to about this many rows, in proportion to its classes.
    seed : int
        Decides the subsample, the folds and the first weights.
    """
    check_count("qubits", qubits, maximum=MAX_FEATURE_QUBITS)
    folds = check_count("folds", folds, minimum=2)
    rng = np.random.default_rng(check_count("seed", seed, minimum=0))
    features = data_rows("X", X)
    classes, labels = _encoded(y, len(features))
    kept = _subsample(labels, check_count("max_rows", max_rows), folds, rng)
    n_rows, features, labels = len(features), features[kept].astype(np.float64), labels[kept]
    check_fits_in_memory(
        f"the kernels of {len(kept):,} rows", 6 * 8 * len(kept) ** 2, "lower max_rows"
    )
    splits = splits_of(len(labels), labels, folds)  # `kept` is in random order
    folds = len(splits)
    width = min(qubits, features.shape[1], *(len(seen) for seen, _ in splits))
    positives = [1] if len(classes) == 2 else list(range(len(classes)))
    train = partial(Trial.train, layers=layers, shared_weights=False, epochs=epochs, loss="bce")

    right: dict[str, list[NDArray[np.bool_]]] = defaultdict(list)
    kernels: dict[str, Floats] = {}
    paths: list[WeightPath] = []

    def follow(task: str) -> AbstractContextManager[_progress.Update]:
        """Folds the trainings into one bar. The other tasks are shorter."""

        def advance(share: float) -> None:
            if task == "Training":
                update((len(paths) + share) / (folds * len(positives)))

        return nullcontext(advance)

    with _progress.task("Cross-validation") as update, _progress.listening(follow):
        for seen, unseen in splits:
            scaled, angles = _prepared(features[np.r_[seen, unseen]], len(seen), width)
            trials = []
            for positive in positives:
                trials.append(train(padded(angles, MIN_QUBITS), labels[seen] == positive, rng))
                paths.append(trials[-1].path)
            entries = [*_quantum_entries(trials, labels[seen])]
            entries.append(_rbf_entry("rbf_svm", angles, labels[seen]))
            if width < features.shape[1]:
                entries.append(_rbf_entry("rbf_svm_all_features", scaled, labels[seen]))
            for method, guesses, kernel in entries:
                right[method].append(guesses[len(seen) :] == labels[unseen])
                if kernel is not None:
                    kernels.setdefault(method, kernel)

    return KernelContest(
        n_rows=n_rows,
        n_features=features.shape[1],
        class_sizes=dict(zip(classes, np.bincount(labels).tolist(), strict=True)),
        settings={
            "inputs": width,
            "qubits": max(width, MIN_QUBITS),
            "layers": layers,
            "epochs": epochs,
            "folds": folds,
            "seed": seed,
        },
        accuracies={method: Score.of(by_fold) for method, by_fold in right.items()},
        lead=Score.of_lead(right["path_kernel"], right["rbf_svm"]),
        geometric_differences={
            method: geometric_difference(kernels["rbf_svm"], kernel) if kernel.any() else np.nan
            for method, kernel in kernels.items()
            if not method.startswith("rbf")
        },
        concentrations={
            method: kernel_concentration(kernel / (kernel.diagonal().mean() or 1))
            for method, kernel in kernels.items()
        },
        paths=paths,
        kernel=kernels["path_kernel"],
        kernel_labels=labels[splits[0][0][:_GEOMETRY_ROWS]],
    )


def _encoded(y: Any, n_rows: int) -> tuple[list[str], Indices]:
    """The classes' names, and each row's position among them.

    They are in order of appearance, so that no result depends on how they are spelled.
    """
    labels, names = numbered_classes(y, n_rows, sort=False)
    classes = list(map(str, names))
    check_class_sizes(labels, classes)
    return classes, labels


def _subsample(labels: Indices, max_rows: int, folds: int, rng: np.random.Generator) -> Indices:
    """Rows in random order: each class's share of `max_rows`, but no fewer than `folds`."""
    order = rng.permutation(len(labels))
    shuffled, quotas = labels[order], np.bincount(labels) * min(1, max_rows / len(labels))
    places = [
        np.flatnonzero(shuffled == label)[: max(folds, round(quota))]
        for label, quota in enumerate(quotas)
    ]
    return order[np.sort(np.concatenate(places))]


def _prepared(rows: Floats, n_train: int, width: int) -> tuple[Floats, Floats]:
    """All rows standardised, and reduced to angles. Only the first `n_train` set the scales."""
    scaled = standardised(rows, n_train)
    reduced = scaled
    if width < rows.shape[1]:
        reduced = PCA(width, random_state=0).fit(scaled[:n_train]).transform(scaled)
    return scaled, reduced * SPREAD / reduced[:n_train].std(axis=0).max()


def _quantum_entries(trials: list[Trial], y_train: Indices) -> Iterator[_Entry]:
    """From a trial for each class against the rest, or one for the second of two classes."""
    corner = slice(min(len(y_train), _GEOMETRY_ROWS))
    stretches = [trial.stretches() for trial in trials]
    for method in stretches[0]:
        scores, mean_kernel = [], np.zeros((corner.stop, corner.stop))
        for trial, by_method in zip(trials, stretches, strict=True):
            kernel = trial.kernel(by_method[method])
            scores.append(trial.svm_scores(kernel))
            mean_kernel += kernel[corner, corner] / len(trials)
        yield _Entry(method, _combined(np.transpose(scores), y_train), mean_kernel)
    outputs = [trial.circuit_scores() for trial in trials]
    guesses = np.argmax(outputs, axis=0) if len(trials) > 1 else outputs[0] > 0
    yield _Entry("trained_circuit", guesses, None)


def _combined(scores: Floats, y_train: Indices) -> NDArray[Any]:
    """Each row's class from its SVMs' scores, as `PathKernelClassifier` finds it."""
    if scores.shape[1] == 1:
        return scores[:, 0] > 0
    return np.asarray(fit_combiner(scores[: len(y_train)], y_train).predict(scores))


def _rbf_entry(method: str, rows: Floats, y_train: Indices) -> _Entry:
    seen = rows[: len(y_train)]
    gamma = 1 / (seen.shape[1] * seen.var())  # SVC's own default
    guesses = baseline("rbf_svm").fit(seen, y_train).predict(rows)
    return _Entry(method, guesses, rbf_kernel(seen[:_GEOMETRY_ROWS], gamma=gamma))
