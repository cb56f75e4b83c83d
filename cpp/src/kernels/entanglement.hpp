#pragma once

#include <cstddef>

namespace hqnn::kernels {

/// One qubit's reduced density matrix, not normalised. The parts of a state add up to it.
struct QubitState {
  double zero, one;   // the diagonal
  double real, imag;  // the entry beside it, up to conjugation
};

/// States are runs of (real, imaginary) pairs. Qubit k is bit k of an amplitude's index.
struct Entanglement {
  static constexpr std::size_t kMaxQubits = 18;  // 4 MB, which a last-level cache holds

  /// Q of each state of 1 to kMaxQubits qubits. NaN where the squared norm is too small or too
  /// large to compute with, or is NaN itself.
  void (*meyer_wallach)(const double* states, std::size_t n_states, std::size_t n_qubits,
                        double* result);

  /// Writes `qubits[k]` for the qubits k from `first` up of a block of kMaxQubits qubits.
  /// `first` is 0, or at least 2.
  void (*reduce_block)(const double* block, std::size_t first, QubitState* qubits);

  /// Q from the state of each qubit, or NaN as above.
  double (*combine)(const QubitState* qubits, std::size_t n_qubits);

  static const Entanglement baseline, avx2, avx512;
};

}  // namespace hqnn::kernels
