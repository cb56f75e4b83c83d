#pragma once

#include <concepts>
#include <cstddef>
#include <type_traits>
#include <vector>

#include "hqnn/view.hpp"

namespace hqnn {

template <class T>
concept FloatOrDouble =
    std::same_as<std::remove_const_t<T>, float> || std::same_as<std::remove_const_t<T>, double>;

/// A feature matrix in the caller's memory, which must outlive it: a row for each sample.
///
/// It is made of groups of columns, each of floats or doubles in any layout, so a column-major
/// matrix or a table with one array for each column needs no copy.
class Features {
 public:
  struct Columns {
    const void* data;
    bool is_float;
    std::size_t count;
    std::ptrdiff_t row_stride;  ///< in elements, as is col_stride
    std::ptrdiff_t col_stride;
  };

  /// A matrix with no columns yet.
  explicit Features(std::size_t rows) : rows_(rows) {}

  template <FloatOrDouble T>
  Features(MatrixView<T> matrix) : rows_(matrix.rows) {
    add_columns(matrix.data, matrix.cols, static_cast<std::ptrdiff_t>(matrix.cols), 1);
  }

  /// Appends `count` columns, of which entry (i, k) is `data[i * row_stride + k * col_stride]`.
  template <FloatOrDouble T>
  void add_columns(const T* data, std::size_t count, std::ptrdiff_t row_stride,
                   std::ptrdiff_t col_stride) {
    groups_.push_back({data, std::same_as<T, float>, count, row_stride, col_stride});
    cols_ += count;
  }

  [[nodiscard]] std::size_t rows() const { return rows_; }
  [[nodiscard]] std::size_t cols() const { return cols_; }
  [[nodiscard]] const std::vector<Columns>& groups() const { return groups_; }

 private:
  std::size_t rows_;
  std::size_t cols_ = 0;
  std::vector<Columns> groups_;
};

}  // namespace hqnn
