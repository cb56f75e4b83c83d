"""The loss and the drift along a training path."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from .canvas import BLUE, PLAIN, RED, axes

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


def plot_loss(path: "WeightPath", ax: Axes, **style: Any) -> Axes:
    """The training loss against the epoch. `style` goes to `Axes.plot`."""
    if path.losses is None:
        raise ValueError("the path has no losses; pass each step's loss to PathRecorder.record")
    ax.plot(path.steps.numpy(), path.losses.numpy(), **style)
    ax.set(xlabel="epoch", ylabel="training loss")
    return ax


def plot_drift(path: "WeightPath", ax: Axes, **style: Any) -> Axes:
    """The weights' distance from their start against the epoch. `style` goes to `Axes.plot`."""
    ax.plot(path.steps.numpy(), path.drift.numpy(), **style)
    ax.set(xlabel="epoch", ylabel="distance from the first weights")
    return ax


def plot_curves(steps: Any, curves: Mapping[str, Any], label: str, ax: Axes | None = None) -> Axes:
    """Curves against the step, with their names in a legend unless the only one has none."""
    ax = axes(ax)
    lines = [
        ax.plot(steps, np.array(values, float), linewidth=1.2)[0] for values in curves.values()
    ]
    if any(curves):
        for text in ax.legend(lines, list(curves), fontsize="small", frameon=False).get_texts():
            text.set(**PLAIN)
    ax.set(xlabel="step", ylabel=label)
    return ax
