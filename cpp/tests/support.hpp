#pragma once

#include <gtest/gtest.h>

#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "hqnn/hqnn.hpp"

using std::size_t;

/// Owns exactly its entries, so that AddressSanitizer sees any access beyond them.
template <class T = double>
struct Matrix {
  size_t rows, cols;
  std::vector<T> values = std::vector<T>(rows * cols);

  T& operator()(size_t row, size_t col) { return values[row * cols + col]; }
  const T& operator()(size_t row, size_t col) const { return values[row * cols + col]; }
  [[nodiscard]] hqnn::MatrixView<const T> view() const { return {values.data(), rows, cols}; }
  [[nodiscard]] hqnn::MatrixView<T> writable() { return {values.data(), rows, cols}; }
};

inline Matrix<> random_matrix(size_t rows, size_t cols, unsigned seed = 1) {
  Matrix<> matrix{rows, cols};
  std::minstd_rand engine(seed);
  for (double& value : matrix.values) value = 2.0 * engine() / engine.max() - 1;
  return matrix;
}

template <class Call>
void expect_same_for_any_thread_count(Call call) {
  hqnn::set_thread_count(1);
  const auto alone = call();
  hqnn::set_thread_count(3);
  EXPECT_TRUE(call() == alone);
  hqnn::set_thread_count(0);
}

template <class Call>
void expect_refusal(const char* cause, Call call) {
  std::string message = "no exception";
  try {
    call();
  } catch (const std::invalid_argument& error) {
    message = error.what();
  }
  EXPECT_PRED_FORMAT2(testing::IsSubstring, cause, message);
}
