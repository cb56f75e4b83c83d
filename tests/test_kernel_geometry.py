import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import sqrtm
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel

from hqnn_forge.kernels import geometric_difference, kernel_concentration


def two_kernels(size, seed=0):
    X = np.random.default_rng(seed).normal(size=(size, 5))
    return rbf_kernel(X, gamma=0.5), 3 * laplacian_kernel(X)


@given(st.integers(1, 30), st.sampled_from([0, 1e-4, 1e-2, 1]), st.integers(0, 1000))
def test_geometric_difference_matches_the_formula(size, ridge, seed):
    kernels = two_kernels(size, seed)
    classical, quantum = (size * K / np.trace(K) for K in kernels)
    half = sqrtm(quantum) @ sqrtm(classical) @ np.linalg.inv(classical + ridge * np.eye(size))
    found = geometric_difference(*kernels, regularization=ridge)
    assert found == pytest.approx(np.linalg.norm(half, 2), rel=1e-8)


def test_closed_forms():
    identity, constant = np.eye(9), np.ones((9, 9))
    assert geometric_difference(identity, constant) == pytest.approx(3 / 1.01)
    assert geometric_difference(constant, constant) == pytest.approx(9 / 9.01)
    K, _ = two_kernels(12)
    assert geometric_difference(K, K, regularization=0) == pytest.approx(1)


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_geometric_difference_ignores_scale_and_leaves_its_input(scale):
    classical, quantum = two_kernels(10)
    scaled = classical * scale
    found = geometric_difference(scaled, torch.tensor(quantum / scale, requires_grad=True))
    assert found == pytest.approx(geometric_difference(classical, quantum), rel=1e-12)
    np.testing.assert_array_equal(scaled, classical * scale)


def test_low_rank_float32_kernels_count_as_semi_definite():
    features = np.random.default_rng(0).normal(size=(200, 3))
    single = features.astype(np.float32)
    found = geometric_difference(np.eye(200), single @ single.T)
    assert found == pytest.approx(geometric_difference(np.eye(200), features @ features.T))


@pytest.mark.parametrize(
    ("K", "message"),
    [
        ([[1, 2], [2, 1]], "positive semi-definite, but has the eigenvalue -1;"),
        (-np.eye(2), "positive semi-definite"),
        ([[1, 0.5], [0, 1]], "symmetric"),
        ([[1, np.nan], [np.nan, 1]], "finite"),
        (np.zeros((2, 2)), "all zeros"),
        (np.ones((2, 3)), "square"),
        (np.eye(3), "same rows"),
    ],
)
def test_geometric_difference_refuses_what_is_no_kernel(K, message):
    with pytest.raises(ValueError, match=f"K_classical.*{message}"):
        geometric_difference(K, np.eye(2))
    with pytest.raises(ValueError, match=f"K_quantum.*{message}"):
        geometric_difference(np.eye(2), K)


@pytest.mark.parametrize("ridge", [0, -1, np.inf, "small"])
def test_regularization_must_suit_the_kernel(ridge):
    with pytest.raises(ValueError, match="regularization must"):
        geometric_difference(np.ones((3, 3)), np.eye(3), regularization=ridge)


@pytest.mark.parametrize("size", [2, 3, 400])
@pytest.mark.parametrize("view", [np.asarray, np.transpose, np.flip, lambda K: K[1:, 1:]])
def test_concentration_is_the_variance_off_the_diagonal(size, view):
    K = view(np.random.default_rng(size).normal(size=(size + 1, size + 1)))
    assert kernel_concentration(K) == pytest.approx(K[~np.eye(len(K), dtype=bool)].var())


def test_concentration_resolves_a_tiny_spread_around_a_large_mean():
    spread = np.random.default_rng(0).normal(size=(50, 50))
    expected = 1e-20 * kernel_concentration(spread)
    assert kernel_concentration(1 + 1e-10 * spread) == pytest.approx(expected, rel=1e-5, abs=0)


@pytest.mark.parametrize("K", [[[1.0]], [[np.inf, 0], [0, 1]], [[1, np.nan], [0, 1]], [1, 2]])
def test_concentration_refuses_bad_kernels(K):
    with pytest.raises(ValueError, match="K must"):
        kernel_concentration(K)


def test_a_data_frame_of_nullable_numbers():
    kernel = two_kernels(5)[0]
    assert kernel_concentration(pd.DataFrame(kernel, dtype="Float64")) == kernel_concentration(
        kernel
    )
