"""Plots of a training path and of a kernel matrix. Each draws on `ax`, or on a new figure."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hqnn_forge._checks import to_numpy

if TYPE_CHECKING:
    from hqnn_forge.kernels import WeightPath


def plot_loss(path: "WeightPath", ax: Axes | None = None, **style: Any) -> Axes:
    """The training loss against the epoch. `style` goes to `Axes.plot`."""
    if path.losses is None:
        raise ValueError("the path has no losses; pass each step's loss to PathRecorder.record")
    ax = _given_or_new(ax)
    ax.plot(path.steps.numpy(), path.losses.numpy(), **style)
    ax.set(xlabel="epoch", ylabel="training loss")
    return ax


def plot_drift(path: "WeightPath", ax: Axes | None = None, **style: Any) -> Axes:
    """The weights' distance from their start against the epoch. `style` goes to `Axes.plot`."""
    ax = _given_or_new(ax)
    ax.plot(path.steps.numpy(), path.drift.numpy(), **style)
    ax.set(xlabel="epoch", ylabel="distance from the first weights")
    return ax


def plot_kernel(K: Any, y: Any = None, ax: Axes | None = None) -> Axes:
    """A kernel matrix as an image.

    With labels `y`, a square kernel is sorted by class and lines mark the classes' borders, so
    that a kernel that fits the labels shows blocks.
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
    ax = _given_or_new(ax)
    ax.figure.colorbar(ax.imshow(kernel), ax=ax)
    for border in borders:
        ax.axhline(border, color="white", linewidth=0.8)
        ax.axvline(border, color="white", linewidth=0.8)
    ax.set(xlabel="row" if y is None else "row, sorted by class", ylabel="row")
    return ax


def _given_or_new(ax: Axes | None) -> Axes:
    return Figure(layout="constrained").add_subplot() if ax is None else ax
