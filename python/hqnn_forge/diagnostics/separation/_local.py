"""A feature matrix on this machine, which the core reads where it lies."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from hqnn_forge import _core, _progress
from hqnn_forge._checks import check_fits_in_memory, to_numpy

from ._pairs import PairBatch, PairSampler

_FACTOR_COPIES = 4
"""About how many matrices of min(M, d) × d numbers the core holds at once."""


class LocalFeatures:
    """Groups of float32 or float64 columns, in any memory layout, that stand side by side."""

    def __init__(self, groups: list[NDArray[Any]]) -> None:
        self.groups = groups
        self.shape = (len(groups[0]), sum(group.shape[1] for group in groups))

    @classmethod
    def of(cls, F: Any, least_rows: int) -> Self:
        """Views of the user's `F`. Only values of other types are copied."""
        pandas = sys.modules.get("pandas")
        is_frame = pandas is not None and isinstance(F, pandas.DataFrame) and not F.empty
        groups = _frame_groups(F) if is_frame else [_as_array(F)]
        check_matrix(groups[0].shape, groups[0].dtype, least_rows)
        return cls([_as_floats(group) for group in groups])

    def check_finite(self) -> None:
        _core.check_finite(self.groups, 0)

    def take(self, rows: NDArray[np.intp]) -> "LocalFeatures":
        return LocalFeatures([group[rows] for group in self.groups])

    def summary(self, positive: NDArray[np.bool_] | None) -> "_core.Summary":
        n_rows, n_features = self.shape
        check_fits_in_memory(
            f"the covariance factors of F, of shape {self.shape},",
            _FACTOR_COPIES * 8 * min(n_rows, n_features) * n_features,
            "measure fewer rows or columns",
        )
        with _progress.task("Class statistics") as update:
            return _core.summarise(self.groups, positive, progress=update)

    def distance_sums(
        self, positive: NDArray[np.bool_], scales: list[float]
    ) -> tuple[float, float]:
        """The sums of the scaled distances within the classes, and between them."""
        with _progress.task("Pairwise distances") as update:
            return _core.distance_sums(self.groups, positive, scales, progress=update)

    def sample_moments(
        self, sampler: PairSampler, batches: Sequence[PairBatch], scales: list[float]
    ) -> Iterator[NDArray[np.float64]]:
        for batch in batches:
            left, right = sampler.draw(batch)
            yield batch.moments(_core.paired_distances(self.groups, left, right, scales))


def check_matrix(shape: tuple[int, ...], dtype: DTypeLike, least_rows: int) -> None:
    if np.dtype(dtype).kind not in "fiuO":
        raise TypeError(f"F must hold real numbers, got dtype {dtype}")
    if len(shape) != 2:
        raise ValueError(f"F must be a matrix of shape (n_samples, n_features), got shape {shape}")
    _core.check_feature_shape(shape[0], shape[1], least_rows)


def _as_floats(values: NDArray[Any]) -> NDArray[Any]:
    """`values` itself if the core can read it, and else a float64 copy."""
    if values.dtype in (np.float32, np.float64) and values.flags.aligned:
        return values
    check_fits_in_memory(
        f"F of dtype {values.dtype}, as float64,",
        8 * values.size,
        "pass float32 or float64, or a Dask array, which is converted chunk by chunk",
    )
    try:
        return values.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(f"F must hold real numbers: {error}") from None


def _as_array(F: Any) -> NDArray[Any]:
    if np.ma.is_masked(F):
        raise ValueError(f"F must have no missing values, got {F.mask.sum()} masked ones")
    try:
        return to_numpy(F)
    except ValueError as error:
        raise ValueError(f"F must be a matrix, with rows of one length: {error}") from None


def _frame_groups(frame: Any) -> list[NDArray[Any]]:
    """A data frame's own arrays, which `to_numpy` would copy into one."""
    is_one_array = np.may_share_memory(frame.iloc[:1].to_numpy(), frame.iloc[:1, 0].to_numpy())
    if is_one_array or all(dtype.kind == "b" for dtype in frame.dtypes):
        return [frame.to_numpy()]
    groups = []
    for name, column in frame.items():
        if column.dtype.kind not in "fiub":
            raise TypeError(
                f"F must hold real numbers, got dtype {column.dtype} in column {name!r}"
            )
        is_plain_float = isinstance(column.dtype, np.dtype) and column.dtype.kind == "f"
        values = column.to_numpy() if is_plain_float else column.to_numpy(float, na_value=np.nan)
        groups.append(values[:, None])
    return groups
