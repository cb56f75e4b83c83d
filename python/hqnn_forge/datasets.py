"""Synthetic data with a known best classifier. Loads neither torch nor PennyLane."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hqnn_forge._checks import (
    check_choice,
    check_count,
    check_fits_in_memory,
    check_number,
    data_rows,
)

__all__ = ["gaussian_xor_mixture", "xor_oracle"]

CONVENTIONS = ("paper", "code")


def gaussian_xor_mixture(
    n_samples: int = 32,
    n_features: int = 4,
    *,
    n_informative: int = 2,
    noise: float = 0.1,
    convention: str = "paper",
    seed: int | np.random.Generator | None = 0,
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Clusters at the corners of a cube, labelled by the product of the corner's signs.

    This is the task of Incudini et al. (arXiv:2212.11826). No linear classifier solves it.

    Parameters
    ----------
    n_samples, n_features : int
        The shape of `X`.
    n_informative : int
        How many leading features hold the clusters. The others are 0.
    noise : float
        The width of a cluster; see `convention`.
    convention : {"paper", "code"}
        "paper" draws corners at ±1 at random, and adds Gaussian noise of *variance* `noise`.
        "code" follows the authors' program, which made their published table: it visits corners
        at ±0.5 in turn, so the labels alternate, and adds noise uniform on [−noise, noise].
    seed : int, numpy.random.Generator or None
        The source of the draws.

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
    y : ndarray of shape (n_samples,)
        -1 or +1.

    Examples
    --------
    >>> X, y = gaussian_xor_mixture(4, 3, noise=0, convention="code")
    >>> X.tolist()
    [[0.5, 0.5, 0.0], [0.5, -0.5, 0.0], [-0.5, -0.5, 0.0], [-0.5, 0.5, 0.0]]
    >>> y.tolist()
    [1, -1, 1, -1]
    """
    n_samples = check_count("n_samples", n_samples)
    n_features = check_count("n_features", n_features)
    n_informative = _checked_informative(n_informative, n_features)
    check_choice("convention", convention, CONVENTIONS)
    check_number("noise", noise)
    check_fits_in_memory("the data", 8 * n_samples * n_features, "lower n_samples")

    rng = np.random.default_rng(seed)
    shape = n_samples, n_informative
    X = np.zeros((n_samples, n_features))
    if convention == "paper":
        signs = rng.choice([-1, 1], shape)
        X[:, :n_informative] = signs + rng.normal(0, math.sqrt(noise), shape)
    else:
        signs = _corners_in_turn(*shape)
        X[:, :n_informative] = signs / 2 + rng.uniform(-noise, noise, shape)
    return X, signs.prod(axis=1)


def xor_oracle(X: Any, n_informative: int = 2) -> NDArray[np.int64]:
    """The best classifier of the mixture: the sign of the product of the informative features.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
    n_informative : int
        How many leading features count. A feature of exactly 0 counts as positive.

    Returns
    -------
    ndarray of shape (n_samples,)
        -1 or +1.

    Examples
    --------
    >>> xor_oracle([[0.9, -1.2, 0.0], [-0.4, -0.1, 0.0]]).tolist()
    [-1, 1]
    """
    rows = data_rows("X", X)
    informative = rows[:, : _checked_informative(n_informative, rows.shape[1])]
    labels: NDArray[np.int64] = np.where(informative < 0, -1, 1).prod(axis=1)
    return labels


def _checked_informative(n_informative: int, n_features: int) -> int:
    count = check_count("n_informative", n_informative)
    if count > n_features:
        raise ValueError(f"n_informative must be at most the {n_features} features, got {count}")
    return count


def _corners_in_turn(n_samples: int, n_informative: int) -> NDArray[np.int64]:
    """Signs in Gray-code order: one changes from each row to the next."""
    index = np.arange(n_samples)[:, None] % min(2**n_informative, n_samples)
    bits = (index ^ index >> 1) >> np.arange(n_informative)[::-1] & 1
    return np.where(bits, -1, 1)
