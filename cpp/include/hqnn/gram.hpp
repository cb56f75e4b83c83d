// Kernel matrices: sums of Gram matrices, such as a path kernel's, and the fidelities of states.
//
// The functions work in place, with about 1 MB of scratch memory for each thread. They throw
// std::invalid_argument, before changing anything, if the shapes disagree, if `weight` is not
// finite, or if `kernel` shares memory with a factor. NaN and infinite entries spread as in any
// product. A call that a ProgressHook stops leaves `kernel` partly updated.
#pragma once

#include <complex>

#include "hqnn/view.hpp"

namespace hqnn {

/// kernel += weight * left left^T, at half the cost of the general product.
///
/// `left` is m x depth and `kernel` m x m. Both triangles are updated, and a symmetric `kernel`
/// stays so to the last bit.
void add_gram(MatrixView<double> kernel, MatrixView<const double> left, double weight = 1.0);

/// kernel += weight * left right^T, where `left` is m x depth, `right` n x depth, `kernel` m x n.
void add_gram(MatrixView<double> kernel, MatrixView<const double> left,
              MatrixView<const double> right, double weight = 1.0);

/// kernel[i][j] = |<left_i|right_j>|^2, for states in rows, which are not normalised first.
///
/// If `right` is `left` itself, this costs half as much and is symmetric to the last bit.
void fidelities(MatrixView<double> kernel, MatrixView<const std::complex<double>> left,
                MatrixView<const std::complex<double>> right);

}  // namespace hqnn
