import dataclasses
import math
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import separation_oracle as oracle
from hqnn_forge.diagnostics.separation import (
    effective_rank,
    estimate_separation,
    fisher_discriminant_ratio,
    linear_feature_kernel,
    pairwise_distances,
    separation_measures,
    stratified_subsample_indices,
)
from separation_oracle import close, two_classes

SHAPES = [(3, 1), (5, 2), (97, 3), (193, 8), (700, 5), (1201, 33), (300, 290), (20, 19), (40, 900)]


@pytest.mark.parametrize("shape", SHAPES)
def test_measures_match_their_definitions(isa, shape):
    F, y = two_classes(*shape)
    expected = oracle.measures(F, y)
    assert separation_measures(F, y).to_dict() == close(expected, 1e-9)
    assert fisher_discriminant_ratio(F, y) == close(expected["fisher_ratio"], 1e-9)
    assert effective_rank(F) == close(expected["effective_rank"])


@pytest.mark.parametrize("shape", [(2, 1), *SHAPES])
@pytest.mark.parametrize("share", [0, 0.4, 0.95])
def test_pairwise_distances_match_scipy_pair_by_pair(isa, shape, share):
    F, y = two_classes(*shape, share=share)
    result, (within, between) = pairwise_distances(F, y), oracle.split_distances(F, y)
    np.testing.assert_allclose(result.within, within, rtol=1e-13)
    np.testing.assert_allclose(result.between, between, rtol=1e-13)


@given(st.integers(3, 1500), st.integers(1, 40), st.floats(0, 1), st.booleans())
def test_any_shape_balance_and_order(n_rows, n_features, share, is_sorted):
    F, y = two_classes(n_rows, n_features, seed=n_rows, share=share)
    if is_sorted:
        F, y = F[np.argsort(y)], np.sort(y)
    assert separation_measures(F, y).to_dict() == close(oracle.measures(F, y), 1e-7)


def test_worked_examples():
    measures = separation_measures([[-1.0], [1.0], [3.0], [5.0]], [0, 0, 1, 1])
    assert dataclasses.astuple(measures)[:5] == (4, 1, 2.0, 4.0, 2.0)
    assert measures.effective_rank == 1.0
    assert (measures.fisher_ratio, measures.kernel_alignment) == close((8, 0.8), 1e-14)
    assert fisher_discriminant_ratio([[-1], [1], [2], [4], [6]], [0, 0, 1, 1, 1]) == close(4.8)
    assert effective_rank([[3**0.5, 0], [-(3**0.5), 0], [0, 1], [0, -1]]) == close(4 / 3**0.75)
    distances = pairwise_distances([[0, 0], [3, 4], [0, 1], [6, 8]], [0, 1, 0, 1])
    assert (distances.within.tolist(), distances.mean_within) == ([1, 5], 3)
    assert distances.ratio == close((5 + 10 + 18**0.5 + 85**0.5) / 12)
    assert linear_feature_kernel([[1, 2], [3, 4]]).tolist() == [[5, 11], [11, 25]]


