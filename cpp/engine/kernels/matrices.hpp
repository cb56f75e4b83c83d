// The 2 x 2 matrix of a run of gates on one wire, for many rows of angles at once.
#pragma once

#include <cstddef>

namespace hqnn::kernels {

/// Results come in whole vectors, so their arrays need room for a multiple of this many rows.
constexpr std::size_t kRowMultiple = 8;
constexpr std::size_t kMatrixDoubles = 8;

/// One gate of a run, as a function of its angle t.
struct Factor {
  enum Kind {
    x,      ///< exp(i t (phase + rate X))
    y,      ///< the same with Y
    z,      ///< the same with Z
    shear,  ///< [[1, 0], [i rate t, 1]]
    fixed,
  } kind;
  double rate;
  double phase;
  const double* values;  ///< the angle of row r is at r * stride; if `fixed`, the matrix
  std::size_t stride;
};

struct Matrices {
  /// Writes each row's product of the factors, first applied first, as a row-major complex matrix.
  ///
  /// Unless `axes` is null, it also writes the derivatives. By the angle of factor f, that is
  /// i (phase + a_0 X + a_1 Y + a_2 Z) times the product, with a_k at (3 f + k) * height + row.
  void (*multiply)(const Factor* factors, std::size_t n_factors, std::size_t first_row,
                   std::size_t n_rows, double* matrices, double* axes, std::size_t height);

  static const Matrices baseline, avx2, avx512;
};

}  // namespace hqnn::kernels
