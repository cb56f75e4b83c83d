"""The results that hold a number for each pair of rows. Only these load torch."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hqnn_forge import _core, _progress
from hqnn_forge._checks import check_fits_in_memory, positive_class, to_numpy
from hqnn_forge._histograms import distance_histograms

from ._local import LocalFeatures

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from torch import Tensor


@dataclass(frozen=True, eq=False)
class PairwiseDistances:
    """The Euclidean distance of each pair of rows, in the order (0, 1), (0, 2), ….

    Results with the same distances are equal. They are not hashable.

    Attributes
    ----------
    within : Tensor
        The pairs with equal labels.
    between : Tensor
        The pairs with different labels.
    """

    within: "Tensor"
    between: "Tensor"

    @property
    def mean_within(self) -> float:
        """The mean of `within`; NaN if no class has two samples."""
        return _mean(self.within)

    @property
    def mean_between(self) -> float:
        """The mean of `between`; 0 only if all rows are equal."""
        return _mean(self.between)

    @property
    def ratio(self) -> float:
        """``mean_between / mean_within``: ``inf`` if each class is one point, NaN for 0/0."""
        with np.errstate(all="ignore"):
            return float(np.divide(self.mean_between, self.mean_within))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, PairwiseDistances):
            return NotImplemented
        return self.within.equal(other.within) and self.between.equal(other.between)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the histograms of `within` and `between`."""
        from hqnn_forge.plots.measures import plot_distances

        return plot_distances(distance_histograms(self.within, self.between), ax)


def pairwise_distances(F: Any, y: Any) -> PairwiseDistances:
    """The distance of every pair of rows, split into those within a class and those between.

    Parameters
    ----------
    F : array-like of shape (n_samples, n_features)
        Real features.
    y : array-like of shape (n_samples,)
        Labels, 0/1 or -1/+1, with both classes present.

    Returns
    -------
    PairwiseDistances
        Float64 tensors, 4 M² bytes together.

    Raises
    ------
    TypeError
        If `F` is complex, boolean or not numeric.
    ValueError
        If `F` is not a finite, non-empty matrix, or `y` is not as described.
    MemoryError
        At once, if the result would not fit. `separation_measures` gives the means without it.

    Examples
    --------
    >>> distances = pairwise_distances([[0, 0], [0, 3], [4, 0]], [0, 0, 1])
    >>> distances.within.tolist(), distances.between.tolist(), distances.ratio
    ([3.0], [4.0, 5.0], 1.5)
    """
    features = LocalFeatures.of(F, 1)
    n_rows = features.shape[0]
    positive = positive_class(y, n_rows)
    check_fits_in_memory(
        f"the pairwise distances of {n_rows:,} rows",
        4 * n_rows * (n_rows - 1),
        "separation_measures or estimate_separation gives their means without storing them",
    )
    with _progress.task("Pairwise distances") as update:
        within, between = _core.pairwise_distances(features.groups, positive, update)
    return PairwiseDistances(_tensor(within), _tensor(between))


def linear_feature_kernel(F: Any) -> "Tensor":
    """The linear kernel ``F Fᵀ``, to pass to `hqnn_forge.kernels.kernel_target_alignment`.

    Parameters
    ----------
    F : array-like of shape (n_samples, n_features)
        Real features.

    Returns
    -------
    Tensor of shape (n_samples, n_samples)
        Float64, and exactly symmetric.

    Raises
    ------
    TypeError, ValueError, MemoryError
        As `pairwise_distances` does for `F`.

    Notes
    -----
    Rows that differ only in their last digits lose those differences in the products.
    `separation_measures` gives the alignment without that loss, and without the matrix.

    Examples
    --------
    >>> linear_feature_kernel([[1, 0], [2, 3]]).tolist()
    [[1.0, 2.0], [2.0, 13.0]]
    """
    features = LocalFeatures.of(F, 1)
    n_rows = features.shape[0]
    check_fits_in_memory(
        f"the linear kernel of {n_rows:,} rows",
        8 * n_rows**2,
        "separation_measures or estimate_separation gives its alignment without forming it",
    )
    features.check_finite()
    kernel = np.zeros((n_rows, n_rows))
    _core.add_gram(kernel, np.ascontiguousarray(np.hstack(features.groups, dtype=np.float64)))
    return _tensor(kernel)


def _tensor(values: NDArray[np.float64]) -> "Tensor":
    import torch

    return torch.from_numpy(values)


def _mean(distances: "Tensor") -> float:
    values = to_numpy(distances)
    if values.size == 0:
        return math.nan
    with np.errstate(over="ignore"):
        mean = values.mean()
    return float(mean if np.isfinite(mean) else (values / values.size).sum())
