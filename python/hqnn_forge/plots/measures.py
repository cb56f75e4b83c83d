"""Plots of the diagnostics, from plain numbers, so that a saved report can draw them too."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from hqnn_forge._checks import to_numpy
from hqnn_forge._text import Record, counted
from hqnn_forge._tolerances import RANK_CUTOFF, ZERO_VARIANCE

from .canvas import BLUE, GREY, INK, ORANGE, PLAIN, RED, axes

if TYPE_CHECKING:
    from hqnn_forge.diagnostics import GradientDecay, GradientVarianceResult

MAX_DRAWN_POINTS = 1000  # more are drawn small, and as one image


def plot_fidelities(shares: Sequence[float], haar_shares: Any, ax: Axes | None = None) -> Axes:
    """A histogram of fidelities against the Haar one, as far as either has any mass."""
    ax, edges = axes(ax), np.linspace(0, 1, len(shares) + 1)
    haar = to_numpy(haar_shares)
    ax.stairs(shares, edges, fill=True, color=BLUE, alpha=0.7, label="circuit")
    ax.stairs(haar, edges, color=ORANGE, linewidth=1.8, label="Haar-random states")
    last = np.flatnonzero(np.maximum(shares, haar) > 1e-4).max(initial=0)
    ax.set(xlim=(0, edges[min(last + 6, len(shares))]), xlabel="fidelity", ylabel="share of pairs")
    ax.legend()
    return ax


def plot_entanglement(
    shares: Sequence[float], mean: float, haar: float, ax: Axes | None = None
) -> Axes:
    """A histogram of Meyer-Wallach values, with its mean and that of Haar-random states."""
    ax = axes(ax)
    if len(shares):
        ax.stairs(shares, np.linspace(0, 1, len(shares) + 1), fill=True, color=BLUE, alpha=0.7)
    ax.axvline(mean, color=INK, linewidth=1.2, label="circuit's mean")
    ax.axvline(haar, color=ORANGE, linewidth=1.8, linestyle="--", label="Haar mean")
    ax.set(xlim=(-0.02, 1.02), xlabel="Meyer-Wallach Q", ylabel="share of states")
    ax.legend()
    return ax


def plot_spectrum(eigenvalues: Any, label: str, ax: Axes | None = None) -> Axes:
    """Descending eigenvalues on a log scale. Those that the rank leaves out lie along the foot."""
    values = to_numpy(eigenvalues)
    ax = _with_zeros(axes(ax), values, values > RANK_CUTOFF * values.max(), 1, "o-")
    ax.set(xlabel="place in the spectrum", ylabel=label)
    return ax


def plot_signed_spectrum(eigenvalues: Any, label: str, ax: Axes | None = None) -> Axes:
    """Eigenvalues of either sign, on a linear scale."""
    ax, values = axes(ax), to_numpy(eigenvalues)
    ax.axhline(0, color=GREY, linewidth=1)
    ax.plot(1 + np.arange(len(values)), values, "o-", color=BLUE, markersize=3.5, linewidth=1)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="rank", ylabel=label)
    return ax


def plot_variances(variances: Any, ax: Axes | None = None, are_walked: bool = False) -> Axes:
    """Each weight's gradient variance on a log scale, with the zeros along the foot."""
    values = to_numpy(variances).ravel()
    least, rest = (0, "no walk scored") if are_walked else (ZERO_VARIANCE, "zero")
    ax = _with_zeros(axes(ax), values, values > least, 0, "o", rest)
    ax.set(xlabel="weight", ylabel="gradient variance")
    return ax


def _with_zeros(
    ax: Axes, values: Any, positive: Any, start: int, style: str, rest: str = "zero"
) -> Axes:
    places = start + np.arange(len(values))
    is_dense = len(values) > MAX_DRAWN_POINTS
    marks: dict[str, Any] = {"markersize": 1.2 if is_dense else 3.5, "rasterized": is_dense}
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.plot(places[positive], values[positive], style, color=BLUE, linewidth=1, **marks)
    if positive.any():
        ax.set_yscale("log")
        ax.set_ylim(values[positive].min() / 10, values.max() * 10)
    else:
        ax.set_yticks([])
    if len(zeros := places[~positive]):
        foot: dict[str, Any] = {
            "transform": ax.get_xaxis_transform(),
            "label": f"{rest} ({len(zeros):,})",
        }
        ax.plot(zeros, np.full(len(zeros), 0.03), "x", color=RED, **marks, **foot)
        ax.legend(loc="upper right")
    return ax


