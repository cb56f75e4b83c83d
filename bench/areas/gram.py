"""Adding a block of Jacobians to a kernel matrix."""

from functools import partial

import numpy as np
from scipy.linalg.blas import dgemm

from bench.harness import Case, Rival
from bench.threads import let_pools_sleep, on_one_thread
from hqnn_forge import _core

WEIGHT = 0.25


def with_numpy(kernel, left, right, weight):
    product = left @ right.T  # NumPy itself calls the symmetric routine if `right` is `left`
    product *= weight
    kernel += product


def with_dgemm(kernel, left, right, weight):
    dgemm(weight, right.T, left.T, beta=1, c=kernel.T, trans_a=True, overwrite_c=True)


def updating(add, left, right):
    """A call that updates a kernel of its own, and answers with a few of its rows."""
    kernel = np.zeros((len(left), len(right)))

    def run():
        add(kernel, left, right, WEIGHT)
        return kernel[:: len(left) // 3].copy()

    return run


def cases():
    rng = np.random.default_rng(0)
    sizes = [(16, 2000), (100, 20), (100, 2000), (1000, 20), (1000, 2000), (5000, 20), (5000, 500)]
    for rows, depth in sizes:
        left, other = rng.normal(size=(2, rows, depth))
        for name, right in {"A Aᵀ": left, "A Bᵀ": other}.items():
            ours = updating(_core.add_gram, left, right)
            blas = {
                "NumPy": updating(with_numpy, left, right),
                "dgemm in place": updating(with_dgemm, left, right),
            }
            rivals = [Rival(blas, goal=1)]
            if rows * depth >= 10**6:
                alone = partial(on_one_thread, updating(_core.add_gram, left, right))
                rivals.append(Rival({"one thread": alone}, goal=1.8))
            let_pools_sleep()
            yield Case(f"K += w {name}, {rows:,} rows, depth {depth:,}", ours, rivals)
