#pragma once

#include <cstddef>

namespace hqnn::kernels {

/// The columns of a block, and its count of columns, are padded with zeros to multiples of these.
constexpr std::size_t kRowStep = 8;
constexpr std::size_t kColumnStep = 4;

/// A vector with a smaller squared norm is not reflected: it is far below rounding error, and
/// might underflow.
constexpr double kNegligibleSquares = 1e-200;

/// What one column of a block tells about one class. All but `origin` are in scaled units.
struct ClassColumn {
  double origin;   ///< a value of the class, which is taken off first so that equal values give 0
  double mean;     ///< of the values less the origin
  double squares;  ///< the sum of squared deviations from the mean
};

/// Where a class lies in a block, and how the block's rows weigh against its earlier ones.
struct ClassRows {
  const double* mask;  ///< 1 in the class's rows, 0 elsewhere and in the padding
  double count;
  double share;  ///< count / (count + earlier rows)
  double pull;   ///< sqrt(1 - share)
};

/// The steps that turn blocks of rows into class means and a triangular factor of their scatter.
struct Scatter {
  /// Copies a row-major block to one of `height` values to a column. Both sides are multiples of
  /// kRowStep.
  void (*to_columns)(const double* source, std::ptrdiff_t stride, std::size_t rows,
                     std::size_t cols, double* target, std::size_t height);

  /// Widens [low, high] to hold the values, and tells whether all are finite.
  bool (*widen)(const double* values, std::size_t count, double& low, double& high);

  /// Scales a column, updates both classes' statistics, and leaves the deviations whose products
  /// are what the block adds to the within-class scatter.
  void (*centre)(double* column, std::size_t height, double scale, const ClassRows rows[2],
                 ClassColumn classes[2]);

  /// Adds B^T B to R^T R by Householder reflections, using up the column-major block B.
  /// R is upper triangular and row-major, cols x cols.
  void (*fold)(double* triangle, std::size_t cols, double* block, std::size_t height);

  static const Scatter baseline, avx2, avx512;
};

}  // namespace hqnn::kernels
