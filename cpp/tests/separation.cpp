#include <cmath>
#include <numeric>

#include "support.hpp"

namespace {

std::vector<std::int8_t> every_third(size_t rows) {
  std::vector<std::int8_t> labels(rows);
  for (size_t row = 0; row < rows; row += 3) labels[row] = 1;
  return labels;
}

std::vector<double> fields(const hqnn::SeparationMeasures& m) {
  return {m.mean_within_distance, m.mean_between_distance, m.distance_ratio,
          m.fisher_ratio,         m.effective_rank,        m.kernel_alignment};
}

void expect_near(const std::vector<double>& actual, const std::vector<double>& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) ASSERT_NEAR(actual[i], expected[i], 1e-11) << i;
}

double mean(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / values.size();
}

TEST(Separation, MatchesTheCornersOfARectangle) {
  // Each class is a 2 x 4 rectangle, and the second lies 3 to the right of the first.
  const double corners[] = {0, 0, 2, 0, 0, 4, 2, 4, 3, 0, 5, 0, 3, 4, 5, 4};
  const std::int8_t labels[] = {-1, -1, -1, -1, 1, 1, 1, 1};
  const auto measures = hqnn::separation_measures({corners, 8, 2}, labels);

  const double share = 26.0 / (26 + 32);  // the scatter is 26 along x and 32 along y
  const double entropy = -share * std::log(share) - (1 - share) * std::log(1 - share);
  EXPECT_NEAR(measures.mean_within_distance, (2 + 4 + std::sqrt(20)) / 3, 1e-14);
  EXPECT_NEAR(measures.fisher_ratio, 9 / (8.0 / 6), 1e-13);
  EXPECT_NEAR(measures.effective_rank, std::exp(entropy), 1e-14);
  EXPECT_NEAR(measures.kernel_alignment, 144 / (8 * std::hypot(26, 32)), 1e-14);
}

TEST(Separation, DistancesMatchTheDefinitionAtEveryKindOfEdge) {
  for (const auto& [rows, cols] : {std::pair{4, 1}, {9, 40}, {37, 9}, {70, 17}, {301, 3}}) {
    const auto features = random_matrix(rows, cols);
    const auto labels = every_third(rows);
    std::vector<double> expected[2];
    for (int i = 0; i < rows; ++i) {
      for (int j = i + 1; j < rows; ++j) {
        double square = 0;
        for (int k = 0; k < cols; ++k) square += std::pow(features(i, k) - features(j, k), 2);
        expected[labels[i] != labels[j]].push_back(std::sqrt(square));
      }
    }
    const auto counts = hqnn::pair_counts(labels);
    std::vector<double> within(counts.within), between(counts.between);
    hqnn::pairwise_distances(features.view(), labels, within, between);
    expect_near(within, expected[0]);
    expect_near(between, expected[1]);

    const auto measures = hqnn::separation_measures(features.view(), labels);
    EXPECT_NEAR(measures.mean_within_distance, mean(expected[0]), 1e-12);
    EXPECT_NEAR(measures.mean_between_distance, mean(expected[1]), 1e-12);
    EXPECT_NEAR(measures.effective_rank, hqnn::effective_rank(features.view()), 1e-10);
  }
}

TEST(Separation, ReadsColumnMajorFloatsInPlace) {
  auto rounded = random_matrix(53, 5);
  Matrix<float> columns{rounded.cols, rounded.rows};
  for (size_t i = 0; i < rounded.rows; ++i) {
    for (size_t k = 0; k < rounded.cols; ++k) rounded(i, k) = columns(k, i) = rounded(i, k);
  }
  hqnn::Features features(rounded.rows);
  features.add_columns(columns.values.data(), rounded.cols, 1, rounded.rows);
  const auto labels = every_third(rounded.rows);
  expect_near(fields(hqnn::separation_measures(features, labels)),
              fields(hqnn::separation_measures(rounded.view(), labels)));
}

TEST(Separation, FisherRatioIgnoresUnitsAndRepeatedColumns) {
  const auto features = random_matrix(90, 2);
  Matrix<> repeated{features.rows, 3};
  for (size_t i = 0; i < features.rows; ++i) {
    repeated(i, 0) = 1e-30 * features(i, 0);
    repeated(i, 1) = repeated(i, 2) = 1e200 * features(i, 1);
  }
  const auto labels = every_third(features.rows);
  EXPECT_NEAR(hqnn::fisher_discriminant_ratio(repeated.view(), labels),
              hqnn::fisher_discriminant_ratio(features.view(), labels), 1e-11);
}

TEST(Separation, DoesNotDependOnTheThreadCount) {
  const auto features = random_matrix(1'501, 4);
  const auto labels = every_third(features.rows);
  expect_same_for_any_thread_count(
      [&] { return fields(hqnn::separation_measures(features.view(), labels)); });
}

TEST(Separation, NamesBadInput) {
  auto features = random_matrix(5, 2);
  const auto measure = [&](const std::vector<std::int8_t>& labels) {
    return hqnn::separation_measures(features.view(), labels);
  };
  expect_refusal("5 rows, got 4", [&] { measure(every_third(4)); });
  expect_refusal("both classes", [&] { measure({1, 1, 1, 1, 1}); });
  features(3, 1) = NAN;
  expect_refusal("row 3, column 1", [&] { measure(every_third(5)); });
}

}  // namespace
