"""Class labels of any kind, as numbers."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ._checks import to_numpy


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
