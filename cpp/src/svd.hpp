#pragma once

#include <vector>

#include "hqnn/view.hpp"

namespace hqnn {

/// Of a square matrix, in descending order.
[[nodiscard]] std::vector<double> singular_values(MatrixView<const double> matrix);

/// The same, and turns `vector` into its components along the right singular vectors.
[[nodiscard]] std::vector<double> singular_values(MatrixView<const double> matrix,
                                                  std::vector<double>& vector);

}  // namespace hqnn
