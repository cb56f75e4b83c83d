#pragma once

#include <cstddef>

namespace hqnn::kernels {

/// One step of Golub and Kahan's reduction: a reflection from the left and one from the right.
///
/// Every vector is as long as a row, `stride`, which is a multiple of 8.
struct BidiagonalStep {
  std::size_t stride;
  std::size_t column;   ///< the one that the left reflection clears
  const double* left;   ///< each row loses this times its entry in `column`,
  const double* right;  ///< then this times its product with it; both are 0 up to `column`
  double* products;     ///< gains each new row times its entry in the next column
};

struct Bidiagonal {
  /// Applies a step to `count` rows in one pass over them.
  void (*reflect)(const BidiagonalStep& step, double* rows, std::size_t count);

  static const Bidiagonal baseline, avx2, avx512;
};

}  // namespace hqnn::kernels