class TestScale:
    @pytest.mark.parametrize("scale", [1e-300, 1e-160, 1e-80, 1e80, 1e160, 1e300, 1e307])
    def test_only_the_distances_follow_a_common_scale(self, isa, scale):
        F, y = two_classes(300, 4)
        expected = oracle.measures(F, y)
        means = [expected[f"mean_{kind}_distance"] * scale for kind in ("within", "between")]
        expected["mean_within_distance"], expected["mean_between_distance"] = means
        assert separation_measures(F * scale, y).to_dict() == close(expected)
        distances = pairwise_distances(F * scale, y)
        assert [distances.mean_within, distances.mean_between] == close(means)

    @given(st.lists(st.integers(-300, 300), min_size=5, max_size=5))
    def test_fisher_ratio_ignores_each_columns_unit(self, exponents):
        F, y = two_classes(60, 5)
        units = 10.0 ** np.array(exponents)
        assert fisher_discriminant_ratio(F * units, y) == close(oracle.fisher_ratio(F, y))

    def test_a_huge_constant_column_hides_nothing(self):
        F, y = two_classes(50, 3)
        padded = separation_measures(np.c_[F * 1e-300, np.full(50, 1e300)], y).to_dict()
        assert padded == close(separation_measures(F * 1e-300, y).to_dict() | {"n_features": 4})

    def test_tiny_distances_survive_beside_large_ones(self):
        distances = pairwise_distances([[0], [1e-200], [1]], [0, 0, 1])
        assert distances.mean_within == close(1e-200)

    def test_differences_that_overflow_leave_the_ratios_right(self):
        F, y = np.array([[-1.7], [-1.0], [1.2], [1.7]]), np.array([0, 0, 1, 1])
        measures, expected = separation_measures(F * 1e308, y), oracle.measures(F, y)
        assert measures.distance_ratio == close(expected["distance_ratio"])
        assert measures.fisher_ratio == close(expected["fisher_ratio"])

    def test_rows_that_grow_along_the_matrix(self):
        F, y = two_classes(3000, 3)
        F *= np.geomspace(1e-20, 1e20, 3000)[:, None]
        assert separation_measures(F, y).to_dict() == close(oracle.measures(F, y))

    @pytest.mark.parametrize("size", [1e-6, 1e-12, 1e-15])
    def test_features_that_differ_only_in_their_last_digits(self, size):
        noise, y = two_classes(200, 4)
        F = 0.5 + size * noise
        assert separation_measures(F, y).to_dict() == close(oracle.measures(F - 0.5, y))


class TestDegenerateFeatures:
    @pytest.mark.parametrize("n_rows", [7, 60, 5000])
    @pytest.mark.parametrize("gap", [0, 1e6])
    @pytest.mark.parametrize(
        "extra",
        [
            lambda F: F,
            lambda F: np.full(len(F), 0.1),
            lambda F: 1e-30 * F[:, 0],
            lambda F: 1e40 * (F[:, 0] - 0.3 * F[:, 2]),
            lambda F: F[:, 1] + 273.15,
            lambda F: F[:, 1] + 1e6,
            lambda F: np.sin(F[:, 0]) ** 2 + np.cos(F[:, 0]) ** 2,
        ],
        ids=["repeat", "constant", "tiny", "combination", "kelvin", "offset", "rounded constant"],
    )
    def test_redundant_columns_leave_the_fisher_ratio_alone(self, n_rows, gap, extra):
        F, y = two_classes(n_rows, 3)
        F[:, 0] += gap * y
        padded = np.c_[extra(F), F]
        assert fisher_discriminant_ratio(padded, y) == close(oracle.fisher_ratio(F, y), 1e-6)

    @given(st.integers(1, 30), st.integers(0, 200), st.integers(40, 120))
    def test_low_rank_features_have_the_measures_of_their_span(self, rank, n_extra, n_rows):
        F, y = two_classes(n_rows, rank)
        basis = np.linalg.qr(np.random.default_rng(rank).normal(size=(rank + n_extra, rank))).Q
        expected = oracle.measures(F, y) | {"n_features": rank + n_extra}
        assert separation_measures(F @ basis.T, y).to_dict() == close(expected, 1e-8)

    @pytest.mark.parametrize("unit", [1, 1e-30, 1e30])
    def test_a_direction_that_only_tells_the_class_gives_infinity(self, unit):
        F, y = two_classes(2500, 3)
        assert fisher_discriminant_ratio(np.c_[F, unit * (y + 0.1)], y) == math.inf
        assert fisher_discriminant_ratio(np.c_[F, unit * (F[:, 0] + 1e-3 * y)], y) == math.inf

    def test_features_equal_to_the_labels(self):
        y = np.array([0, 1, 1, 0, 1])
        measures = separation_measures(np.c_[y, 0.1 - 0.3 * y], y)
        assert measures.mean_within_distance == 0
        assert measures.distance_ratio == measures.fisher_ratio == math.inf
        assert (measures.effective_rank, measures.kernel_alignment) == close((1, 1))
        assert pairwise_distances(y[:, None], y).ratio == math.inf

    @pytest.mark.parametrize("value", [0, 0.1, 1e300])
    def test_equal_rows(self, value):
        F, y = np.full((3000, 2), value), np.arange(3000) % 2
        expected = (3000, 2, 0, 0, math.nan, math.nan, 1, 0)
        assert dataclasses.astuple(separation_measures(F, y)) == close(expected, 0)
        assert math.isnan(pairwise_distances(F[:4], y[:4]).ratio)

    def test_equal_class_means_give_exactly_zero(self):
        half = two_classes(101, 3)[0]
        measures = separation_measures(np.r_[half, half[::-1]], np.repeat([0, 1], 101))
        assert measures.fisher_ratio == measures.kernel_alignment == 0

    def test_two_rows_have_no_pair_within_a_class(self):
        distances = pairwise_distances([[0], [2]], [0, 1])
        assert (distances.mean_within, distances.ratio) == close((math.nan, math.nan))
        assert effective_rank([[0, 1, 2], [2, 5, 1]]) == 1

    @pytest.mark.parametrize("size", [5, 64, 600])
    def test_evenly_spread_variance_has_the_full_rank(self, size):
        assert effective_rank(np.eye(size)) == close(size - 1)


