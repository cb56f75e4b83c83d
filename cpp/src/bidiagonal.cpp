#include "bidiagonal.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "blocks.hpp"
#include "dispatch.hpp"
#include "kernels/bidiagonal.hpp"

namespace hqnn {
namespace {

using std::size_t;

/// I - tau u u^T, which turns a vector into (length, 0, 0, ...). u is that vector with its first
/// entry replaced by `head`.
struct Reflection {
  double length, head = 0, tau = 0;

  Reflection(double first, double other_squares) : length(first) {
    if (other_squares < kernels::kNegligibleSquares) return;
    length = -std::copysign(std::sqrt(first * first + other_squares), first);
    head = first - length;
    tau = -1 / (length * head);
  }
};

}  // namespace

BidiagonalMatrix bidiagonalise(MatrixView<const double> matrix) {
  const size_t rows = matrix.rows, cols = matrix.cols, stride = round_up(cols, 8);
  AlignedDoubles values(rows * stride), vectors(3 * stride);
  double *left = vectors.data(), *right = left + stride, *products = right + stride;
  for (size_t i = 0; i < rows; ++i) {
    std::copy_n(matrix.row(i), cols, values.data() + i * stride);
    for (size_t k = 0; k < cols; ++k)
      products[k] += i > 0 ? matrix.row(i)[0] * matrix.row(i)[k] : 0;
  }

  BidiagonalMatrix result{std::vector<double>(cols), std::vector<double>(cols)};
  const auto reflect = kernels::active<kernels::Bidiagonal>().reflect;
  for (size_t j = 0;; ++j) {
    // `products` holds those of column j with each column, over the rows below `top`.
    double* top = values.data() + j * stride;
    const Reflection down(top[j], products[j]);
    result.diagonal[j] = down.length;
    if (j + 1 == cols) return result;
    for (size_t k = j + 1; k < cols; ++k) {
      left[k] = down.tau * (down.head * top[k] + products[k]);
      top[k] -= down.head * left[k];
    }

    const Reflection across(top[j + 1],
                            std::inner_product(top + j + 2, top + cols, top + j + 2, 0.0));
    result.superdiagonal[j] = across.length;
    top[j + 1] = across.head;
    const double root_tau = std::sqrt(across.tau);
    for (size_t k = j + 1; k < cols; ++k) right[k] = root_tau * top[k];

    left[j] = right[j] = 0;
    const kernels::BidiagonalStep step{stride, j, left, right, products};
    reflect(step, top + stride, 1);
    std::fill_n(products, stride, 0.0);  // that row is the next `top`
    reflect(step, top + 2 * stride, rows - j - 2);
    checkpoint();
  }
}

}  // namespace hqnn
