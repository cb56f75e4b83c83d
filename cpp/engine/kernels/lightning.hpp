// Lightning's gate kernels. They check nothing: a wire that is repeated or out of range gives a
// wrong state, or corrupts memory.
#pragma once

#include <complex>
#include <cstddef>
#include <vector>

namespace hqnn::kernels {

enum class Method {
  // These take a row-major matrix.
  Matrix,
  Multiplexed,  ///< two one-wire matrices, for the even and the odd registers
  // These take nothing.
  CNOT,
  CY,
  CZ,
  SWAP,
  Toffoli,
  CSWAP,
  // These take an angle.
  CRX,
  CRY,
  CRZ,
  ControlledPhaseShift,
  IsingXX,
  IsingXY,
  IsingYY,
  IsingZZ,
  MultiRZ,
  SingleExcitation,
  DoubleExcitation,
};

/// State vectors that lie end to end, from an address that is a multiple of 64.
struct Registers {
  std::complex<double>* data;
  std::size_t count;
  std::size_t n_qubits;
};

struct Lightning {
  /// Register r takes its angle or matrix from `values + r * stride`.
  void (*apply)(Method method, Registers registers, const std::vector<std::size_t>& wires,
                bool adjoint, const double* values, std::size_t stride);

  static const Lightning baseline, avx2, avx512;
};

}  // namespace hqnn::kernels