class TestResults:
    def test_records_with_undefined_ratios_are_equal_and_hash_alike(self):
        first, second = (separation_measures(np.ones((3, 1)), [0, 1, 1]) for _ in range(2))
        assert first == second == pickle.loads(pickle.dumps(first))
        assert hash(first) == hash(second)
        assert first != dataclasses.replace(first, fisher_ratio=0.0)
        assert [type(value) for value in first.to_dict().values()] == [int] * 2 + [float] * 6
        with pytest.raises(dataclasses.FrozenInstanceError):
            first.n_samples = 4

    def test_distances_compare_by_value_and_do_not_hash(self):
        F, y = two_classes(9, 2)
        result = pairwise_distances(F, y)
        assert result == pairwise_distances(F, 1 - y)
        assert result not in (pairwise_distances(2 * F, y), pairwise_distances(F[:8], y[:8]), None)
        assert result.within.dtype == result.between.dtype == torch.float64
        with pytest.raises(TypeError, match="unhashable"):
            hash(result)

    def test_the_linear_kernel_is_exactly_symmetric(self):
        F = two_classes(131, 7)[0].astype(np.float32)
        kernel = linear_feature_kernel(np.asfortranarray(F))
        assert kernel.equal(kernel.T)
        np.testing.assert_allclose(kernel, F.astype(float) @ F.astype(float).T, atol=1e-13)


class TestArguments:
    F, y = two_classes(30, 3)

    @pytest.mark.parametrize(
        "convert",
        [
            np.ndarray.tolist,
            lambda F: torch.tensor(F, requires_grad=True),
            lambda F: F.astype(">f8"),
            lambda F: F.astype(object),
            lambda F: pd.DataFrame(F).astype({1: "Float64"}),
            np.ma.array,
        ],
    )
    def test_every_kind_of_matrix_gives_the_same(self, convert):
        assert separation_measures(convert(self.F), self.y) == separation_measures(self.F, self.y)

    def test_a_frame_may_mix_integers_floats_and_indicators(self):
        frame = pd.DataFrame({"a": np.arange(30), "b": self.F[:, 0], "c": self.F[:, 1] > 0})
        expected = oracle.measures(frame.astype(float), self.y)
        assert separation_measures(frame, self.y).to_dict() == close(expected)

    @pytest.mark.parametrize("y", [2 * y - 1, y == 1, torch.tensor(y * 1.0)[:, None], pd.Series(y)])
    def test_every_kind_of_label_gives_the_same(self, y):
        assert separation_measures(self.F, y) == separation_measures(self.F, self.y)

    @pytest.mark.parametrize(
        "measure",
        [
            separation_measures,
            estimate_separation,
            fisher_discriminant_ratio,
            pairwise_distances,
            lambda F, y: effective_rank(F),
            lambda F, y: linear_feature_kernel(F),
            lambda F, y: separation_measures(F, y, max_rows=3),
        ],
    )
    @pytest.mark.parametrize(
        ("F", "error", "message"),
        [
            (F * 1j, TypeError, "complex128"),
            (F > 0, TypeError, "bool"),
            (pd.DataFrame(F > 0), TypeError, "bool"),
            (F.astype(str), TypeError, "real numbers"),
            (pd.DataFrame(F).assign(city="Oslo"), TypeError, "column 'city'"),
            (F[:, 0], ValueError, r"matrix.*\(30,\)"),
            (F[:, :0], ValueError, r"1 column.*\(30, 0\)"),
            (F[:0], ValueError, r"at least.*\(0, 3\)"),
            ([[1, 2], [3]], ValueError, "one length"),
            (np.where(F[17, 2] == F, np.nan, F), ValueError, "nan in row 17, column 2"),
            (np.where(F[29, 0] == F, -np.inf, F), ValueError, "-inf in row 29, column 0"),
            (pd.DataFrame({"a": [None, *y[1:]]}, dtype="Int64"), ValueError, "nan in row 0"),
            (np.ma.masked_greater(F, 1), ValueError, "masked"),
        ],
    )
    def test_bad_features(self, measure, F, error, message):
        with pytest.raises(error, match=f"^F .*{message}"):
            measure(F, self.y)

    @pytest.mark.parametrize(
        "measure",
        [separation_measures, estimate_separation, fisher_discriminant_ratio, pairwise_distances],
    )
    @pytest.mark.parametrize("y", [y[1:], 0 * y, y + 1, np.arange(30) % 3 - 1, y.astype(str)])
    def test_bad_labels(self, measure, y):
        with pytest.raises(ValueError, match=r"^y must"):
            measure(self.F, y)

    def test_too_few_rows(self):
        for measure in (separation_measures, fisher_discriminant_ratio, estimate_separation):
            with pytest.raises(ValueError, match="at least 3 rows"):
                measure([[0], [1]], [0, 1])
        with pytest.raises(ValueError, match="at least 2 rows"):
            effective_rank([[0, 1]])

    def test_a_result_too_large_for_the_machine_is_refused(self):
        F, y = np.zeros((3_000_000, 1), np.float32), np.arange(3_000_000) % 2
        with pytest.raises(MemoryError, match=r"36,000\.0 GB.*separation_measures"):
            pairwise_distances(F, y)
        with pytest.raises(MemoryError, match=r"72,000\.0 GB.*separation_measures"):
            linear_feature_kernel(F)
        with pytest.raises(MemoryError, match="fewer rows or columns"):
            effective_rank(np.broadcast_to(0.0, (10**6, 10**6)))


