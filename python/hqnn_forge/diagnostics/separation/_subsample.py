"""Subsamples that keep the classes' proportions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hqnn_forge._checks import check_count, to_numpy


def stratified_subsample_indices(
    y: Any, max_rows: int | None = None, *, seed: int = 0
) -> NDArray[np.intp]:
    """The rows of a repeatable subsample that keeps the classes' proportions.

    Each class gets its share of `max_rows`, rounded by largest remainder, and at least one row.
    Where there are more classes than rows, the largest classes get one each.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        Labels of any number of classes.
    max_rows : int, optional
        The size of the subsample, at least 1. By default, or if there are no more, all rows.
    seed : int
        Seeds `numpy.random.default_rng`.

    Returns
    -------
    ndarray
        Row indices, ascending.

    Raises
    ------
    ValueError
        If `max_rows` is not a positive integer.

    Examples
    --------
    >>> y = np.array(["common"] * 98 + ["rare"] * 2)
    >>> y[stratified_subsample_indices(y, 4)].tolist()
    ['common', 'common', 'common', 'rare']
    """
    labels = to_numpy(y).reshape(-1)
    if max_rows is None or check_count("max_rows", max_rows) >= len(labels):
        return np.arange(len(labels), dtype=np.intp)
    rng = np.random.default_rng(check_count("seed", seed, 0))
    try:
        by_class = np.argsort(labels, kind="stable")
        sizes = np.unique(labels, return_counts=True)[1]
    except TypeError as error:
        raise ValueError(f"y must hold labels of one kind, with none missing: {error}") from None
    starts = np.cumsum(sizes) - sizes
    picks = [
        starts[label] + rng.choice(sizes[label], size=quota, replace=False)
        for label, quota in _quotas(sizes, int(max_rows))
    ]
    return np.sort(by_class[np.concatenate(picks)])


def _quotas(sizes: NDArray[np.intp], total: int) -> list[tuple[int, int]]:
    """Each class that gets rows and how many, in the order of drawing."""
    if total < len(sizes):
        return [(label, 1) for label in np.argsort(-sizes, kind="stable")[:total].tolist()]
    shares = total * sizes / sizes.sum()
    quotas = np.floor(shares).astype(np.intp)
    quotas[np.argsort(quotas - shares, kind="stable")[: total - quotas.sum()]] += 1
    for label in np.flatnonzero(quotas == 0):
        quotas[quotas.argmax()] -= 1
        quotas[label] = 1
    return list(enumerate(quotas.tolist()))
