import numpy as np
import pytest
import torch
from scipy.stats import norm

from hqnn_forge.datasets import gaussian_xor_mixture, xor_oracle

MANY = 40_000  # an accuracy's standard error is then under 0.0025


def test_defaults_are_the_papers():
    X, y = gaussian_xor_mixture()
    assert (X.shape, X.dtype, set(y)) == ((32, 4), np.float64, {-1, 1})
    assert not X[:, 2:].any()


@pytest.mark.parametrize("n_informative", [1, 2, 5])
@pytest.mark.parametrize(("convention", "centre"), [("paper", 1), ("code", 0.5)])
def test_label_is_the_product_of_the_corners_signs(convention, centre, n_informative):
    X, y = gaussian_xor_mixture(512, 6, n_informative=n_informative, noise=0, convention=convention)
    corners = X[:, :n_informative] / centre
    assert set(corners.flat) == {-1, 1}
    assert len(np.unique(corners, axis=0)) == 2**n_informative
    np.testing.assert_array_equal(y, corners.prod(axis=1))
    np.testing.assert_array_equal(y, xor_oracle(X, n_informative))


@pytest.mark.parametrize("noise", [0.1, 0.4, 1.0])
@pytest.mark.parametrize("convention", ["paper", "code"])
def test_oracle_has_its_closed_form_accuracy(convention, noise):
    X, y = gaussian_xor_mixture(MANY, noise=noise, convention=convention)
    intact = norm.cdf(noise**-0.5) if convention == "paper" else min(1, 1 / 2 + 1 / (4 * noise))
    assert np.mean(xor_oracle(X) == y) == pytest.approx(intact**2 + (1 - intact) ** 2, abs=0.01)


def test_code_convention_is_exactly_balanced():
    assert gaussian_xor_mixture(16, convention="code")[1].tolist() == [1, -1] * 8


def test_seed_alone_decides_the_data():
    first, again, other = (gaussian_xor_mixture(seed=seed)[0] for seed in (3, 3, 4))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_oracle_takes_tensors_tiny_values_and_zeros():
    X = torch.tensor([[1e-200, -1e-200], [0.0, 1.0]], dtype=torch.float64)
    assert xor_oracle(X).tolist() == [-1, 1]


@pytest.mark.parametrize(
    "arguments",
    [
        {"n_samples": 0},
        {"n_features": 2.5},
        {"n_informative": 5},
        {"noise": -0.1},
        {"noise": float("nan")},
        {"convention": "book"},
    ],
)
def test_bad_arguments_are_named(arguments):
    with pytest.raises(ValueError, match=f"{next(iter(arguments))} must"):
        gaussian_xor_mixture(**arguments)