class TestSubsample:
    def test_reference_rows(self):
        rows = stratified_subsample_indices([0] * 15 + [1] * 5, 6)
        assert (rows.tolist(), rows.dtype) == ([3, 4, 6, 7, 9, 19], np.intp)

    @pytest.mark.parametrize(
        ("sizes", "max_rows", "quotas"),
        [
            ([5, 5, 5], 4, {0: 2, 1: 1, 2: 1}),
            ([10, 25, 15], 7, {0: 1, 1: 4, 2: 2}),
            ([1, 50, 50, 1], 6, {0: 1, 1: 2, 2: 2, 3: 1}),
            ([3, 8, 3, 9], 3, {3: 1, 1: 1, 0: 1}),
        ],
    )
    def test_classes_are_drawn_in_turn_from_one_generator(self, sizes, max_rows, quotas):
        y = np.random.default_rng(1).permutation(np.repeat(range(len(sizes)), sizes))
        rng = np.random.default_rng(7)
        picks = [rng.choice(np.flatnonzero(y == c), n, replace=False) for c, n in quotas.items()]
        expected = sorted(np.concatenate(picks))
        assert stratified_subsample_indices(y, np.int8(max_rows), seed=7).tolist() == expected

    @pytest.mark.parametrize("max_rows", [None, 3, 10])
    def test_enough_room_keeps_every_row(self, max_rows):
        assert stratified_subsample_indices(["b", "a", "b"], max_rows).tolist() == [0, 1, 2]

    def test_max_rows_measures_exactly_those_rows(self):
        F, y = two_classes(200, 3)
        rows = stratified_subsample_indices(y, 40, seed=3)
        assert separation_measures(F, y, max_rows=40, seed=3) == separation_measures(
            F[rows], y[rows]
        )

    @pytest.mark.parametrize("max_rows", [0, -1, True, 5.0, "5"])
    def test_bad_max_rows(self, max_rows):
        with pytest.raises(ValueError, match="max_rows"):
            stratified_subsample_indices([0, 1], max_rows)

    def test_measures_need_three_rows(self):
        with pytest.raises(ValueError, match=r"max_rows .* at least 3, got 2"):
            separation_measures(*two_classes(9, 1), max_rows=2)
