"""Separation measures and pairwise distances, beside SciPy, BLAS, torch and NumPy's SVD."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import torch
from scipy.spatial.distance import pdist
from scipy.stats import entropy
from threadpoolctl import threadpool_limits

from bench.harness import SMALL_CALL, Case, Rival
from hqnn_forge import _core
from hqnn_forge.diagnostics import separation

TILE = 256
CHUNK = 2**14
ESTIMATE_PAIRS = 2 * 2500**2  # two means of distances that spread by a quarter


def two_classes(n_rows, n_features):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=n_rows)
    return rng.normal(size=(n_rows, n_features)) + 0.3 * y[:, None], y


def mean_distance(F, y):
    """The mean over all pairs, which is all that the alternatives compute."""
    measures = separation.separation_measures(F, y)
    share = np.sum(y) * np.sum(1 - y) / (len(y) * (len(y) - 1) / 2)
    return share * measures.mean_between_distance + (1 - share) * measures.mean_within_distance


def blas_mean_distance(F):
    """|a|² + |b|² − 2 a·b as one matrix product for each cache-sized tile, on every core."""
    norms, ones = np.einsum("ij,ij->i", F, F)[:, None], np.ones((len(F), 1))
    left, right = np.hstack([F, norms, ones]), np.hstack([-2 * F, ones, norms])

    def stripe(i):
        total = 0.0
        for j in range(i, len(F), TILE):
            tile = left[i : i + TILE] @ right[j : j + TILE].T
            if i == j:
                tile = np.triu(tile, 1)
            total += np.sqrt(np.maximum(tile, 0, out=tile), out=tile).sum()
        return total

    with threadpool_limits(1), ThreadPoolExecutor(_core.thread_count()) as pool:
        return sum(pool.map(stripe, range(0, len(F), TILE))) / (len(F) * (len(F) - 1) / 2)


def svd_fisher_ratio(F, y):
    means = np.array([F[y == label].mean(axis=0) for label in (0, 1)])
    _, spreads, directions = np.linalg.svd(F - means[y], full_matrices=False)
    return (len(F) - 2) * np.sum((directions @ (means[1] - means[0]) / spreads) ** 2)


def svd_effective_rank(F):
    return np.exp(entropy(np.linalg.svdvals(F - F.mean(axis=0)) ** 2))


def measures_case(n_rows, n_features):
    F, y = two_classes(n_rows, n_features)
    ways = {"tiled BLAS": partial(blas_mean_distance, F)}
    scipy = {"SciPy pdist": lambda: pdist(F).mean()}
    goal = 5 if n_features <= 16 else 2 if n_features <= 64 else 1
    # On many rows of 8 features or more, SciPy is several times slower than BLAS.
    rivals = [Rival(ways | scipy if n_features < 8 or n_rows <= 2_000 else ways, goal)]
    if (n_rows, n_features) == (10_000, 8):
        rivals.append(Rival(scipy, 5))
    work = f"`separation_measures`, {n_rows:,} × {n_features}"
    if n_rows <= 100:
        return Case(work, partial(mean_distance, F, y), [Rival(scipy, None)], limit=SMALL_CALL)
    return Case(work, partial(mean_distance, F, y), rivals)


def first_distances(F, y):
    """The leading distances: the first rows share a label, so `within` starts as `pdist` does."""
    return separation.pairwise_distances(F, y).within[:100]


def distances_case(n_rows, n_features):
    F, y = two_classes(n_rows, n_features)
    y[:101] = 0
    ways = {
        "SciPy pdist": lambda: pdist(F)[:100],
        "torch.pdist": lambda: torch.pdist(torch.from_numpy(F))[:100],
    }
    work = f"`pairwise_distances`, {n_rows:,} × {n_features}"
    return Case(work, partial(first_distances, F, y), [Rival(ways, 2)])


def spectrum_cases(n_rows, n_features):
    F, y = two_classes(n_rows, n_features)
    for ours, theirs, arguments in (
        (separation.fisher_discriminant_ratio, svd_fisher_ratio, (F, y)),
        (separation.effective_rank, svd_effective_rank, (F,)),
    ):
        work = f"`{ours.__name__}`, {n_rows:,} × {n_features}"
        rival = Rival({"NumPy SVD": partial(theirs, *arguments)}, 3)
        yield Case(work, partial(ours, *arguments), [rival])


def estimate_case(n_rows):
    """NumPy samples the pairs that a standard error of 1e-4 takes, and computes nothing else."""
    F, y = two_classes(n_rows, 8)

    def ours():
        measures = separation.estimate_separation(F, y).measures
        return measures.mean_within_distance, measures.mean_between_distance

    def sampled():
        rng, sums, counts = np.random.default_rng(0), np.zeros(2), np.zeros(2)
        for _ in range(ESTIMATE_PAIRS // CHUNK):
            i, j = rng.integers(n_rows, size=(2, CHUNK))
            gaps, is_between = F.take(i, axis=0) - F.take(j, axis=0), y[i] != y[j]
            sums += np.bincount(is_between, np.sqrt(np.einsum("ij,ij->i", gaps, gaps)))
            counts += np.bincount(is_between)
        return sums / counts

    work = f"`estimate_separation`, {n_rows:,} × 8"
    return Case(work, ours, [Rival({"NumPy, sampled pairs": sampled}, 2)], {"rtol": 6e-4})


def cases():
    yield measures_case(100, 8)
    for shape in (1_000, 8), (10_000, 8), (8_000, 2), (8_000, 33), (8_000, 64), (4_000, 300):
        yield measures_case(*shape)
    yield measures_case(3_000, 1_000)
    for shape in (1_000, 4), (5_000, 8), (3_000, 100):
        yield distances_case(*shape)
    for shape in (1_000_000, 4), (100_000, 32), (2_000, 100):
        yield from spectrum_cases(*shape)
    for n_rows in 500_000, 5_000_000:
        yield estimate_case(n_rows)
