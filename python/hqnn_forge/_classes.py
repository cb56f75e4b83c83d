"""Class labels of any kind, as numbers."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ._checks import to_numpy
from ._limits import MAX_CLASSES

MAX_SMALL_CLASSES = 20


def are_real_targets(values: NDArray[Any]) -> bool:
    """Whether numbers are measurements: not whole, or of so many values that few rows share one."""
    distinct = np.unique(values[np.isfinite(values)])
    is_float = values.dtype.kind == "f"
    if len(distinct) > 2 and is_float and (distinct % 1 != 0).any():
        return True
    most = max(MAX_SMALL_CLASSES, values.size // (5 if is_float else 2))
    return len(distinct) > min(most, MAX_CLASSES)


def numbered_classes(y: Any, n_rows: int, *, sort: bool) -> tuple[NDArray[np.intp], NDArray[Any]]:
    """Each row's position among the classes, and those: ascending, or in order of appearance."""
    labels = to_numpy(y)
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"y must have one label for each of the {n_rows} rows of X, got shape {labels.shape}"
        )
    numbers, classes = pd.factorize(labels.reshape(-1), sort=sort)
    if numbers.min() < 0:
        raise ValueError(f"y has no label in row {numbers.argmin()}")
    if len(classes) < 2:
        raise ValueError(f"y must hold at least two classes, got only {classes.tolist()[0]!r}")
    return numbers, classes
