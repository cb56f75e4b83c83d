"""The geometric difference and the concentration of kernel matrices."""

from functools import partial

import numpy as np
from scipy.linalg import inv, sqrtm
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel

from bench.harness import Case, Rival
from hqnn_forge.kernels import geometric_difference, kernel_concentration


def with_sqrtm(classical, quantum):
    ridged = classical + 1e-2 * np.eye(len(classical))
    return np.linalg.norm(sqrtm(quantum) @ sqrtm(classical) @ inv(ridged), 2)


def cases():
    X = np.random.default_rng(0).normal(size=(2000, 8))
    kernels = rbf_kernel(X[:500]), laplacian_kernel(X[:500])
    rival = Rival({"SciPy sqrtm": partial(with_sqrtm, *kernels)}, goal=2)
    yield Case("geometric_difference, 500 rows", partial(geometric_difference, *kernels), [rival])
    for size in (500, 2000):
        K = rbf_kernel(X[:size])
        ways = {
            "NumPy, a mask": lambda K=K: K[~np.eye(len(K), dtype=bool)].var(),
            "NumPy, a triangle": lambda K=K: K[np.triu_indices(len(K), 1)].var(),
        }
        ours = partial(kernel_concentration, K)
        yield Case(f"kernel_concentration, {size:,} rows", ours, [Rival(ways, goal=2)])
