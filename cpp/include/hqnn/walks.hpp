// Gradient variances over random weights, at any width, with no state vector.
//
// A measured Pauli word is carried backwards. A rotation that anticommutes with it splits it into
// cos and sin branches, and a walk takes one with the chance of its square. Where different paths
// are orthogonal, a mean square is the chance of ending in I and Z alone.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "hqnn/pauli.hpp"
#include "hqnn/view.hpp"

namespace hqnn {

/// The distribution of an angle, as a quadrature rule. A fixed angle has one node.
struct AngleLaw {
  std::vector<double> angles;
  std::vector<double> chances;  ///< they sum to 1
  double slope = 0;             ///< the angle's derivative by its weight; 0 if it has none
};

struct WalkGate {
  enum Kind : std::uint8_t {
    cnot,      ///< `words[0]` names the control and the target
    cz,        ///< likewise
    rotation,  ///< exp(±i angle word / 2) for each word, with one draw of `laws[source]`
    input,     ///< the same for one word, by the angles in row `source` of `inputs`
    noise,     ///< scales the words on the one or two wires of `words[0]` by `dampings[source]`
    prepared,  ///< starts the wire of `words[0]` in a state of its own; see `inputs`
  };
  Kind kind;
  /// A rotation has one or two words that commute, or three whose product is the identity.
  std::vector<PauliWord> words;
  std::size_t source = 0;
};

/// Gates on the state |0...0>. Every rotation draws its angle independently.
struct WalkCircuit {
  std::size_t n_wires = 0;
  std::vector<WalkGate> gates;
  std::vector<AngleLaw> laws;
  /// A column for each row of data, of which each walk takes one; at most 2,048 are used.
  /// A `prepared` wire takes three rows from `source` on: the arccos of its <X>, <Z> and <Y>.
  MatrixView<const double> inputs = {};
  /// A factor for each word, numbered in base 4 with I, X, Z, Y as digits and the first wire first.
  std::vector<std::vector<double>> dampings;
};

/// A sum of distinct words, times a projector on a basis state of the `projected` wires.
struct WalkObservable {
  std::vector<PauliWord> words;
  std::vector<double> coefficients;
  std::vector<std::size_t> projected = {};
  /// Sum the results of the terms, in place of taking the result of their sum.
  bool are_separate = false;
};

struct WalkOptions {
  /// Rounded up to a multiple of 32,768. With 0, walks are added until the total variance has an
  /// error of 1%, or a bound below 1e-6 for each weight, or they have taken some seconds.
  std::size_t n_walks = 0;
  std::uint64_t seed = 0;
};

struct WalkResult {
  std::size_t n_walks;
  double mean_square;  ///< of the observable's expectation
  double mean_square_error;
  /// For each gate, the variance of the derivative by its weight. 0 may mean that no walk scored
  /// it.
  std::vector<double> variances;
  /// For each gate, false if it has no weight or provably cannot affect the observable.
  std::vector<bool> in_reach;
  double total_variance;
  double total_variance_error;  ///< NaN if too few walks scored
  double total_variance_bound;  ///< a 95% upper bound, also where no walk scored
};

/// A gate at which paths can part and still add up coherently, if there is one. It is
/// `gates.size()` where they are those of two terms of the observable. It may err on the safe side.
[[nodiscard]] std::optional<std::size_t> interfering_gate(const WalkCircuit& circuit,
                                                          const WalkObservable& observable);

/// The result is the same for any thread count and instruction set. Time is linear in the gates.
/// Throws std::invalid_argument for a malformed circuit, or one that has an `interfering_gate`.
[[nodiscard]] WalkResult pauli_walks(const WalkCircuit& circuit, const WalkObservable& observable,
                                     const WalkOptions& options = {});

}  // namespace hqnn
