// Evolves 3 to 10 driven atoms from state 0 by a Chebyshev series, in real arithmetic.
//
// The Hamiltonian H is real and has one off-diagonal entry in a row for each atom, so a term of the
// series costs about n_atoms additions for each entry of the state. Both functions throw
// std::invalid_argument if the shapes disagree.
#pragma once

#include <complex>
#include <cstddef>
#include <span>

#include "hqnn/view.hpp"

namespace hqnn {

struct RydbergSeries {
  /// The diagonal of H, a row for each sample. With `coupling`, H's off-diagonal entry, it is
  /// scaled so that the operator of the series has its eigenvalues in [-1, 1].
  MatrixView<const double> energies;
  double coupling;
  /// At least two Chebyshev coefficients: the even ones of cos(z x), the odd ones of sin(z x).
  std::span<const double> weights;
};

/// Row i of `states` becomes exp(-i z H) |0> for sample i.
void evolve_pure(const RydbergSeries& series, MatrixView<std::complex<double>> states);

/// Row i of `states` becomes Re rho + Im rho, flattened, after `n_steps` steps for sample i.
///
/// A step multiplies rho by the symmetric `decay`, entry by entry, before and after it applies
/// exp(-i z H). The real part is symmetric and the imaginary part antisymmetric, so their sum keeps
/// both. The operator of the series is the commutator with H.
void evolve_dephased(const RydbergSeries& series, MatrixView<const double> decay,
                     std::size_t n_steps, MatrixView<double> states);

}  // namespace hqnn
