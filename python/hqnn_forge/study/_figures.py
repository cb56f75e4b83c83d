"""The four kinds of figure of an XOR study. Each has a panel for each noise level."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hqnn_forge import _progress
from hqnn_forge._files import replacing
from hqnn_forge._text import counted

from ._folder import Folder
from ._methods import METHOD_NAMES
from .grid import Cell

_PAPER_DEPTHS = (1, 5, 10, 15, 20)
_CURVES = {
    "path_kernel": "C0",
    "final_tangent_kernel": "C1",
    "untrained_tangent_kernel": "C2",
    "oracle": "0.3",
}

Panels = dict[float, Axes]


def save_figures(folder: Folder, summary: pd.DataFrame) -> None:
    grid = folder.grid
    with _figure(folder, "data", "The points of one run", "feature 1", "feature 2") as panels:
        _draw_data(folder, panels)
    with _progress.task("Figures") as update:
        for done, features in enumerate(grid.features):
            update(done / len(grid.features))
            title = f"{features} features, mean of {counted(grid.repeats, 'run')}"
            loss = f"training loss ({grid.loss.upper()})"
            with (
                _figure(folder, f"loss-{features}", title, "epoch", loss) as losses,
                _figure(folder, f"drift-{features}", title, "epoch", "‖θ − θ₀‖ / ‖θ₀‖") as drifts,
            ):
                _draw_training(folder, features, losses, drifts)
            title += " ± standard deviation" * (grid.repeats > 1)
            for part in ("test", "train"):
                name = f"{part}-accuracy-{features}"
                with _figure(folder, name, title, "layers", f"{part} accuracy") as panels:
                    _draw_accuracy(summary[summary["features"] == features], part, panels)


@contextmanager
def _figure(folder: Folder, name: str, title: str, xlabel: str, ylabel: str) -> Iterator[Panels]:
    """Gives the panels to draw on, then labels and saves the figure."""
    levels = folder.grid.noise
    n_rows = math.ceil(len(levels) / 5)
    n_columns = math.ceil(len(levels) / n_rows)
    figure = Figure((max(6.4, 3.1 * n_columns), 0.8 + 2.9 * n_rows), layout="constrained")
    axes = figure.subplots(n_rows, n_columns, sharex=True, sharey=True, squeeze=False)
    panels = dict(zip(levels, axes.flat, strict=False))
    for unused in axes.flat[len(levels) :]:
        unused.remove()
    yield panels
    for noise, ax in panels.items():
        ax.set(title=f"noise {noise:g}", xlabel=xlabel)
        ax.tick_params(labelbottom=True)
    for ax in axes[:, 0]:
        ax.set(ylabel=ylabel)
    figure.suptitle(title)
    handles, labels = axes[0, 0].get_legend_handles_labels()
    figure.legend(
        handles, labels, loc="outside lower center", ncols=5, frameon=False, fontsize="small"
    )
    with replacing(folder.figures / f"{name}.png") as stream:
        figure.savefig(stream, format="png", dpi=100)


def _draw_data(folder: Folder, panels: Panels) -> None:
    grid = folder.grid
    corners = (1 if grid.convention == "paper" else 0.5) * np.array(
        [[1, 1, -1, -1], [1, -1, 1, -1]]
    )
    for noise, ax in panels.items():
        cell = Cell(grid.features[0], noise, grid.layers[0], 0)
        X, y = grid.data(cell, grid.generator(cell))
        for label, marker in {1: "o", -1: "s"}.items():
            ax.plot(*X[y == label, :2].T, marker, markersize=4, label=f"class {label:+}")
        ax.plot(*corners, "+", markersize=9, color="black", label="centres")


def _draw_training(folder: Folder, features: int, losses: Panels, drifts: Panels) -> None:
    for noise in folder.grid.noise:
        for layers in _depths_to_draw(folder.grid.layers):
            runs = [
                folder.load(Cell(features, noise, layers, repeat))
                for repeat in range(folder.grid.repeats)
            ]
            label = counted(layers, "layer")
            for ax, curves in (
                (losses[noise], [run.losses for run in runs]),
                (drifts[noise], [run.relative_drift for run in runs]),
            ):
                ax.plot(np.mean(curves, axis=0), linewidth=1, label=label)


def _depths_to_draw(layers: Sequence[int]) -> Sequence[int]:
    if set(_PAPER_DEPTHS) <= set(layers):
        return _PAPER_DEPTHS
    return [layers[i] for i in np.unique(np.linspace(0, len(layers) - 1, 5).round().astype(int))]


def _draw_accuracy(summary: pd.DataFrame, part: str, panels: Panels) -> None:
    for noise, ax in panels.items():
        for method, colour in _CURVES.items():
            rows = summary[(summary["noise"] == noise) & (summary["method"] == method)]
            mean, spread = rows[f"{part}_accuracy_mean"], rows[f"{part}_accuracy_std"].fillna(0)
            low, high = (mean - spread).clip(lower=0), (mean + spread).clip(upper=1)
            ax.plot(rows["layers"], mean, ".-", color=colour, label=METHOD_NAMES[method])
            ax.fill_between(rows["layers"], low, high, color=colour, alpha=0.12, linewidth=0)
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
