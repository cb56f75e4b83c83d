#pragma once

#include <span>

#include "hqnn/view.hpp"

namespace hqnn {

struct CentredProducts {
  double with_vector;  ///< v^T C v
  double with_itself;  ///< the sum of the squares of C
  double largest;      ///< the greatest magnitude in K, if that is finite
};

/// Of C = H K H, the square `kernel` without its row and column means. C itself is never held.
[[nodiscard]] CentredProducts centred_products(MatrixView<const double> kernel,
                                               std::span<const double> vector);

}  // namespace hqnn
