#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "blocks.hpp"
#include "factor.hpp"
#include "hqnn/separation.hpp"

namespace hqnn {

/// All that the Fisher ratio, the effective rank and the alignment need to know of some rows.
///
/// Summaries of parts merge into that of the whole, whether the parts belong to threads or to
/// machines. Each column is scaled by a power of two to below 1, so no square overflows and no
/// column is lost beside another.
struct Summary {
  std::array<std::size_t, 2> counts{};  ///< of the labels below 1, and of the others
  Bounds bounds;
  std::vector<double> scales;
  std::vector<std::array<kernels::ClassColumn, 2>> columns;
  Factor within;  ///< of the scaled deviations from the class means

  explicit Summary(std::size_t cols);

  [[nodiscard]] std::size_t rows() const { return counts[0] + counts[1]; }
  [[nodiscard]] std::size_t cols() const { return scales.size(); }

  /// The scaled difference between the class means in a column; 0 if a class is empty.
  [[nodiscard]] double mean_gap(std::size_t column) const;

  void merge(Summary other);
};

/// One pass over the rows. With no labels, all are of one class.
/// Throws std::invalid_argument if a value is not finite, counting rows from `first_row`.
[[nodiscard]] Summary summarise(const Features& features, Labels labels, std::size_t first_row = 0);

}  // namespace hqnn
