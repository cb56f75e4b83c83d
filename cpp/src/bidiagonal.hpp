#pragma once

#include <vector>

#include "hqnn/view.hpp"

namespace hqnn {

struct BidiagonalMatrix {
  std::vector<double> diagonal;
  std::vector<double> superdiagonal;  ///< as long as the diagonal; the last entry is 0
};

/// A matrix with the same singular values. `matrix` has entries of at most about 1, and at least as
/// many rows as columns.
///
/// This is the cubic part of an SVD. Eigen's own uses no wide vectors, and cannot be interrupted.
[[nodiscard]] BidiagonalMatrix bidiagonalise(MatrixView<const double> matrix);

}  // namespace hqnn
