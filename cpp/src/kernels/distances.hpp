#pragma once

#include <cstddef>

namespace hqnn::kernels {

/// The Euclidean distances between two sets of points, from the differences of their coordinates.
struct DistanceTile {
  const double* rows;  ///< point by point
  std::size_t n_rows;
  const double* panels;  ///< `panel_width` points at a time, coordinate by coordinate
  std::size_t n_panels;
  std::size_t cols;
};

struct Distances {
  std::size_t panel_width;

  /// Adds `weight` times the sum of its distances to all rows to each panel point's entry.
  void (*add_sums)(const DistanceTile& tile, double weight, double* sums);

  /// Writes `weight` times the distances to a row-major matrix with a column for each panel point.
  void (*write)(const DistanceTile& tile, double weight, double* matrix);

  static const Distances baseline, avx2, avx512;
};

}  // namespace hqnn::kernels
