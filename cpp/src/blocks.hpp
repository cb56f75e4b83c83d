// Reading a feature matrix as doubles, a few rows at a time.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "hqnn/features.hpp"
#include "kernels/scatter.hpp"
#include "parallel.hpp"

namespace hqnn {

/// Zeroed doubles that start on a cache line, so that no vector load straddles two.
class AlignedDoubles {
 public:
  explicit AlignedDoubles(std::size_t count) : lines_(count / 8 + 1) {}
  [[nodiscard]] double* data() { return reinterpret_cast<double*>(lines_.data()); }
  [[nodiscard]] const double* data() const {
    return reinterpret_cast<const double*>(lines_.data());
  }

 private:
  struct alignas(64) Line {
    double values[8];
  };
  std::vector<Line> lines_;
};

/// Room for some rows of a matrix, column by column, padded as the scatter kernels need.
class Block {
 public:
  /// For a matrix of this shape. The capacity is `rows`, or as many as suit the cache.
  Block(std::size_t rows, std::size_t cols);

  [[nodiscard]] std::size_t capacity() const { return capacity_; }
  [[nodiscard]] std::size_t rows() const { return rows_; }
  [[nodiscard]] std::size_t height() const { return round_up(rows_, kernels::kRowStep); }
  [[nodiscard]] double* column(std::size_t index) { return values_.data() + index * height(); }

  /// Takes as many of the rows from `first` up to `last` as fit, and zeroes the padding.
  void read(const Features& features, std::size_t first, std::size_t last);

 private:
  std::size_t capacity_;
  std::size_t rows_ = 0;
  AlignedDoubles values_;
};

/// Copies `count` rows from `first` on to `target`, column by column and `height` to a column.
void read_columns(const Features& features, std::size_t first, std::size_t count, double* target,
                  std::size_t height);

/// Copies the given rows to `target`, row by row, with column k multiplied by `scales[k]`.
void read_rows(const Features& features, std::span<const std::size_t> rows, const double* scales,
               double* target);

/// The least and the greatest value of each column.
struct Bounds {
  std::vector<double> low, high;

  explicit Bounds(std::size_t cols);

  /// Takes in a block that starts at row `first_row`. Throws if a value in it is not finite.
  void include(Block& block, std::size_t first_row);
  void include(const Bounds& other);

  /// The greatest absolute value of a column.
  [[nodiscard]] double magnitude(std::size_t column) const;
};

/// Throws std::invalid_argument if a value is not finite, counting rows from `first_row`.
[[nodiscard]] Bounds find_bounds(const Features& features, std::size_t first_row = 0);

}  // namespace hqnn
