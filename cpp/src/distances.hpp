#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "blocks.hpp"
#include "hqnn/separation.hpp"

namespace hqnn {

/// What each column is multiplied by.
using Scales = std::vector<double>;

/// The power of two by which features are multiplied before their differences are squared.
///
/// It puts the largest squared distance just short of overflow, leaving the most room for small
/// ones.
struct DistanceScale {
  double factor;
  Scales columns;  ///< `factor`, or 0 for a constant column, which might overflow

  explicit DistanceScale(const Bounds& bounds);
};

/// In scaled units.
struct DistanceSums {
  double within;
  double between;
};

/// Over the pairs of rows of one matrix.
[[nodiscard]] DistanceSums distance_sums(const Features& features, Labels labels,
                                         const Scales& scales);

/// Over the pairs of one row from each of two matrices.
[[nodiscard]] DistanceSums distance_sums(const Features& features, Labels labels,
                                         const Features& others, Labels other_labels,
                                         const Scales& scales);

/// pairwise_distances, for arguments that have been checked.
void write_distances(const Features& features, Labels labels, const DistanceScale& scale,
                     double* within, double* between);

/// The scaled distance from row `left[i]` to row `right[i]`, for each i.
void paired_distances(const Features& features, std::span<const std::size_t> left,
                      std::span<const std::size_t> right, const Scales& scales, double* distances);

}  // namespace hqnn
