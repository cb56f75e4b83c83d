"""Samples reduced to the few numbers that their plots need, so that a report can keep them."""

from typing import Any

import numpy as np

from ._checks import to_numpy

N_BINS = 40


def histogram(values: Any, n_bins: int = N_BINS, top: float = 1.0) -> list[float]:
    """The share of `values` in each of equal bins on [0, `top`]."""
    counts = np.histogram(to_numpy(values).clip(0, top), n_bins, range=(0, top))[0]
    return list(map(float, counts / max(counts.sum(), 1)))


def distance_histograms(within: Any, between: Any) -> dict[str, Any]:
    """Two sets of distances on the same bins."""
    top = float(max(to_numpy(values).max(initial=0) for values in (within, between))) or 1.0
    return {
        "top": top,
        "within": histogram(within, top=top),
        "between": histogram(between, top=top),
    }
