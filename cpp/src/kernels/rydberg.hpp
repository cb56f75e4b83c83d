#pragma once

#include <cstddef>

namespace hqnn::kernels {

/// The map x -> L x - x H on a row-major real matrix x of 2^n_atoms columns.
///
/// H has `energies` on its diagonal, and `coupling` between indices that differ in one bit.
/// If `square`, so is x, and L is H. Otherwise x is a single row and L is 0.
struct RydbergOperator {
  static constexpr std::size_t kMinAtoms = 3;  // a row fills the widest vector
  static constexpr std::size_t kMaxAtoms = 10;
  std::size_t n_atoms;
  bool square;
  const double* energies;
  double coupling;
};

struct Rydberg {
  /// The first two terms of a Chebyshev series in A, applied to x:
  /// next = A x, even = weights[0] x, odd = weights[1] next.
  void (*start_series)(const RydbergOperator& a, const double* x, double* next,
                       const double* weights, double* even, double* odd);

  /// One more term: older = 2 A newer - older, then sum += weight older.
  void (*add_term)(const RydbergOperator& a, const double* newer, double* older, double weight,
                   double* sum);

  /// x = (even + odd^T) times `decay`, entry by entry, and times `decay` again if `twice`.
  void (*combine)(std::size_t size, const double* even, const double* odd, const double* decay,
                  bool twice, double* x);

  static const Rydberg baseline, avx2, avx512;
};

}  // namespace hqnn::kernels
