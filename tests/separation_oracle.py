"""The separation measures straight from their definitions, for well-scaled data."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import entropy


def two_classes(n_rows, n_features, seed=0, share=0.4):
    """Correlated features whose class means differ, and their 0/1 labels."""
    rng = np.random.default_rng(seed)
    y = (rng.random(n_rows) < share).astype(int)
    y[:2] = [0, 1]
    F = rng.normal(size=(n_rows, n_features)) + 0.5 * rng.normal(size=(n_rows, 1))
    return F + y[:, None] * rng.normal(size=n_features), y


def split_distances(F, y):
    distances, same = pdist(F), pdist(np.reshape(y, (-1, 1))) == 0
    return distances[same], distances[~same]


def fisher_ratio(F, y):
    if len(F) - 2 < F.shape[1]:
        return np.inf
    means = np.array([F[y == label].mean(axis=0) for label in (0, 1)])
    deviations, gap = F - means[y], means[1] - means[0]
    return gap @ np.linalg.solve(deviations.T @ deviations / (len(F) - 2), gap)


def measures(F, y):
    F = np.asarray(F, dtype=float)
    within, between = (distances.mean() for distances in split_distances(F, y))
    centred, signs = F - F.mean(axis=0), y - y.mean()
    kernel = centred @ centred.T
    return {
        "n_samples": F.shape[0],
        "n_features": F.shape[1],
        "mean_within_distance": within,
        "mean_between_distance": between,
        "distance_ratio": between / within,
        "fisher_ratio": fisher_ratio(F, y),
        "effective_rank": np.exp(entropy(np.linalg.svdvals(centred) ** 2)),
        "kernel_alignment": signs @ kernel @ signs / np.linalg.norm(kernel) / (signs @ signs),
    }


def close(expected, rel=1e-10):
    """Relative only: pytest's default absolute tolerance would pass any tiny distance."""
    return pytest.approx(expected, rel=rel, abs=0, nan_ok=True)
