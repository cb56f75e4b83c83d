"""Folds, classical baselines, errors and verdicts, for a kernel contest and an ablation alike."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.multioutput import MultiOutputRegressor
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

Array = NDArray[Any]
Indices = NDArray[np.intp]
Split = tuple[Indices, Indices]
"""The rows to train on, and those held out."""


@dataclass(frozen=True)
class Score:
    """A mean over the folds.

    Its standard error is the larger of those from the spread between folds and between rows: a
    few folds can agree by luck, and the rows alone miss the chance in training.
    """

    mean: float
    standard_error: float
    by_fold: tuple[float, ...]

    @classmethod
    def of(cls, rows_by_fold: Sequence[Array]) -> Self:
        means = np.array([rows.mean() for rows in rows_by_fold])
        samples = means, np.concatenate(rows_by_fold)
        error = max(sample.std(ddof=1) / math.sqrt(len(sample)) for sample in samples)
        return cls(float(means.mean()), float(error), tuple(means.tolist()))

    @classmethod
    def of_lead(cls, ours: Sequence[Array], theirs: Sequence[Array]) -> Self:
        """From the differences on the same rows."""
        return cls.of([a.astype(float) - b for a, b in zip(ours, theirs, strict=True)])

    @property
    def verdict(self) -> str:
        """Of a lead: "better" or "worse" by over two standard errors, or else a "tie"."""
        if abs(self.mean) <= 2 * self.standard_error:
            return "tie"
        return "better" if self.mean > 0 else "worse"

    def __str__(self) -> str:
        return f"{self.mean:z.3f} ± {self.standard_error:.3f}"


def check_class_sizes(labels: Indices, classes: Sequence[Any]) -> None:
    if (sizes := np.bincount(labels)).min() < 2:
        raise ValueError(
            f"class {str(classes[int(sizes.argmin())])!r} has one row, "
            "but cross-validation needs two or more"
        )


def splits_of(n_rows: int, labels: Indices | None, folds: int) -> list[Split]:
    """Of rows in random order. There are no more folds than the smallest class has rows."""
    if labels is None:
        return list(KFold(min(folds, n_rows)).split(np.empty(n_rows)))
    return list(StratifiedKFold(min(folds, np.bincount(labels).min())).split(labels, labels))


def standardised(rows: Array, n_train: int) -> Array:
    """Only the first `n_train` rows set the scales."""
    if not np.ptp(rows[:n_train], axis=0).any():
        raise ValueError("no feature varies among the training rows of a fold")
    _, exponents = np.frexp(np.abs(rows[:n_train]).max(axis=0))
    rows = np.ldexp(rows, -exponents)  # so that no unit makes a variance overflow or vanish
    return np.asarray(StandardScaler().fit(rows[:n_train]).transform(rows))


def baseline(method: str, is_regression: bool = False, class_weight: str | None = None) -> Any:
    """An untrained "linear" model or "rbf_svm", with scikit-learn's default settings."""
    if is_regression:
        regressor = Ridge() if method == "linear" else MultiOutputRegressor(SVR())
        return TransformedTargetRegressor(regressor, transformer=StandardScaler())
    if method == "linear":
        return LogisticRegression(class_weight=class_weight, max_iter=1000)
    return SVC(class_weight=class_weight)
