// How well a feature matrix F, of M rows and d columns, separates the two classes of its labels y.
//
// There is one label for each row, 0/1 or -1/+1, and both classes are present. Each function throws
// std::invalid_argument on other labels, on too few rows, and on a NaN or an infinity in F.
// Results hold at any scale of F, and do not depend on the thread count.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "hqnn/features.hpp"
#include "hqnn/view.hpp"

namespace hqnn {

using Labels = std::span<const std::int8_t>;

/// A ratio is infinite where the classes separate perfectly, and NaN where it is 0/0.
struct SeparationMeasures {
  std::size_t n_samples;
  std::size_t n_features;
  double mean_within_distance;   ///< Euclidean, over the pairs of rows with equal labels
  double mean_between_distance;  ///< the same over the other pairs
  double distance_ratio;         ///< between over within
  double fisher_ratio;
  double effective_rank;
  double kernel_alignment;  ///< centred alignment of F F^T with the labels, in [0, 1]
};

/// Every measure, from at least 3 rows. Takes O(M^2 d) time and stores no distances.
[[nodiscard]] SeparationMeasures separation_measures(const Features& features, Labels labels);

/// The squared Mahalanobis distance between the class means under the pooled within-class
/// covariance, from at least 3 rows. Takes O(M d min(M, d)) time and O(d min(M, d)) memory.
[[nodiscard]] double fisher_discriminant_ratio(const Features& features, Labels labels);

/// The exponential of the entropy of the covariance's normalised eigenvalues, from at least 2 rows;
/// 1 if all rows are equal. Costs the same as the Fisher ratio.
[[nodiscard]] double effective_rank(const Features& features);

struct PairCounts {
  std::size_t within;
  std::size_t between;
};

/// How many pairs of rows have equal labels, and how many do not.
[[nodiscard]] PairCounts pair_counts(Labels labels);

/// Writes the distance of each pair, in the order (0, 1), (0, 2), ..., to `within` if its labels
/// are equal and else to `between`. Their sizes must be those that pair_counts gives.
void pairwise_distances(const Features& features, Labels labels, std::span<double> within,
                        std::span<double> between);

// The same for row-major doubles, which may be written in place as {data, rows, cols}.

[[nodiscard]] inline SeparationMeasures separation_measures(MatrixView<const double> features,
                                                            Labels labels) {
  return separation_measures(Features(features), labels);
}

[[nodiscard]] inline double fisher_discriminant_ratio(MatrixView<const double> features,
                                                      Labels labels) {
  return fisher_discriminant_ratio(Features(features), labels);
}

[[nodiscard]] inline double effective_rank(MatrixView<const double> features) {
  return effective_rank(Features(features));
}

inline void pairwise_distances(MatrixView<const double> features, Labels labels,
                               std::span<double> within, std::span<double> between) {
  pairwise_distances(Features(features), labels, within, between);
}

}  // namespace hqnn
