"""A kernel matrix as an image."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from hqnn_forge._checks import to_numpy

from .canvas import axes


def kernel_matrix(K: Any, y: Any = None, ax: Axes | None = None) -> Axes:
    """Draw a kernel matrix as an image, on `ax` or on a new figure.

    Parameters
    ----------
    K : array-like of shape (n, m)
        The kernel.
    y : array-like of shape (n,), optional
        Labels. A square kernel is then sorted by class, so that one that fits them shows blocks.
    """
    kernel, borders = to_numpy(K), []
    if kernel.ndim != 2 or not kernel.size:
        raise ValueError(f"K must be a matrix, got shape {kernel.shape}")
    if y is not None:
        labels = to_numpy(y).reshape(-1)
        if kernel.shape != (len(labels), len(labels)):
            raise ValueError(
                f"K must have a row and a column for each of the {len(labels)} labels, "
                f"got shape {kernel.shape}"
            )
        order = np.argsort(labels, kind="stable")
        kernel = kernel[np.ix_(order, order)]
        borders = list(np.unique(labels, return_counts=True)[1].cumsum()[:-1] - 0.5)
    ax = axes(ax, (4.4, 3.6))
    ax.figure.colorbar(ax.imshow(kernel), ax=ax)
    for border in borders:
        ax.axhline(border, color="white", linewidth=0.8)
        ax.axvline(border, color="white", linewidth=0.8)
    ax.set(xlabel="row" if y is None else "row, sorted by class", ylabel="row")
    return ax
