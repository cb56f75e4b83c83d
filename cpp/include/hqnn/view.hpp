#pragma once

#include <cstddef>

namespace hqnn {

/// A row-major matrix in the caller's memory, which must outlive the view.
template <class T>
struct MatrixView {
  T* data;
  std::size_t rows;
  std::size_t cols;

  [[nodiscard]] T* row(std::size_t index) const { return data + index * cols; }
};

}  // namespace hqnn
