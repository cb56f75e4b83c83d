#pragma once

#include <vector>

#include "hqnn/view.hpp"

namespace hqnn {

/// Each to about 1e-16 of the largest. The matrix is not 0, and suits `bidiagonalise`.
[[nodiscard]] std::vector<double> squared_singular_values(MatrixView<const double> matrix);

/// The singular values of a square matrix. Turns `vector` into its components along the right
/// singular vectors.
[[nodiscard]] std::vector<double> singular_values(MatrixView<const double> matrix,
                                                  std::vector<double>& vector);

}  // namespace hqnn
