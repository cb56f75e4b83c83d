"""The exact scalar measures."""

import math
import sys
from dataclasses import asdict, astuple, dataclass
from typing import TYPE_CHECKING, Any

from hqnn_forge._checks import check_count, positive_class

from ._local import LocalFeatures
from ._subsample import stratified_subsample_indices

if TYPE_CHECKING:
    from ._dask import DaskFeatures


@dataclass(frozen=True, eq=False)
class SeparationMeasures:
    """The scalar separation measures of one feature matrix.

    Records with equal fields are equal and hash alike, also where a field is NaN in both.

    Attributes
    ----------
    n_samples, n_features : int
        The shape of the matrix that was measured.
    mean_within_distance, mean_between_distance : float
        The mean Euclidean distance over the pairs of rows with equal labels, and over the others.
    distance_ratio : float
        Between over within: about 1 when the labels are unrelated to the features, ``inf`` when
        each class is one point, and NaN when all rows are equal.
    fisher_ratio : float
        See `fisher_discriminant_ratio`.
    effective_rank : float
        See `effective_rank`.
    kernel_alignment : float
        The centred alignment of the kernel ``F Fᵀ`` with the labels, in [0, 1].
    """

    n_samples: int
    n_features: int
    mean_within_distance: float
    mean_between_distance: float
    distance_ratio: float
    fisher_ratio: float
    effective_rank: float
    kernel_alignment: float

    def to_dict(self) -> dict[str, Any]:
        """The fields as plain numbers, in order."""
        return asdict(self)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, SeparationMeasures):
            return NotImplemented
        return self._comparable() == other._comparable()

    def __hash__(self) -> int:
        return hash(self._comparable())

    def _comparable(self) -> tuple[float | None, ...]:
        return tuple(None if math.isnan(value) else value for value in astuple(self))


def as_features(F: Any, least_rows: int) -> "LocalFeatures | DaskFeatures":
    dask_array = sys.modules.get("dask.array")  # no Dask array exists before it is loaded
    if dask_array is not None and isinstance(F, dask_array.Array):
        from ._dask import DaskFeatures

        return DaskFeatures(F, least_rows)
    return LocalFeatures.of(F, least_rows)


def separation_measures(
    F: Any, y: Any, *, max_rows: int | None = None, seed: int = 0
) -> SeparationMeasures:
    """Every scalar separation measure of a feature matrix, exactly.

    All pairs of rows are visited, in O(M² d) time, and no distance is stored. For millions of rows
    use `estimate_separation`.

    Parameters
    ----------
    F : array-like of shape (n_samples, n_features)
        Real features of at least 3 samples. Float arrays, memory maps and data frames are read in
        blocks, and a Dask array is reduced on its scheduler.
    y : array-like of shape (n_samples,)
        Labels, 0/1 or -1/+1, with both classes present.
    max_rows : int, optional
        Measure only the rows that `stratified_subsample_indices` picks; at least 3.
    seed : int
        The seed of that pick.

    Returns
    -------
    SeparationMeasures

    Raises
    ------
    TypeError
        If `F` is complex, boolean or not numeric.
    ValueError
        If `F` is not a finite matrix of enough rows, or `y` or `max_rows` is not as described.

    Examples
    --------
    >>> measures = separation_measures([[0.0], [2.0], [6.0], [8.0]], [0, 0, 1, 1])
    >>> measures.mean_within_distance, measures.mean_between_distance, measures.distance_ratio
    (2.0, 6.0, 3.0)
    >>> round(measures.fisher_ratio, 9), round(measures.kernel_alignment, 9)
    (18.0, 0.9)
    """
    features = as_features(F, 3)
    positive = positive_class(y, features.shape[0])
    if max_rows is not None and check_count("max_rows", max_rows, 3) < len(positive):
        features.check_finite()
        rows = stratified_subsample_indices(positive, max_rows, seed=seed)
        features, positive = features.take(rows), positive[rows]
    summary = features.summary(positive)
    sums = features.distance_sums(positive, summary.distance_scales())
    return SeparationMeasures(*summary.measures(*sums))


def fisher_discriminant_ratio(F: Any, y: Any) -> float:
    """Fisher's ratio along the best linear direction, ``δᵀ S_w⁻¹ δ``.

    δ is the difference of the class means, and S_w the pooled within-class covariance, with the
    denominator M − 2. The unit of a column does not matter, and neither do constant, repeated or
    linearly dependent columns.

    Parameters
    ----------
    F, y : array-like
        As for `separation_measures`.

    Returns
    -------
    float
        0 when the means coincide, ``inf`` when they differ along a direction in which neither class
        spreads, and NaN when all rows are equal. Classes that do not differ give about
        ``d M / (n0 n1)``.

    Raises
    ------
    TypeError, ValueError
        As `separation_measures` does.

    Examples
    --------
    The means are 6 apart, and the pooled variance is 2.

    >>> round(fisher_discriminant_ratio([[0.0], [2.0], [6.0], [8.0]], [0, 0, 1, 1]), 9)
    18.0
    """
    features = as_features(F, 3)
    return features.summary(positive_class(y, features.shape[0])).fisher_ratio()


def effective_rank(F: Any) -> float:
    """How many directions the features' variance is spread over, ``exp(−Σ p ln p)``.

    The p are the eigenvalues of the covariance, divided by their sum.

    Parameters
    ----------
    F : array-like of shape (n_samples, n_features)
        As for `separation_measures`, but 2 samples are enough.

    Returns
    -------
    float
        From 1 to ``min(n_features, n_samples − 1)``; 1 when all rows are equal.

    Raises
    ------
    TypeError, ValueError
        As `separation_measures` does for `F`.

    Examples
    --------
    >>> round(effective_rank([[1, 0, 5], [-1, 0, 5], [0, 1, 5], [0, -1, 5]]), 9)
    2.0
    """
    return as_features(F, 2).summary(None).effective_rank()
