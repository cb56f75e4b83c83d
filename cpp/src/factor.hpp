#pragma once

#include <cstddef>
#include <vector>

#include "blocks.hpp"

namespace hqnn {

/// A matrix A of at most `cols` rows whose A^T A is that of all the rows appended to it.
///
/// It keeps the rows themselves while they are fewer than the columns, so wide data costs no
/// square matrix. From then on it is the triangle of their QR decomposition.
struct Factor {
  std::size_t cols;
  std::size_t rows = 0;
  std::vector<double> values = {};  ///< row-major, padded with zeros to `stride()` columns

  [[nodiscard]] std::size_t stride() const { return round_up(cols, kernels::kColumnStep); }
  [[nodiscard]] double& at(std::size_t row, std::size_t col) {
    return values[row * stride() + col];
  }
  [[nodiscard]] double at(std::size_t row, std::size_t col) const {
    return values[row * stride() + col];
  }
  [[nodiscard]] Features view() const;

  /// Uses up the block.
  void append(Block& block);
  void append(const Features& more);
  void scale_columns(const std::vector<double>& scales);
};

}  // namespace hqnn