def plot_sweep(
    results: Sequence["GradientVarianceResult"],
    fits: Sequence["GradientDecay"],
    ax: Axes | None = None,
) -> Axes:
    """Total variance against the width, with a line for each fit."""
    ax, groups = axes(ax), defaultdict(list)
    pooled = any(fit.n_layers is None for fit in fits)
    for result in results:
        groups[result.init, None if pooled else result.n_layers].append(result)
    fit_of = {(fit.init, fit.n_layers): fit for fit in fits}
    for (init, depth), group in groups.items():
        widths, totals, errors = (
            np.array(
                [
                    (r.n_qubits, r.total_variance, r.total_variance_error)
                    for r in group
                    if not r.is_only_a_bound
                ]
            )
            .reshape(-1, 3)
            .T
        )
        label = init if depth is None else f"{init}, {counted(depth, 'layer')}"
        if fit := fit_of.get((init, depth)):
            label += f": ×{fit.factor:.2f} a qubit ({fit.low:.2f} to {fit.high:.2f})"
        points, *_ = ax.errorbar(widths, totals, errors, fmt="o", markersize=4, label=label)
        if bounds := [(r.n_qubits, r.total_variance_bound) for r in group if r.is_only_a_bound]:
            hollow: dict[str, Any] = {"color": points.get_color(), "markerfacecolor": "none"}
            ax.plot(*np.array(bounds).T, "v", markersize=5, **hollow)
        if fit:
            ends = np.array([widths.min(), widths.max()])
            ax.plot(ends, fit.amplitude * fit.factor**ends, color=points.get_color(), linewidth=1)
    if any(result.is_only_a_bound for result in results):
        ax.plot([], [], "v", color=GREY, markerfacecolor="none", label="upper bound")
    if any(result.total_variance > 0 or result.is_only_a_bound for result in results):
        ax.set_yscale("log")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="qubits", ylabel="total gradient variance")
    if groups:
        ax.legend(fontsize="small")
    return ax


def plot_fourier(frequencies: Any, magnitudes: Any, errors: Any, ax: Axes | None = None) -> Axes:
    """A stem for each frequency, with the standard error of its mean magnitude."""
    ax, x, y = axes(ax), to_numpy(frequencies), to_numpy(magnitudes)
    ax.vlines(x, 0, y, color=BLUE)
    ax.errorbar(x, y, to_numpy(errors), fmt="o", color=BLUE, markersize=4, capsize=3)
    if np.allclose(x, x.round()):
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="frequency", ylabel="mean magnitude", ylim=(0, None))
    return ax


def plot_distances(histograms: Record, ax: Axes | None = None) -> Axes:
    """The two histograms of `distance_histograms`."""
    ax = axes(ax)
    for key, colour in (("within", BLUE), ("between", ORANGE)):
        edges = np.linspace(0, histograms["top"], len(histograms[key]) + 1)
        ax.stairs(
            histograms[key], edges, fill=True, color=colour, alpha=0.55, label=f"{key} classes"
        )
    ax.set(xlabel="distance", ylabel="share of pairs")
    ax.legend()
    return ax


def plot_estimates(
    labels: Sequence[str], values: Any, errors: Any, title: str, ax: Axes | None = None
) -> Axes:
    """A figure for each of several models, with bars of one standard error."""
    ax, places = axes(ax), range(len(labels))
    ax.errorbar(values, places, xerr=errors, fmt="o", color=BLUE, markersize=4, capsize=3)
    ax.set_yticks(places, labels, **PLAIN)
    ax.set_ylim(max(len(labels), 1) - 0.5, -0.5)
    ax.xaxis.set_major_locator(MaxNLocator(4))
    ax.grid(axis="y", color=GREY, alpha=0.2)
    ax.set_title(title, loc="left", fontsize="medium")
    return ax
