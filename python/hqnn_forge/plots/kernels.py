"""A training path and a kernel matrix, on figures that show in a notebook."""

from typing import TYPE_CHECKING, Any

from matplotlib.axes import Axes

from .canvas import BLUE, RED, axes
from .paths import plot_drift, plot_kernel, plot_loss

if TYPE_CHECKING:
    from hqnn_forge.kernels import WeightPath


def plot_path(path: "WeightPath", ax: Axes | None = None) -> Axes:
    """The loss on `ax` and the drift on a second scale; without losses, the drift alone."""
    ax = axes(ax)
    if path.losses is None:
        return plot_drift(path, ax, color=RED)
    plot_loss(path, ax, color=BLUE).yaxis.label.set_color(BLUE)
    plot_drift(path, ax.twinx(), color=RED, linestyle="--").yaxis.label.set_color(RED)
    return ax


def kernel_matrix(K: Any, y: Any = None, ax: Axes | None = None) -> Axes:
    """Draw a kernel matrix as an image, on `ax` or on a new figure.

    Parameters
    ----------
    K : array-like of shape (n, m)
        The kernel.
    y : array-like of shape (n,), optional
        Labels. A square kernel is then sorted by class, so that one that fits them shows blocks.
    """
    return plot_kernel(K, y, axes(ax, (4.4, 3.6)))
