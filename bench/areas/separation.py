"""Separation measures and pairwise distances, beside SciPy, BLAS, torch and NumPy's SVD."""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch
from scipy.spatial.distance import pdist
from scipy.stats import entropy
from threadpoolctl import threadpool_limits

from bench.harness import Case, Rival
from bench.memory import peak_megabytes
from bench.threads import on_one_thread
from hqnn_forge import _core
from hqnn_forge.diagnostics import separation

TILE = 256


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
    # From 8 features on, SciPy is several times slower than BLAS.
    rivals = [Rival(ways | scipy if n_features < 8 else ways, goal)]
    if n_features == 8:
        rivals.append(Rival(scipy, 5))
    work = f"separation_measures, {n_rows:,} x {n_features}"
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
    work = f"pairwise_distances, {n_rows:,} x {n_features}"
    return Case(work, partial(first_distances, F, y), [Rival(ways, 2)])


def spectrum_cases(n_rows, n_features):
    F, y = two_classes(n_rows, n_features)
    for ours, theirs, arguments in (
        (separation.fisher_discriminant_ratio, svd_fisher_ratio, (F, y)),
        (separation.effective_rank, svd_effective_rank, (F,)),
    ):
        work = f"{ours.__name__}, {n_rows:,} x {n_features}"
        rival = Rival({"NumPy SVD": partial(theirs, *arguments)}, 3)
        yield Case(work, partial(ours, *arguments), [rival])


def thread_cases():
    for name, measure, shape in (
        ("separation_measures", mean_distance, (30_000, 8)),
        ("pairwise_distances", first_distances, (10_000, 32)),
        ("fisher_discriminant_ratio", separation.fisher_discriminant_ratio, (1_000_000, 32)),
    ):
        run = partial(measure, *two_classes(*shape))
        rival = Rival({"one thread": partial(on_one_thread, run)}, 1.8)
        work = f"{name}, {shape[0]:,} x {shape[1]}, all threads"
        yield Case(work, run, [rival])


def cases():
    for n_features in (2, 8, 16, 32, 64, 128, 512):
        yield measures_case(10_000, n_features)
    for shape in ((1_000, 4), (8_000, 8), (4_000, 100)):
        yield distances_case(*shape)
    for shape in ((1_000_000, 4), (200_000, 32), (50_000, 128), (2_000, 100)):
        yield from spectrum_cases(*shape)
    yield from thread_cases()


def notes():
    setup = (
        "import numpy as np; from hqnn_forge.diagnostics import separation_measures\n"
        "F, y = np.random.default_rng(0).normal(size=(100_000, 8)), np.arange(100_000) % 2"
    )
    peak = peak_megabytes(setup, "separation_measures(F, y)")
    yield f"separation_measures, 100,000 x 8: {peak:.1f} MB above its input (goal: under 100 MB)"
    yield from hundred_million_rows()


def hundred_million_rows(n_rows=100_000_000, step=1_000_000):
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        files = [str(Path(folder, name)) for name in ("F.npy", "y.npy")]
        F = np.lib.format.open_memmap(files[0], "w+", np.float32, (n_rows, 8))
        y = rng.integers(2, size=n_rows, dtype=np.int8)
        np.save(files[1], y)
        for first in range(0, n_rows, step):
            rows = slice(first, first + step)
            F[rows] = rng.random((step, 8), np.float32) + np.float32(0.1) * y[rows, None]
        F.flush()

        seconds = []
        for count in (n_rows // 10, n_rows):
            start = time.perf_counter()
            assert separation.estimate_separation(F[:count], y[:count]).converged
            seconds.append(time.perf_counter() - start)
        # Reading every page first makes the mapped pages part of the baseline.
        setup = (
            "import numpy as np; from hqnn_forge.diagnostics import estimate_separation\n"
            f"F, y = np.load({files[0]!r}, mmap_mode='r'), np.load({files[1]!r}); F[::64, 0].sum()"
        )
        peak = peak_megabytes(setup, "estimate_separation(F, y)")
    yield (
        f"estimate_separation, {n_rows:,} x 8 float32 memory map: {seconds[1]:.2f} s, "
        f"{seconds[1] / seconds[0]:.1f} times a tenth of the rows (goal: at most 12); "
        f"{peak:.0f} MB above the labels and mapped pages (goal: under 500 MB)"
    )
