// What comes before the first gate and after the last: product states, inner products, and the
// weighted sums that start a derivative.
//
// Arrays here count doubles, so the lowest bit of an index tells a real part from an imaginary one.
#pragma once

#include <cstddef>

namespace hqnn::kernels {

constexpr std::size_t kMinStateDoubles = 8;
constexpr std::size_t kMaxGroupWords = 64;

/// States that lie end to end. A table beside them has a line of `height` numbers for each item.
struct Shape {
  std::size_t size;  ///< of one state: a power of two, at least kMinStateDoubles
  std::size_t n_rows;
  std::size_t height;
};

/// Maps that share one pass: word w takes s to the state of (-1)^popcount(j & signs[w]) s[j ^
/// flips].
struct WordGroup {
  std::size_t flips;
  const std::size_t* signs;
  std::size_t count;  ///< at most kMaxGroupWords
};

/// The row-major 2 x 2 matrix of row r starts at `data + r * stride`.
struct RowMatrices {
  const double* data;
  std::size_t stride;
};

struct Amplitudes {
  /// The product of the first columns of a matrix for each qubit, lowest bit first.
  void (*product_states)(double* states, Shape shape, const RowMatrices* qubits);

  /// Line w of `sums` gets Re <bra| word w |ket>.
  void (*overlaps)(const double* bras, const double* kets, Shape shape, WordGroup words,
                   double* sums);

  /// Adds to each target the words of its source, weighted by the lines of `weights`.
  void (*add_words)(double* targets, const double* sources, Shape shape, WordGroup words,
                    const double* weights);

  /// Re <bra| i P |ket> for P = X, Y, Z and 1, in lines 4 q to 4 q + 3, for each bit q of `qubits`.
  /// The lines of other qubits of the state may be overwritten.
  void (*pauli_overlaps)(const double* bras, const double* kets, Shape shape, std::size_t qubits,
                         double* sums);

  static const Amplitudes baseline, avx2, avx512;
};

}  // namespace hqnn::kernels
