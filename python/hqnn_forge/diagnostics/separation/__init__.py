"""How well a feature matrix separates two classes, before any head is trained on it.

``F`` has a row for each of M samples and a column for each of d features, and may be an array, a
tensor, a data frame, a memory map or a Dask array. The labels ``y`` are 0/1 or -1/+1. A measure
that is 0/0 on the data is NaN, and one without an upper bound is ``inf``. None changes when a
vector is added to every row, and only the distances change when all features are rescaled together.
"""

from ._estimate import SeparationEstimate, estimate_separation
from ._measures import (
    SeparationMeasures,
    effective_rank,
    fisher_discriminant_ratio,
    separation_measures,
)
from ._pairwise import PairwiseDistances, linear_feature_kernel, pairwise_distances
from ._subsample import stratified_subsample_indices

__all__ = [
    "PairwiseDistances",
    "SeparationEstimate",
    "SeparationMeasures",
    "effective_rank",
    "estimate_separation",
    "fisher_discriminant_ratio",
    "linear_feature_kernel",
    "pairwise_distances",
    "separation_measures",
    "stratified_subsample_indices",
]
