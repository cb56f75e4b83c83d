import json
import math

import numpy as np
import pytest

from hqnn_forge.diagnostics.separation import estimate_separation, separation_measures
from separation_oracle import close, two_classes

ESTIMATED = ("mean_within_distance", "mean_between_distance", "distance_ratio")
N_ROWS = 20_000


def scores(estimate, exact):
    """The errors, in standard errors."""
    return [
        (getattr(estimate.measures, name) - getattr(exact, name)) / estimate.standard_errors[name]
        for name in ESTIMATED
    ]


def sorted_by_class():
    F, y = two_classes(N_ROWS, 4)
    order = np.lexsort([F[:, 0], y])
    return F[order], y[order]


def heavy_tails():
    y = two_classes(N_ROWS, 1)[1]
    return np.random.default_rng(0).standard_t(2.5, size=(N_ROWS, 3)) + y[:, None], y


def rare_and_wide_class():
    F, y = two_classes(N_ROWS, 4, share=0.001)
    return F * (1 + 300 * y[:, None]), y


def distant_classes():
    F, y = two_classes(N_ROWS, 4)
    return F + 1e7 * y[:, None], y


@pytest.mark.parametrize(
    "make", [sorted_by_class, heavy_tails, rare_and_wide_class, distant_classes]
)
def test_standard_errors_cover_the_exact_values(make):
    F, y = make()
    exact = separation_measures(F, y)
    estimates = [estimate_separation(F, y, rtol=5e-3, seed=seed) for seed in range(200)]
    assert all(estimate.converged for estimate in estimates)
    z = np.array([scores(estimate, exact) for estimate in estimates])
    # Each bound is about three standard deviations of its statistic over 200 seeds.
    assert np.mean(np.abs(z) < 1.96, axis=0).min() >= 0.9
    np.testing.assert_allclose(z.std(axis=0), 1, atol=0.17)
    np.testing.assert_allclose(z.mean(axis=0), 0, atol=0.25)


def test_rtol_is_reached_and_the_other_measures_are_exact():
    F, y = two_classes(N_ROWS, 5)
    estimate, exact = estimate_separation(F, y, rtol=1e-3), separation_measures(F, y)
    for name, value in estimate.measures.to_dict().items():
        if name not in ESTIMATED:
            assert value == getattr(exact, name)
        elif name != "distance_ratio":
            assert 0.8e-3 < estimate.standard_errors[name] / value <= 1e-3


def test_classes_too_large_to_list_are_sampled_evenly():
    n_rows = 9_000_000
    F, y = np.linspace(0, 2, n_rows, dtype=np.float32)[:, None], np.arange(n_rows) >= n_rows / 2
    estimate = estimate_separation(F, y, rtol=2e-3)
    for name, expected in zip(ESTIMATED, (1 / 3, 1, 3), strict=True):  # two unit intervals
        error = getattr(estimate.measures, name) - expected
        assert abs(error) < 4 * estimate.standard_errors[name] < 0.02 * expected


@pytest.mark.parametrize("n_rows", [3, 500, 5000])
def test_the_exact_sum_is_given_where_it_is_cheaper(n_rows):
    F, y = two_classes(n_rows, 3)
    estimate = estimate_separation(F, y)
    assert estimate.measures == separation_measures(F, y)
    assert estimate.standard_errors == dict.fromkeys(ESTIMATED, 0)
    assert (estimate.converged, estimate.n_pairs) == (True, math.comb(n_rows, 2))


@pytest.mark.parametrize("max_pairs", [6, 1000, 50_000])
def test_max_pairs_ends_the_sampling(max_pairs):
    estimate = estimate_separation(*two_classes(N_ROWS, 3), max_pairs=max_pairs)
    assert not estimate.converged
    assert max_pairs - 3 <= estimate.n_pairs <= max_pairs
    assert all(error > 0 for error in estimate.standard_errors.values())


@pytest.mark.parametrize("size", [1e3, 1e6, 1e40])
@pytest.mark.parametrize("max_pairs", [3000, 30_000])
def test_outliers_are_never_hidden_by_a_sample_that_misses_them(size, max_pairs):
    F, y = two_classes(N_ROWS, 3)
    F[:2] = [[size, 0, 0], [0, size, 0]]
    exact = separation_measures(F, y)
    for seed in range(30):
        estimate = estimate_separation(F, y, rtol=0.05, max_pairs=max_pairs, seed=seed)
        assert not estimate.converged
        assert np.abs(scores(estimate, exact)[:2]).max() < 4


@pytest.mark.parametrize("scale", [2.0**-1000, 2.0**1000])
def test_estimates_follow_the_scale(scale):
    F, y = two_classes(N_ROWS, 3)
    plain, scaled = (estimate_separation(F * factor, y, rtol=3e-3) for factor in (1, scale))
    for name, factor in zip(ESTIMATED, (scale, scale, 1), strict=True):
        assert getattr(scaled.measures, name) == close(factor * getattr(plain.measures, name))
        assert scaled.standard_errors[name] == close(factor * plain.standard_errors[name])


@pytest.mark.parametrize("gap", [0, 0.3])
def test_classes_that_are_points(gap):
    y = np.arange(N_ROWS) % 3 == 0
    F = 0.1 + gap * np.c_[y, y, y]
    estimate = estimate_separation(F, y)
    assert estimate.converged
    assert estimate.measures.to_dict() == close(separation_measures(F, y).to_dict())
    assert list(estimate.standard_errors.values()) == pytest.approx([0, 0, 0])


def test_a_class_of_one_row():
    F, y = two_classes(N_ROWS, 3, share=0)
    estimate = estimate_separation(F, y, rtol=3e-3)
    assert np.abs(scores(estimate, separation_measures(F, y))).max() < 4


def test_the_seed_alone_decides_the_result():
    F, y = two_classes(N_ROWS, 2)
    first, again, other = (estimate_separation(F, y, rtol=0.01, seed=seed) for seed in (1, 1, 2))
    assert first == again != other
    assert hash(first) == hash(again)
    record = json.loads(json.dumps(first.to_dict()))
    assert list(record) == [*first.measures.to_dict(), "standard_errors", "converged", "n_pairs"]


@pytest.mark.parametrize(
    ("name", "value"),
    [("rtol", value) for value in (0, -1, math.nan, math.inf, "1", True)]
    + [("max_pairs", 5), ("max_pairs", 1e6), ("seed", -1), ("seed", None)],
)
def test_bad_options(name, value):
    with pytest.raises(ValueError, match=f"{name} must .* got {value!r}"):
        estimate_separation(*two_classes(9, 1), **{name: value})
